package decode

import (
	"math"
	"slices"
)

// trend is each voxel's straight line through the volumes seen so far, and its
// spread around that line. The sums are centred as they grow (Welford), since
// a voxel's changes are small beside its mean.
type trend struct {
	volumes               float64
	meanTime, timeSquares float64
	voxels                []voxelTrend
	// damping is a ridge penalty on the slopes. It fades where a line fits well.
	damping float64
}

type voxelTrend struct{ mean, squares, withTime float64 }

func newTrend(voxels int) *trend { return &trend{voxels: make([]voxelTrend, voxels)} }

func (t *trend) add(time int, values []float32) {
	t.volumes++
	step := float64(time) - t.meanTime
	t.meanTime += step / t.volumes
	offset := float64(time) - t.meanTime
	t.timeSquares += step * offset
	for i, value := range values {
		v := &t.voxels[i]
		change := float64(value) - v.mean
		v.mean += change / t.volumes
		v.squares += change * (float64(value) - v.mean)
		v.withTime += change * offset
	}
}

// standardise sets dst to a volume's distances from the lines, in standard
// deviations. A voxel that does not stray from its line gives 0.
func (t *trend) standardise(dst []float32, time int, values []float32) {
	const rounding = 1e-12
	offset := float64(time) - t.meanTime
	for i, v := range t.voxels {
		unexplained := 1 - v.withTime*v.withTime/(t.timeSquares*v.squares) // NaN for a constant voxel
		slope := v.withTime / (t.timeSquares + t.damping*unexplained*unexplained)
		if squares := v.squares - slope*(2*v.withTime-slope*t.timeSquares); squares > rounding*v.squares {
			dst[i] = float32((float64(values[i]) - v.mean - slope*offset) / math.Sqrt(squares/t.volumes))
		} else {
			dst[i] = 0
		}
	}
}

// appendCleaned appends a whole run, standardised by its own trend.
func appendCleaned(dst, run []float32, voxels int) []float32 {
	trend, start := newTrend(voxels), len(dst)
	dst = append(dst, run...)
	volumes := slices.Collect(slices.Chunk(dst[start:], voxels))
	for time, values := range volumes {
		trend.add(time, values)
	}
	for time, values := range volumes {
		trend.standardise(values, time, values)
	}
	return dst
}
