package modularity

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"atlasd/device"
	"atlasd/network/graph"
)

const (
	leastStarts = 3
	// Each start takes a few iterations, and the best combination of the starts takes the rest.
	// Below smallEdges time does not matter, and each start takes them all.
	startIterations = 2
	finalIterations = 6
	smallEdges      = 1 << 12
	// Iterations end early when two in a row have each raised Q by less than this.
	idleGain       = 1e-5
	maxRegroupings = 8
)

// Leiden maximises Q by the method of Traag, Waltman and van Eck (Scientific Reports 9:5233).
// Its modules are connected. On a GPU many nodes move at once, so a seed gives other modules than on the CPU.
//
// Iterations never undo a poor choice of the large modules. So even a large graph gets several
// starts, and the sets of nodes on which they agree are put together anew before the last iterations.
func Leiden(ctx context.Context, dev *device.Device, g *graph.Graph, opts Options) (Partition, error) {
	if err := cmp.Or(ctx.Err(), Check(dev, g.Size())); err != nil {
		return Partition{}, err
	}
	first, failure := firstLevel(g), ctx.Err
	if stream := dev.Stream(); stream != nil && g.Edges() >= gpuEdges {
		sweeper := newGPUSweeper(stream, g, first.strengths)
		defer sweeper.arena.Free()
		first.sweeper, failure = sweeper, func() error { return cmp.Or(ctx.Err(), stream.Err()) }
	}
	iterations := startIterations
	if g.Edges() < smallEdges {
		iterations += finalIterations
	}
	found, err := fromStarts(g, opts, leastStarts, func(seed uint64) ([]int32, error) {
		run, module := newLeiden(first, seed), identity(g.Nodes())
		first.gather(run, module)
		run.converge(ctx, first, module, iterations)
		return module, ctx.Err()
	})
	if err != nil {
		return Partition{}, err
	}
	run, module := newLeiden(first, opts.Seed), found[0].Module
	run.regroup(ctx, first, module, agreement(found))
	run.converge(ctx, first, module, finalIterations)
	if err := failure(); err != nil {
		return Partition{}, err
	}
	return newPartition(g, module), nil
}

// agreement gives one label to the nodes that are together in all the partitions.
func agreement(partitions []Partition) []int32 {
	label := make([]int32, len(partitions[0].Module))
	for _, p := range partitions {
		firstNode := map[[2]int32]int32{}
		for v, module := range p.Module {
			both := [2]int32{label[v], module}
			if _, seen := firstNode[both]; !seen {
				firstNode[both] = int32(v)
			}
			label[v] = firstNode[both]
		}
	}
	return label
}

func newLeiden(l level, seed uint64) leiden {
	return leiden{floats.Sum(l.strengths), rand.New(rand.NewPCG(seed, 0)), newTallies(l.Nodes())}
}

// sweeper takes the steps that look at every edge of a level, on a device.
type sweeper interface {
	// gather may bring nodes that are each alone into rough modules.
	gather(r leiden, module []int32)
	// restless marks the nodes that would gain by moving.
	restless(*mover) []bool
	// grow lets each node that is still alone join the part that it gains
	// most by, if both are well connected to the rest of their module.
	grow(*refinement)
}

// leiden is one start. Its methods return early, with modules that are valid but poor, when ctx ends.
type leiden struct {
	total   float64 // the sum of all strengths
	random  *rand.Rand
	scratch tallies
}

// converge iterates until Q stops rising.
func (r leiden) converge(ctx context.Context, l level, module []int32, iterations int) {
	for idle := 0; iterations > 0 && idle < 2 && l.Edges() > 0; iterations-- {
		if idle++; r.iterate(ctx, l, module) >= idleGain {
			idle = 0
		}
	}
}

// regroup tries whether the parts of the modules can be put together in a better way.
// It makes as many attempts as cost about one iteration on the whole graph.
func (r leiden) regroup(ctx context.Context, l level, module, part []int32) {
	coarse, best := l.coarsen(part, renumber(part), module, r.scratch)
	most := coarse.quality(best, r.total)
	for range min(max(l.Edges(), smallEdges)/(4*coarse.Edges()+coarse.Nodes()+1), maxRegroupings) {
		other := identity(coarse.Nodes())
		r.converge(ctx, coarse, other, 3)
		if quality := coarse.quality(other, r.total); quality > most {
			best, most = other, quality
		}
	}
	for v, p := range part {
		module[v] = best[p]
	}
}

// iterate improves the modules, and returns the rise in Q. It moves nodes, then the
// well-connected parts of the modules, then parts made of those, until each module is one node.
func (r leiden) iterate(ctx context.Context, l level, module []int32) (gain float64) {
	nodeOf, current := identity(l.Nodes()), slices.Clone(module)
	for ctx.Err() == nil {
		gain += r.newMover(l, current).settle(ctx)
		modules := renumber(current)
		part := r.refine(l, current, modules)
		parts := renumber(part)
		if parts == l.Nodes() {
			// No node gains by joining any other of its module, so they lose nothing by standing alone.
			copy(module, nodeOf)
			return gain
		}
		for v, node := range nodeOf {
			nodeOf[v] = part[node]
		}
		l, current = l.coarsen(part, parts, current, r.scratch)
	}
	return 0
}

// refinement is a division of each module into parts, which are named by nodes.
type refinement struct {
	leiden
	level
	module, part     []int32
	order            []int32   // in which the nodes choose
	ofModule, ofPart []float64 // strengths
	outward          []float64 // the weight from a part to the rest of its module
}

// refine grows parts from single nodes.
func (r leiden) refine(l level, module []int32, modules int) (part []int32) {
	parts := &refinement{
		leiden: r, level: l, module: module,
		part: identity(l.Nodes()), order: shuffled(r.random, identity(l.Nodes())),
		ofModule: make([]float64, modules), ofPart: slices.Clone(l.strengths), outward: l.inside(module),
	}
	for v, m := range module {
		parts.ofModule[m] += l.strengths[v]
	}
	l.grow(parts)
	return parts.part
}
