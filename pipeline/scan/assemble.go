package scan

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"atlasd/geom"
	"atlasd/internal/format"
	"atlasd/internal/format/dicom"
	"atlasd/internal/format/raster"
	"atlasd/internal/hostmemory"
	"atlasd/internal/parallel"
	"atlasd/volume"
)

// maxValues is the size of the largest run that is put together, as for NIfTI.
const maxValues = 1 << 31

func (im *Image) assemble(volumes []wholeVolume) (*volume.Volume, error) {
	first := volumes[0].layer
	order := im.voxelOrder(first.grid())
	grid := order.apply(first.grid()).AsStored()
	if err := checkSize(grid, len(volumes)); err != nil {
		return nil, err
	}
	v := &volume.Volume{Grid: grid, Data: im.stack.takeRoom(grid.Len() * len(volumes))}
	var decoded decodedFiles
	moved := 0
	for t, at := range volumes {
		planes, err := decoded.planes(at.layer)
		if err != nil {
			return nil, err
		}
		order.gather(v.Frame(t), planes, first[0].frame.Columns)
		if !at.grid().Matches(first.grid()) {
			moved++
		}
	}
	if len(volumes) > 1 {
		v.FrameSeconds = im.RepetitionSeconds
		if !im.stack.header.ThreeD {
			// The times of a first volume are often those of its calibration.
			v.Slices = volumes[len(volumes)-1].sliceTimes(v.FrameSeconds)
		}
	}
	if moved > 0 {
		v.Warnings = append(v.Warnings, fmt.Sprintf("%d volumes were taken at another position than the first, whose position is used for all", moved))
	}
	if stored := raster.Grid(grid); stored.ShearDegrees() > 0.1 {
		v.Warnings = append(v.Warnings, fmt.Sprintf("the slices are sheared by %.2g degrees; they are used as they lie", stored.ShearDegrees()))
	}
	return v, nil
}

// sliceTimes returns none unless the slices' clock is fine enough, and they all fall within one repetition.
func (l layer) sliceTimes(repetitionSeconds float64) volume.SliceTimes {
	seconds := make([]float64, len(l))
	for i, s := range l {
		seconds[i] = s.seconds
	}
	first, fine := slices.Min(seconds), false
	for i := range seconds {
		seconds[i] = math.Round(1e5*(seconds[i]-first)) / 1e5
		fine = fine || seconds[i] != math.Trunc(seconds[i])
	}
	if !fine || slices.Max(seconds) >= repetitionSeconds {
		return volume.SliceTimes{}
	}
	return volume.SliceTimes{Axis: 2, Seconds: seconds}
}

func checkSize(grid volume.Grid, frames int) error {
	if err := raster.Grid(grid).Check(); err != nil {
		return err
	}
	if grid.Len()*frames > maxValues {
		return format.Errorf(format.ErrTooLarge, "a run of %d volumes of %d voxels", frames, grid.Len())
	}
	return hostmemory.Check(fmt.Sprintf("reading %d voxels", grid.Len()*frames), 4*grid.Len()*frames)
}

// grid places the slices as they are stored: columns, rows, then slices.
func (l layer) grid() volume.Grid {
	f := &l[0].frame
	return volume.Grid{
		Size:           [3]int{f.Columns, f.Rows, len(l)},
		WorldFromVoxel: geom.FromColumns(f.AlongRow, f.DownColumn, l.step(), l[0].origin),
	}
}

// voxelOrder says which stored axis each axis of a volume follows, and whether backwards.
type voxelOrder struct {
	from     [3]int
	reversed [3]bool
}

// voxelOrder is that of dcm2niix, so that a series and its usual conversion give
// the same results: nearest to RAS for 3D anatomy, and otherwise rows from the bottom.
func (im *Image) voxelOrder(stored volume.Grid) voxelOrder {
	best := voxelOrder{from: [3]int{0, 1, 2}, reversed: [3]bool{false, true, false}}
	if !im.stack.header.ThreeD || im.stack.header.EchoPlanar {
		return best
	}
	bestFit := 0.0
	for _, from := range [][3]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		order, fit := voxelOrder{from: from}, 0.0
		for axis := range 3 {
			along := stored.WorldFromVoxel.Column(from[axis]).Unit()[axis]
			order.reversed[axis], fit = along < 0, fit+math.Abs(along)
		}
		if fit > bestFit {
			best, bestFit = order, fit
		}
	}
	return best
}

