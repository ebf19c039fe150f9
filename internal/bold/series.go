package bold

import (
	"math"

	"atlasd/device"
	"atlasd/internal/filter"
	"atlasd/internal/parallel"
	"atlasd/network"
	"atlasd/register"
	"atlasd/volume"
)

// Source gives the values of a run's frames at voxels of a grid in atlas space.
type Source struct {
	frames int
	sample func(dst []float32, t int, voxels []int32)
}

// Source undoes each frame's motion and takes it to the grid in one step.
func (s *Space) Source(run *volume.Volume, movements []register.Movement) Source {
	return Source{run.Frames(), func(dst []float32, t int, voxels []int32) { s.Sample(dst, run.Frame(t), movements[t], voxels) }}
}

// AlignedSource reads a run on its own grid.
func AlignedSource(run *volume.Volume) Source {
	return Source{run.Frames(), func(dst []float32, t int, voxels []int32) {
		frame := run.Frame(t).Data
		for i, voxel := range voxels {
			dst[i] = frame[voxel]
		}
	}}
}

// Series returns the nodes' signals. Smoothing, given as a full width at half
// maximum, mixes only the nodes' own voxels, so no other tissue comes in.
func (s Source) Series(nodes Nodes, smoothMM float64) network.Series {
	series := network.NewSeries(nodes.Len(), s.frames)
	parallel.Ranges(s.frames, func(lo, hi int) {
		samples, means := make([]float32, len(nodes.Voxels)), make([]float64, nodes.Len())
		smooth := smoother(nodes, smoothMM)
		for t := lo; t < hi; t++ {
			s.sample(samples, t, nodes.Voxels)
			smooth(samples)
			nodes.Average(means, samples)
			for node, mean := range means {
				series.Values[node*s.frames+t] = mean
			}
		}
	})
	return series
}

// smoother does not make up for the weight that falls outside the nodes: that
// scales a voxel's whole series, and no correlation changes.
func smoother(nodes Nodes, fwhmMM float64) func(samples []float32) {
	if fwhmMM == 0 {
		return func([]float32) {}
	}
	image := device.Host().Upload(volume.New(nodes.Grid))
	return func(samples []float32) {
		for i, voxel := range nodes.Voxels {
			image.Host()[voxel] = samples[i]
		}
		blurred := filter.Blur(image, fwhmMM/math.Sqrt(8*math.Ln2)).Host()
		for i, voxel := range nodes.Voxels {
			samples[i] = blurred[voxel]
		}
	}
}
