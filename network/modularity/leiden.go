package modularity

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"atlasd/device"
	"atlasd/internal/parallel"
	"atlasd/network/graph"
)

const (
	leastStarts = 3
	// Each start takes a few iterations, and the best combination of the starts takes the rest.
	startIterations = 2
	finalIterations = 6
	// Iterations end early when two in a row have each raised Q by less than this.
	idleGain       = 1e-5
	maxRegroupings = 8
)

// Leiden maximises Q by the method of Traag, Waltman and van Eck (Scientific Reports 9:5233).
// Its modules are connected. Each move depends on the one before, so it
// runs on the host's cores whatever the device, and all devices give the same modules.
//
// Iterations never undo a poor choice of the large modules. So even a large graph gets several
// starts, and the sets of nodes on which they agree are put together anew before the last iterations.
func Leiden(ctx context.Context, _ *device.Device, g *graph.Graph, opts Options) (Partition, error) {
	if err := cmp.Or(ctx.Err(), Check(device.Host(), g.Size())); err != nil {
		return Partition{}, err
	}
	first := firstLevel(g)
	found, err := fromStarts(g, opts, leastStarts, func(seed uint64) ([]int32, error) {
		module := identity(g.Nodes())
		newLeiden(first, seed).converge(ctx, first, module, startIterations)
		return module, ctx.Err()
	})
	if err != nil {
		return Partition{}, err
	}
	run, module := newLeiden(first, opts.Seed), found[0].Module
	run.regroup(ctx, first, module, agreement(found))
	run.converge(ctx, first, module, finalIterations)
	if err := ctx.Err(); err != nil {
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
	for range min(l.Edges()/(4*coarse.Edges()+coarse.Nodes()+1), maxRegroupings) {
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

// refine divides each module into parts, which grow from single nodes.
// A node joins the part that it gains most by, if both are well connected to the rest of the module.
func (r leiden) refine(l level, module []int32, modules int) (part []int32) {
	n := l.Nodes()
	// Parts are named by nodes. A module touches only its own nodes' entries, so all can grow side by side.
	part, strengths, outward := identity(n), slices.Clone(l.strengths), l.inside(module)
	members := membersOf(shuffled(r.random, identity(n)), module, modules)
	grown := make([]bool, n)
	parallel.For(modules, func(worker, m int) {
		whole := 0.0
		for _, v := range members[m] {
			whole += l.strengths[v]
		}
		wellConnected := func(p int32) bool { return outward[p] >= strengths[p]*(whole-strengths[p])/r.total }
		for _, v := range members[m] {
			if grown[v] || !wellConnected(v) {
				continue
			}
			t := r.scratch.of(worker)
			t.addWithin(l, int(v), part, module)
			best, most := v, 0.0
			for _, p := range t.labels {
				if gain := t.weight[p] - strengths[v]*strengths[p]/r.total; gain > most && wellConnected(p) {
					best, most = p, gain
				}
			}
			if best != v {
				part[v], grown[best] = best, true
				strengths[best] += strengths[v]
				outward[best] += outward[v] - 2*t.weight[best]
			}
		}
	})
	return part
}
