// Package confine keeps jobs inside the configured folders, and their results
// from everyone but a named group.
package confine

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Folders is a set of folders, with all that lies below them.
type Folders []string

// Hold reports whether every path, with its links followed, lies in one of the
// folders. Neither the paths nor the folders need exist yet.
func (f Folders) Hold(paths ...string) bool {
	var roots []string
	for _, folder := range f {
		if root, ok := resolve(folder); ok {
			roots = append(roots, root)
		}
	}
	for _, path := range paths {
		actual, ok := resolve(path)
		inside := func(root string) bool {
			below, err := filepath.Rel(root, actual)
			return err == nil && filepath.IsLocal(below)
		}
		if !ok || !slices.ContainsFunc(roots, inside) {
			return false
		}
	}
	return true
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) (actual string, ok bool) {
	// The system takes "link/.." to another place than Clean does.
	if !filepath.IsAbs(path) || filepath.Clean(path) != path {
		return "", false
	}
	actual, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return actual, err == nil
	}
	if _, err := os.Readlink(path); err == nil { // to something that a job might create
		return "", false
	}
	parent, ok := resolve(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), ok
}
