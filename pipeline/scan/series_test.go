package scan

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"atlasd/geom"
	"atlasd/internal/format/dicom"
	"atlasd/testkit/dicomtest"
	"atlasd/testkit/property"
	"atlasd/volume"
)

type tags = dicomtest.Set

var text = dicomtest.Text

// alter applies changes to each data set. An empty element removes one.
func alter(sets []tags, changes tags) (altered []tags) {
	for _, set := range sets {
		set = maps.Clone(set)
		maps.Copy(set, changes)
		maps.DeleteFunc(set, func(_ uint32, el dicomtest.Element) bool { return el.VR == "" })
		altered = append(altered, set)
	}
	return altered
}

// uncounted takes away all that says how many slices and volumes there are, and which volume a slice is of.
func uncounted(sets []tags) []tags {
	return alter(sets, tags{0x0029_1020: {}, 0x0008_0070: {}, 0x0020_0012: {}})
}

func slicesOf(v *volume.Volume) []tags { return dicomtest.Series{Volume: v}.Slices() }

func imagesOf(t rapid.TB, sets []tags, rules ...Rule) []*Image {
	var s *Series
	for i, set := range sets {
		file, err := dicom.Parse(set.File(dicomtest.Explicit))
		if err != nil {
			t.Fatal(err)
		}
		pixels, err := file.Pixels()
		if err != nil {
			t.Fatal(err)
		}
		if s == nil {
			s = New(file.Header, rules)
		} else if Key(&file.Header) != s.key {
			t.Fatal("the files are of several series")
		}
		s.Add(Member{Path: fmt.Sprint(i), File: file, Decoded: pixels})
	}
	return s.Images()
}

func wantVolume(t rapid.TB, image *Image, want *volume.Volume) *volume.Volume {
	t.Helper()
	got, err := image.Volume()
	if err == nil {
		err = dicomtest.Compare(got, want)
	}
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestAnyOrientationOrderAndRepeatsGiveTheVolume(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		v := dicomtest.Pattern(rapid.IntRange(2, 10).Draw(t, "slices"), rapid.IntRange(1, 3).Draw(t, "frames"))
		angles := geom.Vec(rapid.SliceOfN(rapid.Float64Range(-3, 3), 3, 3).Draw(t, "angles"))
		mirror := geom.Scaling(geom.Vec{1, 1, rapid.SampledFrom([]float64{1, -1}).Draw(t, "mirror")})
		v.WorldFromVoxel = geom.Rotation(angles).Mul(v.WorldFromVoxel).Mul(mirror)
		sets := [][]tags{dicomtest.Series{Volume: v}.Sets(), slicesOf(v), uncounted(slicesOf(v))}[rapid.IntRange(0, 2).Draw(t, "form")]
		repeats := rapid.SliceOfN(rapid.SampledFrom(sets), 0, 3).Draw(t, "repeats")
		images := imagesOf(t, rapid.Permutation(append(repeats, sets...)).Draw(t, "order"))
		if len(images) != 1 || images[0].Missing != "" || images[0].Fingerprint() != imagesOf(t, sets)[0].Fingerprint() {
			t.Fatalf("got %d images; the first %+v", len(images), images[0])
		}
		wantVolume(t, images[0], v)
	})
}

