package bold

import (
	"math"
	"slices"

	"atlasd/atlas"
	"atlasd/geom"
	"atlasd/internal/parallel"
	"atlasd/internal/pipeline"
	"atlasd/internal/sample"
	"atlasd/internal/simd"
	"atlasd/register"
	"atlasd/volume"
)

// Grid returns a grid of cubes that fills an atlas's box.
func Grid(a *atlas.Atlas, spacingMM float64) volume.Grid {
	var grid volume.Grid
	var scale, corner geom.Vec
	for axis, mm := range a.Grid().SpacingMM() {
		scale[axis] = spacingMM / mm
		last := float64(a.Grid().Size[axis] - 1)
		grid.Size[axis] = int(last/scale[axis]+1e-6) + 1
		corner[axis] = math.Round((last - float64(grid.Size[axis]-1)*scale[axis]) / 2)
	}
	grid.WorldFromVoxel = a.Grid().WorldFromVoxel.Mul(geom.Translation(corner)).Mul(geom.Scaling(scale))
	return grid
}

// Space knows where the voxels of a grid lie in a run's first frame, its
// reference. Several goroutines may use it at once.
type Space struct {
	volume.Grid
	referenceMM []geom.Vec
	fit         *pipeline.Alignment // nil for a [RigidSpace]
}

// NewSpace places a grid in the atlas's space, given the fit of the run's first frame.
func NewSpace(fit *pipeline.Alignment, grid volume.Grid) *Space {
	return &Space{grid, placeVoxels(grid, fit.ScanPoints()), fit}
}

// RigidSpace places a grid in any space. It has no nodes.
func RigidSpace(grid volume.Grid, referenceFromGrid geom.Affine) *Space {
	return &Space{Grid: grid, referenceMM: placeVoxels(grid, referenceFromGrid.Apply)}
}

func placeVoxels(grid volume.Grid, place func(geom.Vec) geom.Vec) []geom.Vec {
	points := make([]geom.Vec, grid.Len())
	parallel.Ranges(len(points), func(lo, hi int) {
		for voxel := lo; voxel < hi; voxel++ {
			points[voxel] = place(grid.WorldAt(voxel))
		}
	})
	return points
}

// Sample gives a frame's values at some of the grid's voxels. One that has
// moved out of the frame takes the value at the frame's edge: a drop to zero
// would correlate with every other such voxel.
func (s *Space) Sample(dst []float32, frame *volume.Volume, m register.Movement, voxels []int32) {
	const batch = 512
	source := simd.Voxels{Data: frame.Frame(0).Data, Size: frame.Size}
	voxelFromReference := frame.VoxelFromWorld().Mul(m.FrameFromReference)
	var at [3][batch]float32
	for part := range slices.Chunk(voxels, batch) {
		for axis := range at {
			row, last := &voxelFromReference[axis], float32(frame.Size[axis]-1)
			for i, voxel := range part {
				p := &s.referenceMM[voxel]
				at[axis][i] = min(max(float32(row[0]*p[0]+row[1]*p[1]+row[2]*p[2]+row[3]), 0), last)
			}
		}
		n := len(part)
		source.Sample(dst[:n], at[0][:n], at[1][:n], at[2][:n])
		dst = dst[n:]
	}
}

// Resample returns a whole run on the grid, with 0 where its first frame does not reach.
func (s *Space) Resample(run *volume.Volume, movements []register.Movement) *volume.Volume {
	covers := sample.Covers(run.Grid)
	voxels := voxelsWhere(s.Grid, func(voxel int32) bool { return covers(s.referenceMM[voxel]) })
	out := &volume.Volume{Grid: s.Grid, Data: make([]float32, s.Len()*run.Frames()), FrameSeconds: run.FrameSeconds}
	parallel.Ranges(run.Frames(), func(lo, hi int) {
		values := make([]float32, len(voxels))
		for t := lo; t < hi; t++ {
			s.Sample(values, run.Frame(t), movements[t], voxels)
			frame := out.Frame(t).Data
			for i, voxel := range voxels {
				frame[voxel] = values[i]
			}
		}
	})
	return out
}

// RegionNodes makes a node of each of the atlas's regions in which the run has signal.
func (s *Space) RegionNodes() Nodes { return s.Coverage().RegionNodes() }

// Coverage tells in which voxels the run's first frame has signal.
func (s *Space) Coverage() Coverage {
	reference, signal := sample.Linear(s.fit.Scan), volume.New(s.Grid)
	for voxel, p := range s.referenceMM {
		signal.Data[voxel] = reference(p)
	}
	return SignalCoverage(s.fit.Atlas, signal)
}
