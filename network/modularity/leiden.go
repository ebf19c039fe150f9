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
	maxIterations = 10
	// Iterations end early when two in a row have each raised Q by less than this.
	idleGain = 1e-5
)

// Leiden maximises Q by the method of Traag, Waltman and van Eck (Scientific Reports 9:5233).
// Its modules are connected. Each move depends on the one before, so it
// runs on the host's cores whatever the device, and all devices give the same modules.
func Leiden(ctx context.Context, _ *device.Device, g *graph.Graph, opts Options) (Partition, error) {
	if err := cmp.Or(ctx.Err(), Check(device.Host(), g.Size())); err != nil {
		return Partition{}, err
	}
	first := firstLevel(g)
	return bestOf(g, opts, func(seed uint64) ([]int32, error) {
		run := leiden{floats.Sum(first.strengths), rand.New(rand.NewPCG(seed, 0)), newTallies(g.Nodes())}
		module := identity(g.Nodes())
		for i, idle := 0, 0; i < maxIterations && idle < 2 && g.Edges() > 0; i++ {
			gain, err := run.iterate(ctx, first, module)
			if err != nil {
				return nil, err
			}
			if idle++; gain >= idleGain {
				idle = 0
			}
		}
		return module, nil
	})
}

// leiden is one start.
type leiden struct {
	total   float64 // the sum of all strengths
	random  *rand.Rand
	scratch tallies
}

// iterate improves the modules, and returns the rise in Q. It moves nodes, then the
// well-connected parts of the modules, then parts made of those, until each module is one node.
func (r leiden) iterate(ctx context.Context, l level, module []int32) (gain float64, err error) {
	nodeOf, current := identity(l.Nodes()), slices.Clone(module)
	for ctx.Err() == nil {
		gain += r.newMover(l, current).settle(ctx)
		modules := renumber(current)
		part := r.refine(l, current, modules)
		parts := renumber(part)
		if parts == l.Nodes() {
			// No node gains by joining any other of its module, so they lose nothing by standing alone.
			copy(module, nodeOf)
			return gain, ctx.Err()
		}
		next := make([]int32, parts)
		for v, p := range part {
			next[p] = current[v]
		}
		for v, node := range nodeOf {
			nodeOf[v] = part[node]
		}
		l, current = l.aggregate(part, parts, r.scratch), next
	}
	return 0, ctx.Err()
}

// refine divides each module into parts, which grow from single nodes.
// A node joins the part that it gains most by, if both are well connected to the rest of the module.
func (r leiden) refine(l level, module []int32, modules int) (part []int32) {
	n := l.Nodes()
	// Parts are named by nodes. A module touches only its own nodes' entries, so all can grow side by side.
	part, strengths, outward := identity(n), slices.Clone(l.strengths), make([]float64, n)
	eachNode(l.Graph, func(_, v int) { outward[v] = weightInto(l.Row(v), l.rowWeights(v), module, module[v]) })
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
