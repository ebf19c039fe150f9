package resultdir

import (
	"bytes"
	"fmt"
	"os"
)

// setAside frees a name that someone else's file has, in the way of mv --backup=numbered.
// Our earlier files must have been withdrawn.
func (w *Writer) setAside(name string) error {
	if info, err := os.Lstat(w.path(name)); err != nil || info.IsDir() {
		return nil
	}
	for n := 1; ; n++ {
		backup := fmt.Sprintf("%s.~%d~", name, n)
		if _, err := os.Lstat(w.path(backup)); err == nil {
			continue
		}
		if err := os.Rename(w.path(name), w.path(backup)); err != nil {
			return err
		}
		w.aside = append(w.aside, backup)
		return nil
	}
}

// sameContent reads theirs only if it is an ordinary file as long as ours.
func sameContent(theirs, ours string) bool {
	info, err := os.Lstat(theirs)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	want, err := os.ReadFile(ours)
	if err != nil || int64(len(want)) != info.Size() {
		return false
	}
	got, err := os.ReadFile(theirs)
	return err == nil && bytes.Equal(got, want)
}
