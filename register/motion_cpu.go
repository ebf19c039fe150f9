package register

import (
	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/simd"
)

// motionBatch points are summed in single precision, and the batches in double.
const motionBatch = 256

// cpuMotionSums uses one core: a sum takes well under a millisecond, and runs are spread by frame.
type cpuMotionSums struct{ *motionPoints }

func (s cpuMotionSums) sum(frame *device.Image, voxelFromPoint geom.Affine, marginVoxels [3]float32) (products motionProducts, err error) {
	voxels := simd.Voxels{Data: frame.Host(), Size: frame.Size}
	var at [3][motionBatch]float32
	var terms [motionTerms][motionBatch]float32
	for first := 0; first < s.len(); first += motionBatch {
		n := min(motionBatch, s.len()-first)
		weights := terms[offsetTerm][:n]
		for i := range weights {
			weights[i] = 1
		}
		for axis := range at {
			s.place(at[axis][:n], weights, first, voxelFromPoint[axis], float32(frame.Size[axis]-1), marginVoxels[axis])
		}
		voxels.Sample(terms[frameTerm][:n], at[0][:n], at[1][:n], at[2][:n])
		for term, values := range s.terms {
			copy(terms[term][:n], values[first:])
		}
		for i, weight := range weights {
			if weight < 1 {
				for term := range s.terms {
					terms[term][i] *= weight
				}
				terms[frameTerm][i] *= weight
			}
		}
		for i := range motionTerms {
			for j := i; j < motionTerms; j++ {
				products[i][j] += float64(simd.Dot(terms[i][:n], terms[j][:n]))
			}
		}
	}
	return products, nil
}

// place gives one voxel coordinate of the points from first on, and fades those in the margin.
func (s cpuMotionSums) place(dst, weights []float32, first int, row [4]float64, last, margin float32) {
	x, y, z := s.placeMM[0][first:], s.placeMM[1][first:], s.placeMM[2][first:]
	a, b, c, d := float32(row[0]), float32(row[1]), float32(row[2]), float32(row[3])
	for i := range dst {
		at := a*x[i] + b*y[i] + c*z[i] + d
		if at < margin || at > last-margin {
			weights[i] *= max(min(at, last-at)-margin+1, 0)
			at = min(max(at, 0), last)
		}
		dst[i] = at
	}
}

func (cpuMotionSums) free() {}
