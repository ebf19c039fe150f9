package freesurfer

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/format"
	"atlasd/internal/format/gz"
	"atlasd/internal/format/matrix"
	"atlasd/internal/format/mgh"
	"atlasd/internal/format/raster"
	"atlasd/transform"
	"atlasd/volume"
)

// Inputs holds a job's files, read and checked.
type Inputs struct {
	job   *Job
	scan  *volume.Volume
	atlas *atlas.Atlas
	start *transform.Registration // or nil
}

// Read reads the job's files, side by side.
func (j *Job) Read() (*Inputs, error) {
	in := &Inputs{job: j}
	var reading errgroup.Group
	reading.Go(func() (err error) { in.scan, err = j.readScan(); return err })
	reading.Go(func() (err error) { in.atlas, err = j.readAtlas(); return err })
	reading.Go(func() (err error) { in.start, err = j.readStart(); return err })
	return in, reading.Wait()
}

func (j *Job) readAtlas() (*atlas.Atlas, error) {
	a, err := atlas.Load(j.Atlas)
	if err != nil || j.removed == nil {
		return a, err
	}
	if a.Priors == nil {
		return nil, errors.New("-lh, -rh and -nocerebellum need a probabilistic atlas")
	}
	rest, err := atlas.FromPriors(a.Name, a.Priors.Without(func(label int) bool {
		return slices.ContainsFunc(j.removed, func(removes func(int) bool) bool { return removes(label) })
	}))
	if err == nil {
		rest.Head = a.Head
	}
	return rest, err
}

func (j *Job) readStart() (*transform.Registration, error) {
	if j.start == "" {
		return nil, nil
	}
	start, err := transform.Read(j.start, transform.Spaces{})
	if err != nil || j.timePoint == "" {
		return start, err
	}
	step, err := transform.Read(j.timePoint, transform.Spaces{})
	if err != nil {
		return nil, err
	}
	if step.Field != nil {
		return nil, fmt.Errorf("%s is not an affine", j.timePoint)
	}
	start.FixedFromMoving = start.FixedFromMoving.Mul(step.FixedFromMoving.Inverse())
	return start, nil
}

func (j *Job) readScan() (*volume.Volume, error) {
	scan, err := volume.Read(j.Scan)
	if err != nil {
		return nil, err
	}
	if scan.Frames() > 1 {
		return nil, format.InFile(j.Scan, format.Errorf(format.ErrUnsupported, "%d frames, or channels", scan.Frames()))
	}
	if j.mask != "" {
		err = applyMask(scan, j.mask)
	}
	if j.controlPoints != "" && err == nil {
		err = format.InFile(j.controlPoints, markWhiteMatter(scan, j.controlPoints))
	}
	return scan, err
}

// applyMask clears the scan where the mask is under 5: FreeSurfer's masks are
// images, in which its editors mark erased voxels with 1. A mask with no higher
// value, which would erase everything, counts wherever it is above 0.
func applyMask(scan *volume.Volume, path string) error {
	mask, err := volume.Read(path)
	if err != nil {
		return err
	}
	values := mask.Frame(0).Data
	if !mask.Matches(scan.Grid) {
		values = transform.Resample(device.Host().Upload(mask), scan.Grid, transform.AffineMap(geom.Identity()), transform.Nearest).Host()
	}
	erased := float32(4)
	if !slices.ContainsFunc(values, func(value float32) bool { return value > erased }) {
		erased = 0
	}
	kept := false
	for i, value := range values {
		if value > erased {
			kept = true
		} else if scan.Data[i] != 0 {
			scan.Data[i] = 0
		}
	}
	if !kept {
		return format.InFile(path, errors.New("the mask leaves nothing of the scan"))
	}
	return nil
}

// markWhiteMatter gives the voxel at each control point the intensity of white matter in norm.mgz.
func markWhiteMatter(scan *volume.Volume, path string) error {
	const whiteLevel = 110
	points, inScannerRAS, err := readControlPoints(path)
	if err != nil {
		return err
	}
	grid := raster.Grid(scan.Grid)
	if !inScannerRAS {
		surface := mgh.Conformed[float64]()
		surface.SpacingMM = grid.SpacingMM()
		grid = surface.Grid(grid.Size)
	}
	for _, p := range points {
		var voxel [3]int
		for axis, at := range grid.WorldFromVoxel.Inverse().Apply(p) {
			if !(at >= -0.5 && at < float64(grid.Size[axis])-0.5) {
				return fmt.Errorf("the point %v lies outside the scan", p)
			}
			voxel[axis] = int(at + 0.5)
		}
		scan.Data[scan.Index(voxel[0], voxel[1], voxel[2])] = whiteLevel
	}
	return nil
}

func readControlPoints(path string) (points []geom.Vec, inScannerRAS bool, err error) {
	var text []byte
	if err := gz.ReadFile(path, func(content *gz.Reader) (err error) {
		text, err = io.ReadAll(io.LimitReader(content, 64<<20))
		return err
	}); err != nil {
		return nil, false, err
	}
	for _, line := range matrix.Lines(text, "#") {
		switch words := strings.Fields(line); words[0] {
		case "info", "numpoints":
		case "useRealRAS":
			inScannerRAS = words[len(words)-1] == "1"
		default:
			numbers, err := matrix.Numbers("a control point", line, 3)
			if err != nil {
				return nil, false, err
			}
			points = append(points, geom.Vec(numbers))
		}
	}
	return points, inScannerRAS, nil
}
