package register

import (
	_ "embed"
	"slices"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/cuda"
)

//go:generate go run atlasd/internal/cuda/ptxgen motion.cu

//go:embed motion.ptx
var motionPTX string

var sumMotionKernel = cuda.NewModule(motionPTX).Kernel("sumMotion")

// motionAxis is Axis of motion.cu.
type motionAxis struct {
	row    [4]float32
	margin float32
	size   int32
}

type gpuMotionSums struct {
	stream  *cuda.Stream
	arena   *cuda.Arena
	count   int
	points  cuda.Buffer[float32]
	batches cuda.Buffer[[motionTerms][motionTerms]float32]
}

func newGPUMotionSums(stream *cuda.Stream, points *motionPoints) *gpuMotionSums {
	s := &gpuMotionSums{stream: stream, arena: stream.NewArena(), count: points.len()}
	s.points = cuda.From(s.arena, slices.Concat(slices.Concat(points.placeMM[:], points.terms[:])...))
	s.batches = cuda.Zeros[[motionTerms][motionTerms]float32](s.arena, (s.count+motionBatch-1)/motionBatch)
	return s
}

func (s *gpuMotionSums) sum(frame *device.Image, voxelFromPoint geom.Affine, marginVoxels [3]float32) (products motionProducts, err error) {
	var axes [3]motionAxis
	for axis := range axes {
		axes[axis] = motionAxis{margin: marginVoxels[axis], size: int32(frame.Size[axis])}
		for j, value := range voxelFromPoint[axis] {
			axes[axis].row[j] = float32(value)
		}
	}
	s.stream.Launch(sumMotionKernel, cuda.Threads(s.count, motionBatch), s.batches, s.points, int32(s.count), frame.Buffer(), axes)
	batches, err := s.batches.Read()
	for b := range batches {
		for i := range motionTerms {
			for j := i; j < motionTerms; j++ {
				products[i][j] += float64(batches[b][i][j])
			}
		}
	}
	return products, err
}

func (s *gpuMotionSums) free() { s.arena.Free() }
