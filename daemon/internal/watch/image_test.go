package watch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"atlasd/daemon/internal/intake"
	"atlasd/geom"
	"atlasd/pipeline/scan"
	"atlasd/testkit/dicomtest"
	"atlasd/volume"
)

func wantScan(t *testing.T, scan intake.Item, want *volume.Volume) {
	t.Helper()
	got, _, err := scan.Read()
	check(t, err)
	check(t, dicomtest.Compare(got, want))
	if scan.Changed() {
		t.Error("its files are said to have changed")
	}
}

func TestImageIsNamedByItsPath(t *testing.T) {
	r, v := start(t, Config{}), dicomtest.Pattern(8, 1)
	for i, extension := range []string{".nii.gz", ".nii", ".mgz"} {
		r.write(fmt.Sprintf("a b/é/scan_00%d%s", i, extension), encode(t, v, extension))
		got := awaitCount[Ready](r, i+1)[i]
		if want := fmt.Sprint("a b/é/scan_00", i); got.Name != want || got.Backlog || got.Folder != r.dir {
			t.Errorf("got %+v, want a fresh %s", got.Item, want)
		}
		wantScan(t, got.Item, v)
		check(t, dicomtest.Compare(got.Volume, v))
	}
}

func TestOtherFilesAreIgnored(t *testing.T) {
	dir := t.TempDir()
	r, image := start(t, Config{Folders: []string{dir}, Ignore: []string{filepath.Join(dir, "out")}}), encode(t, dicomtest.Pattern(8, 1), ".nii")
	for _, name := range []string{".x.nii.Ab3", "._x.nii", "x.nii.part", ".git/x.nii", "out/x/aligned.nii"} {
		r.write(name, image)
	}
	r.digest(r.write("notes.txt", []byte("hello")), r.write("z/last.nii", image))
	r.wantOutcomes(1, 0)
}

func TestFileIsNotTakenUntilItIsAllThere(t *testing.T) {
	for _, name := range []string{"grown.nii", "grown.nii.gz", "grown_run.nii.gz", "presized.nii", "presized.nii.gz", "presized_run.nii.gz"} {
		t.Run(name, func(t *testing.T) {
			v := dicomtest.Pattern(400, 1+strings.Count(name, "run"))
			r, content := start(t, Config{}), encode(t, v, name)
			size, ends := 0, []int{0, 1, 100, 400, len(content) / 2, len(content) - 1}
			if strings.HasPrefix(name, "presized") {
				size, ends = len(content), []int{0, 400, len(content) / 2}
			}
			path := r.write(name, make([]byte, size))
			for _, end := range ends {
				writeAt(t, path, content[:end], 0)
				r.digest(path)
				r.wantOutcomes(0, 0)
			}
			writeAt(t, path, content, 0)
			wantScan(t, await[Ready](r, nil).Item, v)
		})
	}
}

func TestZerosNeedRestUnlessRenamedIntoPlace(t *testing.T) {
	v := dicomtest.Pattern(200, 1)
	clear(v.Data[len(v.Data)/2:])
	r, content := start(t, Config{Settle: never, Poll: never}), encode(t, v, ".nii")
	path := r.write("copied.nii", nil)
	r.digest(path)
	writeAt(t, path, content, 0)
	r.digest(path)
	r.wantOutcomes(0, 0)
	r.drop("renamed.nii", content)
	if got := await[Ready](r, nil); got.Name != "renamed" {
		t.Errorf("got %s", got.Name)
	}
}

func TestBadFilesFailWithTheirCause(t *testing.T) {
	good := encode(t, dicomtest.Pattern(8, 1), ".nii")
	huge := slices.Clone(good)
	for axis := range 3 {
		binary.LittleEndian.PutUint16(huge[42+2*axis:], 10_000)
	}
	patient := start(t, Config{})
	hasty := start(t, Config{Patience: 50 * time.Millisecond})
	for _, test := range []struct {
		r           *rig
		name, cause string
		content     []byte
	}{
		{patient, "text.nii", "it holds text", []byte("not an image at all\n")},
		{patient, "huge.nii", "too large", huge},
		{patient, "philips.PAR", "dcm2niix", []byte("# === DATA DESCRIPTION FILE")},
		{hasty, "cut.nii", "truncated", good[:500]},
		{hasty, "empty.nii.gz", "empty", nil},
	} {
		test.r.drop("Doe/"+test.name, test.content)
		stem, _, _ := strings.Cut(test.name, ".")
		got := await(test.r, func(e Rejected) bool { return e.Name == "Doe/"+stem })
		if got.Skipped || !strings.Contains(got.Reason, test.cause) || strings.Contains(got.Reason, "Doe") {
			t.Errorf("%s: got %q, want %q", test.name, got.Reason, test.cause)
		}
	}
	failed := await(hasty, func(e Rejected) bool { return e.Name == "Doe/cut" })
	hasty.drop("Doe/cut.nii", good)
	if mended := await[Ready](hasty, nil); mended.ID != failed.ID || mended.Fingerprint == failed.Fingerprint {
		t.Errorf("%+v does not replace %+v", mended.Item, failed.Item)
	}
}

