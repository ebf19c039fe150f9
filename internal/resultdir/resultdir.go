// Package resultdir publishes folders of results so that result.json is present
// exactly when a folder is whole.
//
// Whenever a folder holds files of ours, a list of them is there too: result.json,
// or the same file under another name while work is under way. One rename turns
// either into the other. So a process may be killed at any moment, the next
// writer knows what to clear, and other people's files are never removed.
package resultdir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"atlasd/internal/atomicfile"
	"atlasd/internal/format"
)

// ResultFile describes a whole folder.
const ResultFile = "result.json"

const (
	currentFormat = 1
	program       = "atlasd"
	pendingFile   = ".atlasd-pending"
	stagingDir    = ".atlasd-staging"
)

// Header is the part of result.json that every kind of result embeds.
type Header struct {
	Format  int    `json:"format"`
	Program string `json:"program"`
	// Files names the result's other files.
	Files []string `json:"files"`
	// SetAside holds the new names of other people's files that had the names of ours.
	SetAside []string `json:"set_aside,omitempty"`
}

// Read decodes a folder's result.json. If the folder is not whole, the error is [fs.ErrNotExist].
func Read(dir string, result any) error {
	path := filepath.Join(dir, ResultFile)
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var h Header
	switch err := json.Unmarshal(content, &h); {
	case h.Format > currentFormat:
		return format.InFile(path, fmt.Errorf("its format %d is newer than this atlasd, which reads format %d", h.Format, currentFormat))
	case err != nil || h.Program != program:
		return format.InFile(path, errors.New("it is not a result of atlasd"))
	}
	return format.InFile(path, json.Unmarshal(content, result))
}

// Encode returns a value as the JSON files of a result hold it.
func Encode(value any) ([]byte, error) {
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return numberList.ReplaceAllFunc(content.Bytes(), func(list []byte) []byte {
		return bytes.ReplaceAll(bytes.Join(bytes.Fields(list), nil), []byte(","), []byte(", "))
	}), err
}

// numberList finds vectors and the rows of matrices, which read better on one line.
var numberList = regexp.MustCompile(`\[\n[\s\d.,eE+-]+\]`)

// Remove removes a result, whole or not, and the folder if nothing else is in it.
func Remove(dir string) error {
	err := locked(dir, func() error { return discard(dir) })
	if err == nil {
		err = os.Remove(dir)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTEMPTY) {
		return nil
	}
	return err
}

// discard leaves nothing of ours in a folder.
func discard(dir string) error {
	if err := withdraw(dir, nil); err != nil {
		return err
	}
	return removeIfThere(filepath.Join(dir, pendingFile))
}

// withdraw marks a folder as not whole, and removes our files but for those to keep.
func withdraw(dir string, keep []string) error {
	result, pending := filepath.Join(dir, ResultFile), filepath.Join(dir, pendingFile)
	if _, ours := listedIn(result); ours {
		if err := os.Rename(result, pending); err != nil {
			return err
		}
		if err := atomicfile.SyncDir(dir); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	listed, _ := listedIn(pending)
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		switch {
		case name == pendingFile || slices.Contains(keep, name):
		case atomicfile.IsTemporary(name):
			err = errors.Join(err, os.RemoveAll(path))
		case slices.Contains(listed, name) && !entry.IsDir():
			err = errors.Join(err, removeIfThere(path))
		}
	}
	return err
}

// listedIn returns the files that a list names, and whether it is a list of ours.
func listedIn(path string) (files []string, ours bool) {
	var h Header
	content, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(content, &h) != nil || h.Program != program {
		return nil, false
	}
	return h.Files, true
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// locked does some work on a folder while other writers of it wait.
func locked(dir string, work func() error) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	// Some network file systems cannot lock a folder. The work then goes ahead without.
	for syscall.Flock(int(folder.Fd()), syscall.LOCK_EX) == syscall.EINTR {
	}
	return work()
}
