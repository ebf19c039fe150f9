package decode

import (
	"context"
	_ "embed"

	"atlasd/internal/cuda"
)

//go:generate go run atlasd/internal/cuda/ptxgen decode.cu

//go:embed decode.ptx
var ptx string

var (
	module          = cuda.NewModule(ptx)
	meansKernel     = module.Kernel("means")
	productShares   = module.Kernel("productShares")
	sumShares       = module.Kernel("sumShares")
	meshesUpTo4     = module.Kernel("meshesUpTo4")
	meshesUpTo10    = module.Kernel("meshesUpTo10")
	meshesOfAnySize = module.Kernel("meshesOfAnySize")
)

const blockThreads = 128

// gpuMeshes is Meshes in mesh.cuh.
type gpuMeshes struct {
	weights, signals, windows, neighbours cuda.Address
	count                                 int64
	lambda                                float64
	voxels, neighboursEach                int32
}

type gpu struct{ stream *cuda.Stream }

func (g gpu) newMatrix(rows, columns int) matrix {
	arena := g.stream.NewArena()
	return matrix{rows: rows, columns: columns, buffer: cuda.Alloc[float32](arena, rows*columns), arena: arena}
}

func (g gpu) upload(values []float32, columns int) matrix {
	m := g.newMatrix(len(values)/columns, columns)
	m.buffer.Upload(values)
	return m
}

func (gpu) download(m matrix) ([]float32, error) { return m.buffer.Read() }

func (g gpu) means(signals matrix, windows []window) matrix {
	means := g.newMatrix(len(windows), signals.columns)
	count := means.buffer.Len()
	g.stream.Launch(meansKernel, cuda.Threads(count, blockThreads),
		means.buffer, signals.buffer, cuda.From(means.arena, windows), int32(signals.columns), int64(count))
	return means
}

func (g gpu) meshes(signals matrix, windows []window, neighbours []int32, lambda float64) matrix {
	weights := g.newMatrix(len(windows), len(neighbours))
	arena := g.stream.NewArena()
	defer arena.Free()
	count := len(windows) * signals.columns
	meshes := gpuMeshes{
		weights: weights.buffer.Address(), signals: signals.buffer.Address(),
		windows: cuda.From(arena, windows).Address(), neighbours: cuda.From(arena, neighbours).Address(),
		count: int64(count), lambda: lambda,
		voxels: int32(signals.columns), neighboursEach: int32(len(neighbours) / signals.columns),
	}
	var unknowns int32
	for _, w := range windows {
		unknowns = max(unknowns, min(w.volumes, meshes.neighboursEach))
	}
	switch {
	case unknowns <= 4:
		g.stream.Launch(meshesUpTo4, cuda.Threads(count, blockThreads), meshes)
	case unknowns <= 10:
		g.stream.Launch(meshesUpTo10, cuda.Threads(count, blockThreads), meshes)
	default:
		const storesValues = 1 << 24
		store := int(unknowns * (unknowns + 5) / 2)
		shape := cuda.Threads(min(count, storesValues/store), blockThreads)
		g.stream.Launch(meshesOfAnySize, shape, meshes, cuda.Alloc[float64](arena, shape.Grid[0]*blockThreads*store), unknowns)
	}
	return weights
}

func (g gpu) products(ctx context.Context, a, b matrix) ([]float32, error) {
	const tile, stretch, threads = 64, 256, 256 // as in decode.cu
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	products := g.newMatrix(a.rows, b.rows)
	defer products.free()

	// Few samples make few tiles, so the columns are shared out to fill the GPU.
	const wantedBlocks = 512
	across, down := (b.rows+tile-1)/tile, (a.rows+tile-1)/tile
	each, count := max(min(wantedBlocks/(across*down), a.columns/stretch), 1), products.buffer.Len()
	shares := cuda.Alloc[float64](products.arena, each*count)
	shape := cuda.Shape{Grid: [3]int{across, down, each}, Block: [3]int{threads}}
	g.stream.Launch(productShares, shape, shares, a.buffer, b.buffer, int32(a.rows), int32(b.rows), int32(a.columns))
	g.stream.Launch(sumShares, cuda.Threads(count, blockThreads), products.buffer, shares, int32(count), int32(each))
	return products.buffer.Read()
}
