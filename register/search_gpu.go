package register

import (
	_ "embed"
	"math"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/cuda"
)

//go:generate go run atlasd/internal/cuda/ptxgen search.cu

//go:embed search.ptx
var searchPTX string

var searchKernels = cuda.NewModule(searchPTX)

// gpuSearch uploads each part of the model when it is first used, and keeps it.
type gpuSearch struct {
	stream  *cuda.Stream
	arena   *cuda.Arena
	clouds  map[*cloud]cuda.Buffer[float32]
	corners cuda.Buffer[int32]
	patches cuda.Buffer[float32]
}

func newGPUSearch(stream *cuda.Stream) *gpuSearch {
	return &gpuSearch{stream: stream, arena: stream.NewArena(), clouds: map[*cloud]cuda.Buffer[float32]{}}
}

func (g *gpuSearch) close() { g.arena.Free() }

func (g *gpuSearch) scale(image, gain *device.Image, offset float32) {
	g.stream.Launch(searchKernels.Kernel("scaleImage"), cuda.Threads(image.Len(), 256), image.Buffer(), gain.Buffer(), int32(image.Len()), offset)
}

// trial is the struct Trial of search.cu.
type trial struct {
	points, scan, starts, winners cuda.Address
	count                         int32
	size                          cuda.Size
	cube                          cube
}

func (g *gpuSearch) best(points *cloud, scan *device.Image, voxelFromModel []geom.Affine, c cube) ([]winner, error) {
	if _, ok := g.clouds[points]; !ok {
		g.clouds[points] = cuda.From(g.arena, points.data)
	}
	starts := make([]cuda.Matrix, len(voxelFromModel))
	for i, m := range voxelFromModel {
		starts[i] = cuda.MatrixOf(m)
	}
	scratch := g.stream.NewArena()
	defer scratch.Free()
	keys := cuda.Zeros[uint64](scratch, len(starts))

	kernel := "scoreCorrelation"
	if points.anyContrast {
		kernel = "scoreInformation"
	}
	const pointsPerThread, warp = 8, 32
	threads := min(max(points.count/pointsPerThread/warp, 1)*warp, 512)
	g.stream.Launch(searchKernels.Kernel(kernel), cuda.Shape{Grid: [3]int{c.len(), len(starts)}, Block: [3]int{threads}}, trial{
		g.clouds[points].Address(), scan.Buffer().Address(), cuda.From(scratch, starts).Address(), keys.Address(),
		int32(points.count), cuda.SizeOf(scan.Size), c,
	})
	found, err := keys.Read()
	if err != nil {
		return nil, err
	}
	winners := make([]winner, len(found))
	for i, key := range found {
		winners[i] = winnerOf(key)
	}
	return winners, nil
}

// winnerOf undoes Trial::report.
func winnerOf(key uint64) winner {
	bits := uint32(key >> 32)
	if bits>>31 == 0 {
		bits ^= 0x7fffffff
	}
	return winner{int(^uint32(key)), math.Float32frombits(bits)}
}

func (g *gpuSearch) match(p *patches, scan *device.Image, anyContrast bool) ([]patchMatch, error) {
	if g.corners.Len() == 0 {
		g.corners, g.patches = cuda.From(g.arena, p.corners), cuda.From(g.arena, p.values)
	}
	scratch := g.stream.NewArena()
	defer scratch.Free()
	matches := cuda.Alloc[patchMatch](scratch, len(p.corners))
	var either int32
	if anyContrast {
		either = 1
	}
	g.stream.Launch(searchKernels.Kernel("matchPatches"), cuda.Blocks(matches.Len(), 64),
		matches, g.corners, g.patches, scan.Buffer(), cuda.SizeOf(scan.Size), either)
	return matches.Read()
}
