// Package atomicfile writes files that appear whole or not at all.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// temporaryPrefix starts with a dot, so that folder watchers pass over it.
const temporaryPrefix = ".atlasd-"

// IsTemporary reports whether a file name is that of a write in progress, or of one that was killed.
func IsTemporary(name string) bool { return strings.HasPrefix(filepath.Base(name), temporaryPrefix) }

// Write replaces the file at path with what fill writes, once that is on disk.
// The new file keeps the old one's mode. After an error the old file is untouched.
func Write(path string, fill func(io.Writer) error) error {
	temporary := filepath.Join(filepath.Dir(path), temporaryPrefix+rand.Text())
	err := create(temporary, path, fill)
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err == nil {
		return nil
	}
	os.Remove(temporary)
	// The temporary name would mean nothing to the reader of the message.
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == temporary {
		return &fs.PathError{Op: "write", Path: path, Err: pathErr.Err}
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		return &fs.PathError{Op: "write", Path: path, Err: linkErr.Err}
	}
	return err
}

// WriteBytes is [Write] for content that is already in memory.
func WriteBytes(path string, content []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

func create(path, replaced string, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	Inherit(path, replaced)
	buffered := bufio.NewWriterSize(&eagerWriter{file: file}, 64<<10)
	if err := fill(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return file.Close()
}

// Inherit gives a file or folder the mode and group of one that it is to replace,
// if there is one and as far as the file system allows.
func Inherit(path, replaced string) {
	old, oldErr := os.Stat(replaced)
	own, ownErr := os.Stat(path)
	if oldErr != nil || ownErr != nil || old.Mode().Type() != own.Mode().Type() {
		return
	}
	mode := old.Mode() & (fs.ModePerm | fs.ModeSetgid)
	if group := old.Sys().(*syscall.Stat_t).Gid; group != own.Sys().(*syscall.Stat_t).Gid && os.Chown(path, -1, int(group)) != nil {
		mode &= own.Mode() | 0o707 // another group gains nothing by it
	}
	os.Chmod(path, mode)
}

// SyncDir makes the renames done so far in a folder survive a power cut.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