func TestNoPartOfACountedSeriesIsComplete(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		v := dicomtest.Pattern(5, rapid.IntRange(1, 3).Draw(t, "frames"))
		sets := rapid.Permutation(slicesOf(v)).Draw(t, "order")
		image := imagesOf(t, sets[:rapid.IntRange(1, len(sets)-1).Draw(t, "count")])[0]
		if image.Complete || image.Missing == "" || image.Readable() && v.Frames() == 1 {
			t.Fatalf("got %+v", image.Count)
		}
		for index, got := range image.TakeLanded() {
			if err := dicomtest.Compare(got, v.Frame(index)); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestHolesShowWithoutACount(t *testing.T) {
	anatomy, run := uncounted(slicesOf(dicomtest.Pattern(7, 1))), uncounted(slicesOf(dicomtest.Pattern(5, 3)))
	for name, sets := range map[string][]tags{
		"one slice":                   slices.Delete(slices.Clone(anatomy), 1, 2),
		"every second slice":          {anatomy[0], anatomy[2], anatomy[4], anatomy[6]},
		"a slice of an early volume":  slices.Delete(slices.Clone(run), 2, 3),
		"a slice of a middle volume ": slices.Delete(slices.Clone(run), 7, 8),
	} {
		if _, err := imagesOf(t, sets)[0].Volume(); !errors.Is(err, ErrIncomplete) {
			t.Errorf("without %s: got %v", name, err)
		}
	}
}

func TestRunCutShortGivesItsWholeVolumes(t *testing.T) {
	run := dicomtest.Pattern(5, 3)
	sets := slicesOf(run)[:12]
	run.Data = run.Data[:2*run.Len()]
	for _, sets := range [][]tags{sets, uncounted(sets)} {
		if got := wantVolume(t, imagesOf(t, sets)[0], run); len(got.Warnings) != 1 || !strings.HasPrefix(got.Warnings[0], CutShort) {
			t.Errorf("got warnings %q", got.Warnings)
		}
	}
}

func TestResendsWithNewIdentifiersOrNewPixels(t *testing.T) {
	v := dicomtest.Pattern(5, 1)
	sets := slicesOf(v)
	wantVolume(t, imagesOf(t, append(alter(sets[:2], tags{0x0008_0018: text("UI", "1.2")}), sets...))[0], v)
	wantVolume(t, imagesOf(t, alter(sets, tags{0x0008_0018: text("UI", "1.2")}))[0], v)
	v.Data[0] = 77
	wantVolume(t, imagesOf(t, append(sets, slicesOf(v)[0]))[0], v)
}

func TestSlicesNumberedAsTimesAreOneVolume(t *testing.T) {
	v := dicomtest.Pattern(5, 1)
	sets := uncounted(slicesOf(v))
	for i, set := range sets {
		set[0x0020_0100], set[0x0020_0012] = text("IS", i+1), text("IS", 1+i%2)
	}
	wantVolume(t, imagesOf(t, sets)[0], v)
}

func TestSplitRunIsOneSeries(t *testing.T) {
	run := dicomtest.Pattern(4, 3)
	sets := slicesOf(run)
	for i := range sets {
		sets[i] = alter(sets[i:], tags{0x0008_0008: text("CS", "ORIGINAL", "MFSPLIT"), 0x0020_0012: {},
			0x0020_0011: text("IS", 5001+i/4), 0x0020_000E: text("UI", i/4)})[0]
	}
	image := imagesOf(t, sets)[0]
	if wantVolume(t, image, run); !image.Complete || image.Number != 5 {
		t.Errorf("got %+v", image)
	}
}

func TestKinds(t *testing.T) {
	spinEcho := func(echoMS int) tags {
		return tags{0x0018_0020: text("CS", "SE"), 0x0018_0024: {}, 0x0018_0081: text("DS", echoMS), 0x0008_103E: text("LO", "pd+t2_tse")}
	}
	derived := tags{0x0008_0008: text("CS", "DERIVED", "SECONDARY"), 0x0008_103E: text("LO", "Mine")}
	for _, test := range []struct {
		changes tags
		rules   Rules
		kind    Kind
		skip    string
	}{
		{changes: tags{0x0008_103E: text("LO", "after T2")}, kind: T1},
		{changes: tags{0x0018_0024: {}}, kind: T1},
		{changes: spinEcho(90), kind: T2},
		{changes: spinEcho(12), kind: PD},
		{changes: tags{0x0018_0024: {}, 0x0008_103E: text("LO", "t2_space_FLAIR")}, kind: Other},
		{changes: tags{0x0018_0024: text("SH", "*ep_b1000#3")}, kind: EPI},
		{changes: tags{0x0018_0024: {}, 0x0018_0020: {}}, kind: Unknown},
		{changes: tags{0x0008_103E: text("LO", "AAHead_Scout")}, kind: T1, skip: "localizer"},
		{changes: tags{0x0008_0008: text("CS", "ORIGINAL", "PRIMARY", "P")}, kind: T1, skip: "phase"},
		{changes: tags{0x0008_0060: text("CS", "CT")}, kind: T1, skip: "not an MR"},
		{changes: derived, kind: T1, skip: "derived"},
		{changes: derived, rules: Rules{{"other", T1}, {"^mine$", T2}}, kind: T2},
		{rules: Rules{{"tfl3d", Skip}}, kind: Skip, skip: "rule"},
	} {
		image := imagesOf(t, alter(slicesOf(dicomtest.Pattern(5, 1)), test.changes), test.rules...)[0]
		if image.Kind != test.kind || !strings.Contains(image.Skip, test.skip) || (image.Skip == "") != (test.skip == "") {
			t.Errorf("%v: got %q, skip %q; want %q, skip %q", test.changes, image.Kind, image.Skip, test.kind, test.skip)
		}
	}
}

func TestMixedOrientationsAreALocalizer(t *testing.T) {
	sets := slicesOf(dicomtest.Pattern(5, 1))
	for _, image := range imagesOf(t, append(sets, alter(sets, tags{0x0020_0037: text("DS", 0, 1, 0, 0, 0, -1)})...)) {
		if image.Skip != isLocalizer {
			t.Errorf("got %q", image.Skip)
		}
	}
}

func TestExamIsOneFrameOfOnePerson(t *testing.T) {
	exam := func(s dicomtest.Series) string {
		s.Volume = dicomtest.Pattern(1, 1)
		return imagesOf(t, alter(s.Sets(), tags{0x0020_000D: text("UI", "1.2")}))[0].Exam
	}
	first := exam(dicomtest.Series{})
	if first != exam(dicomtest.Series{Number: 2}) || first == exam(dicomtest.Series{Frame: "9"}) || first == exam(dicomtest.Series{Patient: "Roe"}) {
		t.Error("exams are confused")
	}
}

func writeSets(t *testing.T, dir string, sets []tags) {
	for i, set := range sets {
		writeFile(t, filepath.Join(dir, fmt.Sprint(i)), set.File(dicomtest.Explicit))
	}
}

func writeFile(t *testing.T, path string, content []byte) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, content, 0o600)); err != nil {
		t.Fatal(err)
	}
}

