package lanczos

import (
	_ "embed"

	"atlasd/internal/cuda"
	"atlasd/network/internal/resident"
)

//go:generate go run atlasd/internal/cuda/ptxgen lanczos.cu

//go:embed lanczos.ptx
var ptx string

var (
	module         = cuda.NewModule(ptx)
	multiplySparse = module.Kernel("multiplySparse")
	finishStep     = module.Kernel("finishStep")
	takeSteps      = module.Kernel("takeSteps")
	combineVectors = module.Kernel("combineVectors")
)

// oneBlockWork is the most [Matrix.Work] for which one block takes a step sooner than two launches do.
const oneBlockWork = 100_000

// takeSteps keeps two vectors in shared memory, beside some that it has for its sums.
const ownSharedBytes = 1 << 10

func lastTwoBytes(nodes int) int { return 2 * 8 * nodes }

type gpuBasis struct {
	stream *cuda.Stream
	arena  *cuda.Arena
	nodes  int
	slots  int
	small  bool
	graph  resident.Graph
	steps  cuda.Buffer[step]
	queued [2]int // the steps that have been launched and not read

	diagonal, outer, vectors, beta, weights, sum cuda.Buffer[float64]
}

func newGPUBasis(stream *cuda.Stream, m Matrix) *gpuBasis {
	arena, nodes := stream.NewArena(), m.Graph.Nodes()
	slots := slotsFor(nodes)
	return &gpuBasis{
		stream:   stream,
		arena:    arena,
		nodes:    nodes,
		slots:    slots,
		small:    m.Work() <= oneBlockWork && lastTwoBytes(nodes)+ownSharedBytes <= stream.Info().SharedBytes,
		graph:    resident.Upload(arena, m.Graph),
		steps:    cuda.Alloc[step](arena, slots),
		diagonal: cuda.From(arena, m.Diagonal),
		outer:    cuda.From(arena, m.Outer),
		vectors:  cuda.Alloc[float64](arena, slots*nodes),
		beta:     cuda.Alloc[float64](arena, 1),
		weights:  cuda.Alloc[float64](arena, slots),
		sum:      cuda.Alloc[float64](arena, nodes),
	}
}

func (b *gpuBasis) free() { b.arena.Free() }

func (b *gpuBasis) vector(j int) cuda.Buffer[float64] {
	return b.vectors.Slice(j%b.slots*b.nodes, (j%b.slots+1)*b.nodes)
}

func (b *gpuBasis) begin(unit []float64) {
	b.vector(0).Upload(unit)
	b.beta.Zero()
}

func (b *gpuBasis) extend(lo, hi int) ([]step, error) {
	if b.queued != [2]int{lo, hi} {
		b.anticipate(lo, hi)
	}
	b.queued = [2]int{}
	return b.steps.Slice(0, hi-lo).Read()
}

func (b *gpuBasis) anticipate(lo, hi int) {
	b.queued = [2]int{lo, hi}
	if b.small {
		shape := cuda.Blocks(1, 1024)
		shape.SharedBytes = lastTwoBytes(b.nodes)
		b.stream.Launch(takeSteps, shape, b.vectors, b.steps, b.beta, b.graph, b.diagonal, b.outer, int32(lo), int32(hi), int32(b.slots))
		return
	}
	for j := lo; j < hi; j++ {
		previous, current, next := b.vector(max(j-1, 0)), b.vector(j), b.vector(j+1)
		b.stream.Launch(multiplySparse, resident.Warps(b.nodes), next, current, previous, b.beta, b.graph, b.diagonal)
		b.stream.Launch(finishStep, cuda.Blocks(1, 1024), next, b.steps.Slice(j-lo, j-lo+1), b.beta, current, b.outer, int32(b.nodes))
	}
}

func (b *gpuBasis) combine(first int, weights []float64) ([]float64, error) {
	b.weights.Upload(weights)
	b.stream.Launch(combineVectors, cuda.Threads(b.nodes, 128),
		b.sum, b.vectors, b.weights, int32(first), int32(len(weights)), int32(b.slots), int32(b.nodes))
	return b.sum.Read()
}
