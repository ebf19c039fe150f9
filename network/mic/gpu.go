package mic

import (
	"context"
	_ "embed"
	"fmt"
	"slices"

	"atlasd/device"
	"atlasd/internal/cuda"
	"atlasd/network/internal/memory"
)

//go:generate go run atlasd/internal/cuda/ptxgen mic.cu

//go:embed mic.ptx
var ptx string

var (
	module         = cuda.NewModule(ptx)
	tabulate       = module.Kernel("tabulate")
	passesInShared = module.Kernel("passesInShared")
	passesInGlobal = module.Kernel("passesInGlobal")
	summarise      = module.Kernel("summarise")
)

// These follow the kernels' sources.
const (
	warp              = 32
	maxThreads        = 512
	gpuBandLevels     = 12
	staticSharedBytes = 1024
)

// gpuProblem is Problem in mic.cu.
type gpuProblem struct {
	pass, mLogM, mostInformation           cuda.Address
	groups, group, below, rows, cuts       cuda.Address
	samples, passes, cutsEach, resultsEach int32
	tableCells                             int32
}

// gpuBatch is Batch in mic.cu.
type gpuBatch struct {
	pairs, tables, results   cuda.Address
	firstPass, passes, tasks int32
}

// layout is Layout in mic.cu.
type layout struct{ stride, counts, cuts, best, table, rowOfX, first, bytes int32 }

type gpu struct {
	plan            *plan
	stream          *cuda.Stream
	lasting, latest *cuda.Arena // for all batches, and for one
	problem         gpuProblem
	cells           cuda.Buffer[cell]
	mostGroups      int32
	sharedBytes     int // the largest workspace that fits in shared memory
}

func newGPU(dev *device.Device, plan *plan, ranks *ranks) (*gpu, error) {
	variables := len(ranks.groups)
	if err := memory.Check(dev, fmt.Sprintf("MIC of %d variables", variables), plan.rankBytes(variables)); err != nil {
		return nil, err
	}
	stream := dev.Stream()
	arena := stream.NewArena()
	g := &gpu{
		plan: plan, stream: stream, lasting: arena, latest: stream.NewArena(),
		cells:       cuda.From(arena, plan.cells),
		mostGroups:  int32(ranks.mostGroups),
		sharedBytes: stream.Info().SharedBytes - staticSharedBytes,
	}
	g.problem = gpuProblem{
		pass:            cuda.From(arena, plan.passes).Address(),
		mLogM:           cuda.From(arena, plan.mLogM).Address(),
		mostInformation: cuda.From(arena, plan.mostInformation).Address(),
		groups:          cuda.From(arena, ranks.groups).Address(),
		group:           cuda.From(arena, ranks.group).Address(),
		below:           cuda.From(arena, ranks.below).Address(),
		rows:            cuda.From(arena, ranks.rows).Address(),
		cuts:            cuda.From(arena, ranks.cuts).Address(),
		samples:         int32(plan.samples),
		passes:          int32(len(plan.passes)),
		cutsEach:        int32(plan.cutsEach),
		resultsEach:     int32(plan.resultsEach),
	}
	if fewest := int(slices.Min(ranks.groups)); fewest*fewest <= plan.tableCells() {
		g.problem.tableCells = int32(min(plan.tableCells(), ranks.mostGroups*ranks.mostGroups))
	}
	return g, nil
}

func (g *gpu) batchSteps() int { return g.stream.Info().Multiprocessors << 30 }

func (g *gpu) close() {
	g.latest.Free()
	g.lasting.Free()
}

func (g *gpu) start(_ context.Context, pairs []pair) func() ([]Scores, error) {
	const threads = 128
	g.latest.Free()
	results := g.fill(pairs)
	scores := cuda.Alloc[Scores](g.latest, len(pairs))
	g.stream.Launch(summarise, cuda.Threads(len(pairs)*warp, threads), scores, results, int32(len(pairs)),
		g.problem.resultsEach, g.cells, int32(g.cells.Len()), 1-g.plan.epsilon, mcnSlack)
	return scores.Read
}

// fill queues all passes of the pairs. Passes with as many clumps share a launch.
func (g *gpu) fill(pairs []pair) cuda.Buffer[float64] {
	results := cuda.Alloc[float64](g.latest, len(pairs)*2*g.plan.resultsEach)
	batch := gpuBatch{pairs: cuda.From(g.latest, pairs).Address(), results: results.Address()}
	if cells := int(g.problem.tableCells); cells > 0 {
		batch.tables = cuda.Alloc[int32](g.latest, len(pairs)*cells).Address()
		shape := cuda.Blocks(len(pairs), 256)
		shape.SharedBytes = 4 * cells
		g.stream.Launch(tabulate, shape, batch.tables, batch.pairs, g.problem)
	}
	for rest := g.plan.passes; len(rest) > 0; rest = rest[batch.passes:] {
		batch.firstPass += batch.passes
		widest := rest[0]
		for batch.passes = 0; int(batch.passes) < len(rest) && g.clumps(rest[batch.passes]) == g.clumps(widest); batch.passes++ {
			widest.rows, widest.columns = rest[batch.passes].rows, max(widest.columns, rest[batch.passes].columns)
		}
		batch.tasks = 2 * batch.passes * int32(len(pairs))
		g.launchPasses(batch, widest)
	}
	return results
}

func (g *gpu) clumps(p pass) int32 { return min(p.clumps, g.mostGroups) }

func (g *gpu) launchPasses(batch gpuBatch, widest pass) {
	layout := g.layOut(widest)
	tasks, bytes, processors := int(batch.tasks), int(layout.bytes), g.stream.Info().Multiprocessors
	if bytes > g.sharedBytes {
		const workspacesBytes = 256 << 20
		arena := g.stream.NewArena()
		defer arena.Free()
		blocks := max(min(tasks, 2*processors, workspacesBytes/bytes), 1)
		g.stream.Launch(passesInGlobal, cuda.Blocks(blocks, maxThreads), g.problem, batch, layout, cuda.Alloc[byte](arena, blocks*bytes))
		return
	}
	// Small blocks wait least at barriers. They grow only to fill a multiprocessor that holds few of them.
	resident := min(g.sharedBytes/bytes, (tasks+processors-1)/processors)
	threads := warp
	for threads < maxThreads && threads*resident < wantedThreads {
		threads *= 2
	}
	shape := cuda.Blocks(tasks, threads)
	shape.SharedBytes = bytes
	g.stream.Launch(passesInShared, shape, g.problem, batch, layout)
}

var wantedThreads = 512

// layOut places the arrays that a pass needs at most.
func (g *gpu) layOut(p pass) layout {
	const alignment = 16
	var l layout
	place := func(bytes int32) int32 {
		start := l.bytes
		l.bytes += (bytes + alignment - 1) / alignment * alignment
		return start
	}
	clumps, rows := g.clumps(p), min(p.rows, g.mostGroups)
	width := max(min(min(p.columns, clumps)-1, gpuBandLevels), 0) &^ 1
	l.stride = 4 * ((clumps/4 + 1) | 1) // an odd number of fours spreads the rows over the banks
	l.counts, l.cuts, l.best = place(4*(rows+1)*l.stride), place(4*rows), place(8*(clumps+1))
	l.table = l.bytes
	l.rowOfX, l.first = place(4*g.mostGroups), place(4*(g.mostGroups+1))
	l.bytes = max(l.bytes, l.table+8*width*(clumps+1))
	return l
}
