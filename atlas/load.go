package atlas

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"atlasd/internal/format"
	"atlasd/internal/format/gca"
	"atlasd/internal/format/gz"
	"atlasd/internal/imagefile"
	"atlasd/internal/resultdir"
	"atlasd/volume"
)

// Load reads a user's atlas, which is one of these:
//   - a GCA file;
//   - a folder that [Write] made;
//   - a folder with a template, and maybe labels, a mask, a head, tissue maps and names;
//   - a template file, maybe with such parts beside it, named like X_labels.nii.gz.
func Load(path string) (*Atlas, error) {
	a, err := load(path)
	if _, named := errors.AsType[*fs.PathError](err); err != nil && !named {
		return nil, format.InFile(path, err)
	}
	if err == nil && a.Head == nil {
		err = a.borrowHead()
	}
	return a, err
}

func load(path string) (*Atlas, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, format.InFile(path, err)
	}
	_, isImage := volume.Stem(path)
	var priors *Priors
	switch {
	case info.IsDir() && exists(filepath.Join(path, resultdir.ResultFile)):
		priors, err = readFolder(path)
	case info.IsDir():
		return loadTemplateFolder(path)
	case isImage:
		return loadTemplateFile(path)
	default:
		priors, err = readGCA(path)
	}
	if err != nil {
		return nil, err
	}
	return FromPriors(spaceName(path), priors)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// spaceName makes a BIDS label of a file's name.
func spaceName(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	name, _, _ := strings.Cut(filepath.Base(path), ".")
	return cmp.Or(strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, name), "custom")
}

func readGCA(path string) (priors *Priors, err error) {
	err = gz.ReadFile(path, func(content *gz.Reader) error {
		stored, err := gca.Read(content, content.Most)
		priors = (*Priors)(stored)
		return err
	})
	return priors, format.InFile(path, err)
}

// Write stores a probabilistic atlas: as a GCA if path ends in .gca or (in
// gzip) .gcz, and otherwise as a folder of NIfTI files.
func Write(path string, a *Atlas) error {
	if a.Priors == nil {
		return &fs.PathError{Op: "write", Path: path, Err: errors.New("the atlas is not probabilistic")}
	}
	write := func(w io.Writer) error { return (*gca.Atlas)(a.Priors).Write(w) }
	switch strings.ToLower(filepath.Ext(path)) {
	case ".gca":
		return imagefile.WriteParts(path, gz.None, write)
	case ".gcz":
		return imagefile.WriteParts(path, gz.General, write)
	}
	return writeFolder(path, a)
}