func (o voxelOrder) apply(stored volume.Grid) (grid volume.Grid) {
	var axes [3]geom.Vec
	origin := stored.World(0, 0, 0)
	for axis, from := range o.from {
		grid.Size[axis], axes[axis] = stored.Size[from], stored.WorldFromVoxel.Column(from)
		if o.reversed[axis] {
			origin = origin.Add(axes[axis].Scale(float64(grid.Size[axis] - 1)))
			axes[axis] = axes[axis].Scale(-1)
		}
	}
	grid.WorldFromVoxel = geom.FromColumns(axes[0], axes[1], axes[2], origin)
	return grid
}

// gather fills a volume from its slices. It writes in order, which is faster than reading in order.
func (o voxelOrder) gather(v *volume.Volume, planes [][]float32, columns int) {
	var firstPlane, firstPixel int
	var planeStep, pixelStep [3]int
	for axis, from := range o.from {
		planeStep[axis], pixelStep[axis] = [3]int{0, 0, 1}[from], [3]int{1, columns, 0}[from]
		if o.reversed[axis] {
			firstPlane += planeStep[axis] * (v.Size[axis] - 1)
			firstPixel += pixelStep[axis] * (v.Size[axis] - 1)
			planeStep[axis], pixelStep[axis] = -planeStep[axis], -pixelStep[axis]
		}
	}
	// Where x runs across the slices, only a few of them at a time fit in the cache, as they are aligned alike.
	width := v.Size[0]
	if planeStep[0] != 0 {
		width = 8
	}
	parallel.For(v.Size[2], func(_, z int) {
		for left := 0; left < v.Size[0]; left += width {
			for y := range v.Size[1] {
				plane := firstPlane + left*planeStep[0] + y*planeStep[1] + z*planeStep[2]
				pixel := firstPixel + y*pixelStep[1] + z*pixelStep[2]
				gatherRow(v.Data[v.Index(left, y, z):][:min(width, v.Size[0]-left)], planes, plane, pixel, planeStep[0], pixelStep[0])
			}
		}
	})
}

func gatherRow(row []float32, planes [][]float32, plane, pixel, planeStep, pixelStep int) {
	for x := range row {
		row[x] = planes[plane][pixel]
		plane, pixel = plane+planeStep, pixel+pixelStep
	}
}

// decodedFiles keeps the files of one volume for the next, since one file can hold a whole run.
type decodedFiles map[*part][][]float32

// planes returns a volume's slices, reading those that were not decoded as they came.
func (d *decodedFiles) planes(l layer) ([][]float32, error) {
	kept := decodedFiles{}
	var unread []*part
	for _, s := range l {
		if _, listed := kept[s.part]; s.pixels == nil && !listed {
			if kept[s.part] = (*d)[s.part]; kept[s.part] == nil {
				unread = append(unread, s.part)
			}
		}
	}
	frames, errs := make([][][]float32, len(unread)), make([]error, len(unread))
	parallel.For(len(unread), func(_, i int) { frames[i], errs[i] = unread[i].decode() })
	for i, p := range unread {
		if errs[i] != nil {
			return nil, errs[i]
		}
		kept[p] = frames[i]
	}
	*d = kept
	planes := make([][]float32, len(l))
	for i, s := range l {
		if planes[i] = s.pixels; s.pixels == nil {
			planes[i] = kept[s.part][s.index]
		}
	}
	return planes, nil
}

var errChanged = errors.New("a file of the series changed while it was being read")

func (p *part) decode() ([][]float32, error) {
	m, err := readMember(p.path)
	if err != nil {
		return nil, err
	}
	if m.Checksum != p.checksum || len(m.Frames) != p.frames || m.Frames[0].Rows != p.frame.Rows || m.Frames[0].Columns != p.frame.Columns {
		return nil, errChanged
	}
	return m.Pixels()
}

// readMember reads a DICOM file's header. Its errors do not name the file.
func readMember(path string) (Member, error) {
	file, info, err := openRegular(path)
	if err != nil {
		return Member{}, err
	}
	defer file.Close()
	parsed, err := dicom.Read(file, info.Size())
	err = format.WithoutPath(err)
	return Member{Path: path, Modified: info.ModTime(), File: parsed, Damage: err}, err
}
