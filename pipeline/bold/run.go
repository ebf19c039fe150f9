package bold

import (
	"cmp"
	"context"
	"math"
	"slices"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/pipeline/align"
	"atlasd/register"
	"atlasd/volume"
)

// Run is a raw run whose motion and place in the atlas are known.
type Run struct {
	*volume.Volume
	Fit       *align.Alignment
	Movements []register.Movement
	// Tissue gives the subject's own tissue at a point of the atlas. It is nil if there is only the atlas's.
	Tissue TissueFunc

	timing *sliceTiming // nil if the slices' times are not known
}

// NewRun measures a run's motion against the frame that was aligned.
func NewRun(ctx context.Context, dev *device.Device, frames *volume.Volume, fit *align.Alignment) (*Run, error) {
	movements, err := Realign(ctx, dev, frames, fit.Scan)
	return &Run{Volume: frames, Fit: fit, Movements: movements, timing: newSliceTiming(frames)}, err
}

// Placed is a run on a grid in the atlas.
type Placed struct {
	*Space
	Coverage Coverage
	Source   Source
	// Confounds holds the motion and the spoilt frames.
	Confounds Confounds
}

// On places the run on a grid. Its first frames up to drop play no part in any other.
func (r *Run) On(grid volume.Grid, drop int) Placed {
	space, spoilt := NewSpace(r.Fit, grid), Spoilt(r.Volume, r.Movements, drop)
	p := Placed{space, space.Coverage(), Source{frames: r.Frames()}, MotionConfounds(r.Movements, spoilt, drop)}
	p.Coverage.Tissue = r.Tissue
	p.Source.sampler = func() sampler {
		if r.timing == nil {
			return func(dst []float32, t int, voxels []int32) { space.Sample(dst, r.Frame(t), r.Movements[t], voxels) }
		}
		shifted := volume.New(r.Grid)
		return func(dst []float32, t int, voxels []int32) {
			r.timing.shift(shifted.Data, r.Volume, t, func(t int) bool { return t >= drop && !spoilt[t] })
			space.Sample(dst, shifted, r.Movements[t], voxels)
		}
	}
	return p
}

// OwnGrid returns the box of the atlas's brain with a margin, at the run's voxel size.
// Its voxels lie at multiples of that size, so that runs of one protocol share it.
func (r *Run) OwnGrid() volume.Grid {
	const marginMM = 6
	mask := r.Fit.Atlas.Mask
	lo, hi := geom.Vec{math.Inf(1), math.Inf(1), math.Inf(1)}, geom.Vec{math.Inf(-1), math.Inf(-1), math.Inf(-1)}
	inside := mask.Data[0] > 0
	for voxel, value := range mask.Frame(0).Data {
		if value > 0 != inside {
			inside = !inside
			for axis, mm := range mask.WorldAt(voxel) {
				lo[axis], hi[axis] = min(lo[axis], mm), max(hi[axis], mm)
			}
		}
	}
	if lo[0] > hi[0] { // the mask fills its grid
		return Grid(r.Fit.Atlas, math.Cbrt(r.VoxelMM3()))
	}
	var grid volume.Grid
	var spacing, first geom.Vec
	for axis := range 3 {
		// The run's own axis that lies nearest to this one of the scanner.
		along := func(own int) float64 { return math.Abs(r.WorldFromVoxel[axis][own]) / r.SpacingMM()[own] }
		own := slices.MaxFunc([]int{0, 1, 2}, func(a, b int) int { return cmp.Compare(along(a), along(b)) })
		spacing[axis] = math.Round(1000*r.SpacingMM()[own]) / 1000
		first[axis] = math.Floor((lo[axis] - marginMM) / spacing[axis])
		grid.Size[axis] = int(math.Ceil((hi[axis]+marginMM)/spacing[axis])-first[axis]) + 1
	}
	grid.WorldFromVoxel = geom.Scaling(spacing).Mul(geom.Translation(first))
	return grid.AsStored()
}