func TestPairWaitsForBothHalves(t *testing.T) {
	v, from := dicomtest.Pattern(8, 1), t.TempDir()
	check(t, volume.Write(filepath.Join(from, "x.hdr"), v, volume.Float32))
	for _, order := range [][]string{{"x.hdr", "x.img"}, {"x.img", "x.hdr"}} {
		r := start(t, Config{})
		for _, name := range order {
			r.wantOutcomes(0, 0)
			content, err := os.ReadFile(filepath.Join(from, name))
			check(t, err)
			r.digest(r.drop(name, content))
		}
		r.digest(filepath.Join(r.dir, order[0]))
		r.wantOutcomes(1, 0)
		wantScan(t, await[Ready](r, nil).Item, v)
	}
}

func TestFingerprintFollowsContent(t *testing.T) {
	r, v := start(t, Config{}), dicomtest.Pattern(8, 1)
	path := r.drop("x.nii", encode(t, v, ".nii"))
	first := await[Ready](r, nil)
	check(t, os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)))
	touched := awaitCount[Ready](r, 2)[1]
	v.Data[0]++
	r.drop("x.nii", encode(t, v, ".nii"))
	changed := awaitCount[Ready](r, 3)[2]
	if touched.Fingerprint != first.Fingerprint || changed.Fingerprint == first.Fingerprint || changed.ID != first.ID || !touched.Changed() {
		t.Errorf("got %+v, then %+v, then %+v", first.Item, touched.Item, changed.Item)
	}
}

func TestRefusedScanIsOfferedAgain(t *testing.T) {
	r, refusals := start(t, Config{Silence: 50 * time.Millisecond}), 2
	r.mutex.Lock()
	r.refuse = func(Event) error {
		if refusals--; refusals >= 0 {
			return errors.New("the queue is down")
		}
		return nil
	}
	r.mutex.Unlock()
	r.drop("x.nii", encode(t, dicomtest.Pattern(8, 1), ".nii"))
	await[Ready](r, nil)
}

func TestRunOfOneFileAVolume(t *testing.T) {
	r, run := start(t, Config{Silence: 300 * time.Millisecond}), dicomtest.Pattern(8, 5)
	for i, t0 := range []int{0, 1, 4, 2, 3} {
		r.drop(fmt.Sprintf("faces_bold/vol_%05d.nii.gz", t0+1), encode(t, run.Frame(t0), ".nii.gz"))
		got := awaitCount[RunVolume](r, i+1)[i]
		if got.Index != t0+1 || got.Kind != scan.BOLD {
			t.Errorf("got volume %d of kind %q, want %d", got.Index, got.Kind, t0+1)
		}
		check(t, dicomtest.Compare(got.Volume, run.Frame(t0)))
	}
	ended := await(r, func(e Ready) bool { return len(e.Files) == 5 })
	if ended.Name != "faces_bold/vol" || ended.ID != seen[RunVolume](r)[0].ID || ended.Doubt != "" {
		t.Errorf("got %+v", ended.Item)
	}
	wantScan(t, ended.Item, run)
}

func TestRunWithAGapIsDoubted(t *testing.T) {
	dir, frame := t.TempDir(), encode(t, dicomtest.Pattern(8, 1), ".nii")
	for _, name := range []string{"bold_1.nii", "bold_2.nii", "bold_4.nii", "func/lone_7.nii"} {
		writeFile(t, dir, name, frame)
	}
	ready, _, err := List(dir, dir, nil)
	check(t, err)
	if len(ready) != 2 || !strings.Contains(ready[0].Doubt, "3 of the 4") || ready[1].Name != "func/lone_7" {
		t.Errorf("got %+v", ready)
	}
}

func TestRunWaitsForTheT1ThatCameWithIt(t *testing.T) {
	r, run := start(t, Config{}), tinyRun(t)
	slowToRead := volume.New(volume.Grid{Size: [3]int{256, 256, 176}, WorldFromVoxel: geom.Identity()})
	r.drop("sub-01_T1w.nii.gz", encode(t, slowToRead, ".nii.gz"))
	r.drop("sub-01_task-rest_bold.nii.gz", run)
	if first := awaitCount[Ready](r, 2)[0]; first.Kind != scan.T1 {
		t.Errorf("%s came first", first.Name)
	}
}