func TestFolderOfSeveralSeriesAndImages(t *testing.T) {
	dir, first, second, run := t.TempDir(), dicomtest.Pattern(5, 1), dicomtest.Pattern(5, 2).Frame(1), dicomtest.Pattern(4, 2)
	t1 := func(v *volume.Volume) []tags { return dicomtest.Series{Volume: v, Number: 7}.Sets() }
	writeSets(t, dir+"/a", slices.Concat(alter(t1(second), tags{0x0018_0086: text("IS", 2)}), t1(first),
		alter(t1(second), tags{0x0008_0008: text("CS", "ORIGINAL", "PRIMARY", "P")})))
	dicomtest.Series{Volume: run, Number: 3}.Write(t, dir)
	dicomtest.Series{Volume: run, Number: 4}.Write(t, dir+"/.trash")
	writeFile(t, dir+"/README", []byte("not DICOM"))

	images, err := ReadAll(dir)
	if err != nil || len(images) != 4 {
		t.Fatalf("got %d images, %v", len(images), err)
	}
	for i, want := range []*volume.Volume{first, second, run, second} {
		if suffix := []string{"", "_e2", "_s3", "_ph"}[i]; images[i].Suffix != suffix {
			t.Errorf("got suffix %q, want %q", images[i].Suffix, suffix)
		}
		again, _, err := images[i].Source().Read()
		if err != nil {
			t.Fatal(err)
		}
		wantVolume(t, images[i], want)
		wantVolume(t, images[i], again)
	}
	if v, info, err := Open(dir); err != nil || info.Kind != T1 || dicomtest.Compare(v, first) != nil {
		t.Errorf("Open gave %+v, %v", info, err)
	}
	dicomtest.Series{Volume: first, Number: 8}.Write(t, dir)
	if _, _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "several series: 7 (t1), 8 (t1), 3 (bold)") {
		t.Errorf("with two T1s Open gave %v", err)
	}
}

func TestFoldersThatCannotBeRead(t *testing.T) {
	sets := uncounted(slicesOf(dicomtest.Pattern(5, 1)))
	last := sets[4].File(dicomtest.Explicit)
	for want, fill := range map[string]func(dir string){
		"holds no DICOM": func(dir string) { writeFile(t, dir+"/notes", nil) },
		"PAR/REC":        func(dir string) { writeFile(t, dir+"/x.REC", nil) },
		"ends within its pixels": func(dir string) {
			writeSets(t, dir, sets[:4])
			writeFile(t, dir+"/last", last[:len(last)-1])
		},
	} {
		dir := t.TempDir()
		fill(dir)
		if _, _, err := Open(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSourceErrorsNameNoFile(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "Doe", "x.nii")
	for _, source := range []Source{{Files: []string{missing}}, {Files: []string{missing}, Image: dicomImage}, {}} {
		if _, _, err := source.Read(); err == nil || strings.Contains(err.Error(), "Doe") {
			t.Errorf("got %v", err)
		}
	}
}

func TestRoomIsMadeOnlyForASeriesThatIsInMemory(t *testing.T) {
	for released, want := range map[bool]int{false: 4 * 4 * 8, true: 0} {
		header := dicom.Header{ThreeD: true, Slices: 8}
		s := New(header, nil)
		for i := range 6 {
			if released {
				s.Release()
			}
			frame := dicom.Frame{Rows: 4, Columns: 4, AlongRow: geom.Vec{1, 0, 0}, DownColumn: geom.Vec{0, 1, 0}, Origin: geom.Vec{0, 0, float64(i)}}
			s.Add(Member{Path: fmt.Sprint(i), File: &dicom.File{Header: header, Frames: []dicom.Frame{frame}}, Decoded: [][]float32{make([]float32, 16)}})
		}
		if got := s.stacks[0].room.Len; got != want {
			t.Errorf("released %v: there is room for %d voxels, not %d", released, got, want)
		}
	}
}
