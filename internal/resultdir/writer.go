package resultdir

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"atlasd/internal/atomicfile"
)

// Writer replaces the result in one folder, which it makes if need be.
type Writer struct {
	dir   string
	early map[string][]byte
	aside []string
}

// NewWriter touches nothing yet.
func NewWriter(dir string) *Writer { return &Writer{dir: dir, early: map[string][]byte{}} }

// Announce withdraws the old result and writes one file of the new one ahead of
// the rest. If that fails, [Writer.Publish] writes the file.
func (w *Writer) Announce(name string, content []byte) error {
	w.early[name] = content
	return w.begin(func() error { return nil })
}

// Retract removes what was announced, unless another writer has since published a result.
func (w *Writer) Retract() error {
	if len(w.early) == 0 {
		return nil
	}
	return locked(w.dir, func() error {
		if _, whole := listedIn(filepath.Join(w.dir, ResultFile)); whole {
			return nil
		}
		return discard(w.dir)
	})
}

// Publish withdraws the old result, has fill write the new files into an empty
// folder, and moves them into place. Last it writes what describe returns, which
// must embed the header, as result.json.
//
// After an error, of fill and describe too, no file is half written and Publish may be called again.
func (w *Writer) Publish(fill func(staging string) error, describe func(Header) (any, error)) error {
	return w.begin(func() error {
		staging := w.path(stagingDir)
		if err := os.Mkdir(staging, 0o777); err != nil {
			return err
		}
		defer os.RemoveAll(staging)
		if err := fill(staging); err != nil {
			return err
		}
		staged, err := namesIn(staging)
		if err != nil {
			return err
		}
		for _, name := range staged {
			// The same bytes need no keeping, as when only result.json was removed.
			if sameContent(w.path(name), filepath.Join(staging, name)) {
				continue
			}
			if err := w.setAside(name); err != nil {
				return err
			}
		}
		result, err := describe(w.header(staged))
		if err != nil {
			return err
		}
		return w.commit(staged, result)
	})
}

// begin leaves only the announced files of ours in the folder, and then does the rest of the work.
func (w *Writer) begin(rest func() error) error {
	if err := os.MkdirAll(w.dir, 0o777); err != nil {
		return err
	}
	return locked(w.dir, func() error {
		var current []string
		for name, content := range w.early {
			if there, err := os.ReadFile(w.path(name)); err == nil && bytes.Equal(there, content) {
				current = append(current, name)
			}
		}
		if err := withdraw(w.dir, current); err != nil {
			return err
		}
		for _, name := range append(slices.Sorted(maps.Keys(w.early)), ResultFile) {
			if slices.Contains(current, name) {
				continue
			}
			if err := w.setAside(name); err != nil {
				return err
			}
		}
		if err := w.writePending(w.header(nil)); err != nil {
			return err
		}
		for name, content := range w.early {
			if slices.Contains(current, name) {
				continue
			}
			if err := atomicfile.WriteBytes(w.path(name), content); err != nil {
				return err
			}
		}
		return rest()
	})
}

func (w *Writer) commit(staged []string, result any) error {
	if err := w.writePending(result); err != nil {
		return err
	}
	for _, name := range staged {
		if err := os.Rename(filepath.Join(w.dir, stagingDir, name), w.path(name)); err != nil {
			return err
		}
	}
	if err := os.Remove(w.path(stagingDir)); err != nil {
		return err
	}
	if err := atomicfile.SyncDir(w.dir); err != nil {
		return err
	}
	if err := os.Rename(w.path(pendingFile), w.path(ResultFile)); err != nil {
		return err
	}
	return atomicfile.SyncDir(w.dir)
}

func (w *Writer) header(staged []string) Header {
	files := slices.AppendSeq(append([]string{}, staged...), maps.Keys(w.early))
	slices.Sort(files)
	return Header{currentFormat, program, files, w.aside}
}

func (w *Writer) writePending(list any) error {
	content, err := Encode(list)
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(w.path(pendingFile), content)
}

func (w *Writer) path(name string) string { return filepath.Join(w.dir, name) }

func namesIn(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}
