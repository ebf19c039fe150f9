package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"atlasd/device"
	"atlasd/internal/format"
	"atlasd/internal/verdict"
	"atlasd/transform"
	"atlasd/volume"
)

// Folder is a whole result whose transforms can be used.
type Folder struct {
	*Result
	Dir string
}

// OpenFolder opens a result again. It refuses one whose fit failed.
func OpenFolder(dir string) (*Folder, error) {
	result, err := ReadResult(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, format.InFile(dir, fmt.Errorf("it is not a whole result folder: %s: %w", ResultFile, fs.ErrNotExist))
	case err != nil:
		return nil, err
	case result.Verdict != verdict.OK && result.Verdict != verdict.Doubtful:
		err = fmt.Errorf("its verdict is %s: %s", result.Verdict, strings.Join(result.Reasons, "; "))
	case result.AtlasFromScan == nil:
		err = errors.New("its result holds no alignment")
	case !result.AtlasFromScan.Invertible() || !result.Scan.valid() || !result.Atlas.valid():
		err = format.Errorf(format.ErrCorrupt, "%s holds an impossible grid or affine", ResultFile)
	default:
		return &Folder{result, dir}, nil
	}
	return nil, format.InFile(dir, err)
}

// Has reports whether the result includes a file.
func (f *Folder) Has(name string) bool { return slices.Contains(f.Files, name) }

// Path returns the path of one of the result's files.
func (f *Folder) Path(name string) string { return filepath.Join(f.Dir, name) }

// field returns nil and no error for a result that has only an affine.
func (f *Folder) field(name string) (*transform.Field, error) {
	if !f.Has(name) {
		return nil, nil
	}
	return transform.ReadField(f.Path(name))
}

// Open reads the alignment that a folder holds. The scan is rebuilt from its
// aligned copy, so the input is not needed; it ends where the atlas grid does.
func (e *Engine) Open(dir string) (*Alignment, error) {
	f, err := OpenFolder(dir)
	if err != nil {
		return nil, err
	}
	return e.open(f)
}

func (e *Engine) open(f *Folder) (*Alignment, error) {
	if f.Atlas.Name != e.atlas.Name || !e.atlas.Grid().Matches(volume.Grid(f.Atlas.Grid)) {
		return nil, format.InFile(f.Dir, fmt.Errorf("it was not aligned to the atlas in use, %s", e.atlas.Name))
	}
	a := &Alignment{
		Judgement: f.Judgement, Route: f.Route, Quality: f.Quality,
		Atlas: e.atlas, AtlasFromScan: *f.AtlasFromScan, T1FromScan: f.T1FromScan,
	}
	var reading errgroup.Group
	reading.Go(func() (err error) {
		a.Warp, err = f.field(WarpFile)
		return err
	})
	scan, err := f.rebuildScan(e.dev)
	if err := errors.Join(err, reading.Wait()); err != nil {
		return nil, err
	}
	a.Scan = scan
	return a, nil
}

func (f *Folder) rebuildScan(dev *device.Device) (*volume.Volume, error) {
	aligned, err := volume.Read(f.Path(AlignedFile))
	if err != nil {
		return nil, err
	}
	back, err := f.Resampling(dev, transform.Spaces{}, true)
	if err != nil {
		return nil, err
	}
	defer back.Free()
	return back.frame(dev, aligned)
}

// WouldReplace reports whether a result written to dir would overwrite or remove the file or result at path.
func WouldReplace(dir, path string) bool {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false
	}
	names := []string{WarpFile, InverseWarpFile, AlignedFile, JacobianFile, LabelsFile, BrainMaskFile, GreyFile, WhiteFile, CSFFile, PreviewFile}
	if earlier, err := ReadResult(dir); err == nil {
		names = append(names, earlier.Files...)
		if sameFile(dir, path) {
			return true
		}
	}
	return sameFile(dir, filepath.Dir(path)) && slices.Contains(names, filepath.Base(path))
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// ReadT1 returns the alignment of a T1, given its result folder or the scan itself.
func (e *Engine) ReadT1(ctx context.Context, path string, opts Options) (*Alignment, error) {
	if _, err := os.Stat(filepath.Join(path, ResultFile)); err == nil {
		return e.Open(path)
	}
	scan, err := ReadScan(path)
	if err != nil {
		return nil, err
	}
	scan.Contrast = T1
	return e.Align(ctx, scan, opts)
}
