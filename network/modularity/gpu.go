package modularity

import (
	_ "embed"
	"sync"

	"gonum.org/v1/gonum/floats"

	"atlasd/internal/cuda"
	"atlasd/network/graph"
	"atlasd/network/internal/resident"
)

//go:generate go run atlasd/internal/cuda/ptxgen leiden.cu

//go:embed leiden.ptx
var ptx string

var (
	kernels       = cuda.NewModule(ptx)
	chooseModules = kernels.Kernel("chooseModules")
	joinModules   = kernels.Kernel("joinModules")
	chooseParts   = kernels.Kernel("chooseParts")
	joinParts     = kernels.Kernel("joinParts")
)

const (
	// turnsPerSweep is the number of batches in which the nodes choose.
	// Those of one batch do not see each other's moves.
	turnsPerSweep = 48
	// The host finishes the moves. It is left only a few, since each can set off many more.
	maxSweeps = 128
	fewMoves  = 10
	// tallyBytes bounds the tallies of all blocks.
	tallyBytes = 256 << 20
	// totalUnits is TOTAL in leiden.cu. Weights are whole numbers there, so that sums do not depend on their order.
	totalUnits = 1 << 60
)

// gpuSweeper sweeps the first level on a GPU. After a failure its steps change nothing.
type gpuSweeper struct {
	turn   sync.Mutex // starts run side by side, but a stream serves one at a time
	stream *cuda.Stream
	arena  *cuda.Arena
	nodes  int
	blocks int
	level  levelArgument

	strengths []float64
}

// levelArgument is Level in leiden.cu.
type levelArgument struct {
	graph              resident.Graph
	strengths, tallies cuda.Address
	unitsPerWeight     float64
}

func newGPUSweeper(stream *cuda.Stream, g *graph.Graph, strengths []float64) *gpuSweeper {
	n := g.Nodes()
	s := &gpuSweeper{stream: stream, arena: stream.NewArena(), nodes: n, blocks: min(tallyBytes/(8*n), n), strengths: strengths}
	s.level.unitsPerWeight = totalUnits / floats.Sum(strengths)
	s.level.graph = resident.Upload(s.arena, g)
	s.level.strengths = s.inUnits(s.arena, strengths).Address()
	s.level.tallies = cuda.Zeros[int64](s.arena, s.blocks*n).Address()
	return s
}

func (s *gpuSweeper) inUnits(arena *cuda.Arena, weights []float64) cuda.Buffer[int64] {
	units := make([]int64, len(weights))
	for i, weight := range weights {
		units[i] = int64(weight * s.level.unitsPerWeight)
	}
	return cuda.From(arena, units)
}

// begin waits for the stream, and returns an arena with the function that gives both back.
func (s *gpuSweeper) begin() (arena *cuda.Arena, end func()) {
	s.turn.Lock()
	arena = s.stream.NewArena()
	return arena, func() {
		arena.Free()
		s.turn.Unlock()
	}
}

// choosers gives a block to each of some nodes, as far as the tallies go.
func (s *gpuSweeper) choosers(nodes int) cuda.Shape { return cuda.Blocks(min(nodes, s.blocks), 128) }

// sweep lets the nodes choose and join, batch by batch.
func (s *gpuSweeper) sweep(choose, join cuda.Kernel, choices, order cuda.Buffer[int32], state any) {
	for turn := range turnsPerSweep {
		lo, hi := turn*s.nodes/turnsPerSweep, (turn+1)*s.nodes/turnsPerSweep
		s.stream.Launch(choose, s.choosers(hi-lo), choices, order, int32(lo), int32(hi), s.level, state)
		s.stream.Launch(join, cuda.Threads(hi-lo, 128), choices, order, int32(lo), int32(hi), s.level, state)
	}
}

// modulesArgument is Modules in leiden.cu.
type modulesArgument struct{ module, ofModule, moves cuda.Address }

func (s *gpuSweeper) gather(r leiden, module []int32) {
	arena, end := s.begin()
	defer end()
	labels, moves := cuda.From(arena, module), cuda.Alloc[int32](arena, 1)
	state := modulesArgument{labels.Address(), s.inUnits(arena, s.strengths).Address(), moves.Address()}
	choices, order := cuda.Alloc[int32](arena, s.nodes), cuda.Alloc[int32](arena, s.nodes)
	for range maxSweeps {
		moves.Zero()
		order.Upload(shuffled(r.random, identity(s.nodes)))
		s.sweep(chooseModules, joinModules, choices, order, state)
		if count, err := moves.Read(); err != nil || count[0] < fewMoves {
			break
		}
	}
	copyUnlessFailed(module, labels)
}

func (s *gpuSweeper) restless(m *mover) []bool {
	arena, end := s.begin()
	defer end()
	state := modulesArgument{module: cuda.From(arena, m.module).Address(), ofModule: s.inUnits(arena, m.ofModule).Address()}
	choices := cuda.Alloc[int32](arena, s.nodes)
	s.stream.Launch(chooseModules, s.choosers(s.nodes), choices, cuda.From(arena, identity(s.nodes)), int32(0), int32(s.nodes), s.level, state)
	restless := make([]bool, s.nodes)
	if chosen, err := choices.Read(); err == nil {
		for v, choice := range chosen {
			restless[v] = choice != m.module[v]
		}
	}
	return restless
}

// partsArgument is Parts in leiden.cu.
type partsArgument struct{ module, place, part, grown, ofModule, ofPart, outward, link cuda.Address }

func (s *gpuSweeper) grow(r *refinement) {
	place := make([]int32, s.nodes)
	for i, v := range r.order {
		place[v] = int32(i)
	}
	arena, end := s.begin()
	defer end()
	part := cuda.From(arena, r.part)
	s.sweep(chooseParts, joinParts, cuda.Alloc[int32](arena, s.nodes), cuda.From(arena, r.order), partsArgument{
		module:   cuda.From(arena, r.module).Address(),
		place:    cuda.From(arena, place).Address(),
		part:     part.Address(),
		grown:    cuda.Zeros[bool](arena, s.nodes).Address(),
		ofModule: s.inUnits(arena, r.ofModule).Address(),
		ofPart:   s.inUnits(arena, r.ofPart).Address(),
		outward:  s.inUnits(arena, r.outward).Address(),
		link:     cuda.Alloc[int64](arena, s.nodes).Address(),
	})
	copyUnlessFailed(r.part, part)
}

// copyUnlessFailed leaves a failure with the stream, which reports it at the end.
func copyUnlessFailed(dst []int32, src cuda.Buffer[int32]) {
	if values, err := src.Read(); err == nil {
		copy(dst, values)
	}
}
