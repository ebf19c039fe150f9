// Package filter smooths images, makes them coarser and rescales their values, on either device.
package filter

import (
	"math"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/volume"
)

// Blur returns the image under a Gaussian. Beyond the image lies 0.
func Blur(im *device.Image, sigmaMM float64) *device.Image { return Shrink(im, 0, sigmaMM) }

// Shrink is [Blur] onto the grid that [Coarser] gives.
func Shrink(im *device.Image, spacingMM, sigmaMM float64) *device.Image {
	coarse := Coarser(im.Grid, spacingMM)
	oldSpacing, newSpacing := im.SpacingMM(), coarse.SpacingMM()
	result := im
	// The slowest axis goes first, so that the pass along x has the least to do.
	for axis := 2; axis >= 0; axis-- {
		grid := volume.Grid{Size: result.Size, WorldFromVoxel: coarse.WorldFromVoxel}
		grid.Size[axis] = coarse.Size[axis]
		weights := gaussianTable(im.Size[axis], coarse.Size[axis], newSpacing[axis]/oldSpacing[axis], sigmaMM/oldSpacing[axis])
		next := im.Device().NewImage(grid)
		if im.Device().Kind() == device.GPU {
			weights.applyOnGPU(next, result, axis)
		} else {
			weights.applyOnCPU(next, result, axis)
		}
		if result != im {
			result.Free()
		}
		result = next
	}
	return result
}

// Coarser returns a grid with the same centre and axes whose voxels are at
// least spacingMM apart. It does not depend on the order of the voxels.
func Coarser(grid volume.Grid, spacingMM float64) volume.Grid {
	var factors, origin geom.Vec
	coarse := grid
	for axis, spacing := range grid.SpacingMM() {
		factors[axis] = max(1, spacingMM/spacing)
		// The slack keeps a spacing that was rounded in a header from adding a voxel.
		coarse.Size[axis] = max(1, int(math.Ceil(float64(grid.Size[axis])/factors[axis]-0.01)))
		origin[axis] = firstCentre(grid.Size[axis], coarse.Size[axis], factors[axis])
	}
	coarse.WorldFromVoxel = grid.WorldFromVoxel.Mul(geom.Translation(origin)).Mul(geom.Scaling(factors))
	return coarse
}

func firstCentre(inputs, outputs int, step float64) float64 {
	return (float64(inputs-1) - step*float64(outputs-1)) / 2
}

// table is a filter along one axis: output i is the sum of weights[i·taps+k]·input[first[i]+k].
type table struct {
	taps    int
	first   []int32
	weights []float32
	// sliding is set if each output lies on an input, and has these weights around it.
	sliding []float32
}

// gaussianTable makes a table whose step and sigma are in input voxels.
func gaussianTable(inputs, outputs int, step, sigma float64) table {
	// A Gaussian narrower than this cannot interpolate between voxels.
	const narrowest = 0.5
	if step > 1 {
		sigma = max(sigma, narrowest)
	}
	sigma = max(sigma, 1e-3)
	reach, decay := 3*sigma, math.Exp(-1/(sigma*sigma))
	const slack = 1e-6 // rounding may bring one more input into reach
	t := table{taps: min(inputs, int(2*reach+slack)+1)}
	t.first, t.weights = make([]int32, outputs), make([]float32, outputs*t.taps)
	for i := range outputs {
		centre := firstCentre(inputs, outputs, step) + step*float64(i)
		lo, hi := int(math.Ceil(centre-reach)), int(math.Floor(centre+reach))
		first := min(max(lo, 0), inputs-t.taps)
		weights, total := t.weights[i*t.taps:][:t.taps], 0.0
		// Each weight follows from the last, since a GPU would wait for so many exponentials.
		distance := (float64(lo) - centre) / sigma
		weight, ratio := math.Exp(-distance*distance/2), math.Exp(-(distance+0.5/sigma)/sigma)
		for at := lo; at <= hi; at++ {
			total += weight
			if k := at - first; k >= 0 && k < t.taps {
				weights[k] = float32(weight)
			}
			weight, ratio = weight*ratio, ratio*decay
		}
		for k := range weights {
			weights[k] /= float32(total)
		}
		t.first[i] = int32(first)
		if whole := lo >= 0 && hi < inputs; whole && step == 1 && inputs == outputs && i-lo == hi-i {
			t.sliding = weights[lo-first : hi-first+1]
		}
	}
	return t
}

// stride returns the distance in memory between neighbours along an axis.
func stride(size [3]int, axis int) int { return [3]int{1, size[0], size[0] * size[1]}[axis] }
