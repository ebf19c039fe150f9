package resultdir

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

type result struct {
	Header
	Stamp string `json:"stamp"`
}

// publish writes a result whose files all hold the stamp.
func publish(w *Writer, stamp string, files ...string) error {
	return w.Publish(func(staging string) (err error) {
		for _, name := range files {
			err = errors.Join(err, os.WriteFile(filepath.Join(staging, name), []byte(stamp), 0o666))
		}
		return err
	}, func(h Header) (any, error) { return result{h, stamp}, nil })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantNames(t *testing.T, dir string, want ...string) {
	t.Helper()
	got, err := namesIn(dir)
	slices.Sort(want)
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("the folder holds %v, want %v (%v)", got, want, err)
	}
}

// wantWhole checks that the folder holds one result and nothing else.
func wantWhole(t *testing.T, dir string) {
	t.Helper()
	var r result
	must(t, Read(dir, &r))
	for _, name := range r.Files {
		if content, _ := os.ReadFile(filepath.Join(dir, name)); string(content) != r.Stamp {
			t.Fatalf("%s of result %s holds %q", name, r.Stamp, content)
		}
	}
	wantNames(t, dir, append(r.Files, ResultFile)...)
}

func TestAResultReplacesOnlyOurFiles(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "theirs"), nil, 0o666))
	must(t, os.WriteFile(filepath.Join(dir, ResultFile), []byte(`{"files": ["theirs"]}`), 0o666))
	must(t, publish(NewWriter(dir), "old", "a", "b"))
	must(t, os.Remove(filepath.Join(dir, ResultFile+".~1~")))

	w := NewWriter(dir)
	must(t, w.Announce("early", []byte("new")))
	wantNames(t, dir, "theirs", "early", pendingFile)
	announced, err := os.Stat(filepath.Join(dir, "early"))
	must(t, err)
	must(t, publish(w, "new", "b", "c"))
	wantNames(t, dir, "theirs", "early", "b", "c", ResultFile)
	if published, _ := os.Stat(filepath.Join(dir, "early")); !os.SameFile(announced, published) {
		t.Error("the announced file was written again")
	}

	must(t, Remove(dir))
	wantNames(t, dir, "theirs")
}

func TestOtherPeoplesFilesOfOurNamesAreSetAside(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"a": "theirs", "a.~1~": "older", "early": "theirs", ResultFile: "theirs", "same": "new"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
	}
	w := NewWriter(dir)
	must(t, errors.Join(w.Announce("early", []byte("new")), publish(w, "new", "a", "same")))
	var r result
	must(t, Read(dir, &r))
	if want := []string{"early.~1~", "result.json.~1~", "a.~2~"}; !slices.Equal(r.SetAside, want) {
		t.Fatalf("set aside %v, want %v", r.SetAside, want)
	}
	must(t, Remove(dir))
	wantNames(t, dir, "a.~1~", "a.~2~", "early.~1~", "result.json.~1~")
	for _, name := range r.SetAside {
		if content, _ := os.ReadFile(filepath.Join(dir, name)); string(content) != "theirs" {
			t.Errorf("%s holds %q", name, content)
		}
	}
}

func TestRemoveTakesAnEmptyFolderAway(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "result")
	must(t, publish(NewWriter(dir), "old", "a"))
	must(t, Remove(dir))
	must(t, Remove(dir))
	wantNames(t, filepath.Dir(dir))
}

func TestAFailedWriteCanBeTriedAgain(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "result")
	must(t, os.WriteFile(dir, nil, 0o666))
	w := NewWriter(dir)
	if w.Announce("early", []byte("new")) == nil {
		t.Fatal("announced into a file")
	}
	must(t, os.Remove(dir))
	err := w.Publish(func(staging string) error {
		must(t, os.WriteFile(filepath.Join(staging, "half"), nil, 0o666))
		return syscall.ENOSPC
	}, nil)
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	wantNames(t, dir, "early", pendingFile)
	must(t, publish(w, "new", "a"))
	wantWhole(t, dir)
}

func TestRetractSparesAnotherWritersResult(t *testing.T) {
	dir := t.TempDir()
	w := NewWriter(dir)
	must(t, w.Announce("early", nil))
	must(t, w.Retract())
	wantNames(t, dir)

	must(t, w.Announce("early", nil))
	must(t, publish(NewWriter(dir), "other", "a"))
	must(t, w.Retract())
	wantWhole(t, dir)
}

func TestWritersOfOneFolderTakeTurns(t *testing.T) {
	dir := t.TempDir()
	var writers sync.WaitGroup
	for _, stamp := range []string{"a", "b", "c", "d"} {
		writers.Go(func() {
			w := NewWriter(dir)
			if err := errors.Join(w.Announce("early", []byte(stamp)), publish(w, stamp, "shared", stamp)); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	wantWhole(t, dir)
}

func TestAKilledWriterLeavesNothingStray(t *testing.T) {
	const variable = "ATLASD_TEST_PUBLISH_TO"
	if dir := os.Getenv(variable); dir != "" {
		fmt.Println("started")
		for i := range 10000 {
			w, stamp := NewWriter(dir), fmt.Sprint(i)
			must(t, errors.Join(w.Announce("early"+stamp, []byte(stamp)), publish(w, stamp, "shared", stamp)))
		}
		return
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 20 {
		dir := t.TempDir()
		writer := exec.Command(os.Args[0], "-test.run="+t.Name())
		writer.Env = append(os.Environ(), variable+"="+dir)
		output, err := writer.StdoutPipe()
		must(t, errors.Join(err, writer.Start()))
		bufio.NewScanner(output).Scan()
		time.Sleep(time.Duration(random.IntN(10000)) * time.Microsecond)
		must(t, writer.Process.Kill())
		writer.Wait()
		if err := Read(dir, new(result)); !errors.Is(err, fs.ErrNotExist) {
			wantWhole(t, dir)
		}
		must(t, publish(NewWriter(dir), "last", "a"))
		wantNames(t, dir, "a", ResultFile)
	}
}

func TestReadRefusesWhatItCannotTrust(t *testing.T) {
	for content, want := range map[string]string{
		`{"format": 2, "program": "atlasd", "files": {}}`: "format 2 is newer",
		`{"format": 1}`:  "not a result",
		`{"format": 1, `: "not a result",
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, ResultFile), []byte(content), 0o666))
		if err := Read(dir, new(result)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", content, err)
		}
	}
}
