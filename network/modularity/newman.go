package modularity

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"gonum.org/v1/gonum/floats"

	"atlasd/device"
	"atlasd/internal/parallel"
	"atlasd/network/graph"
	"atlasd/network/internal/lanczos"
)

// maxSteps ends the search for an eigenvector among eigenvalues that are nearly equal, as in a long
// chain. Any mixture of their vectors divides about as well, so the estimate is used as it is.
const maxSteps = 2000

// LeadingEigenvector starts from the connected components, and divides each module in two by the
// signs of the leading eigenvector of its modularity matrix, for as long as that raises Q
// (Newman, PNAS 103:8577). Chance enters only where eigenvalues are equal, so it takes one start by default.
func LeadingEigenvector(ctx context.Context, dev *device.Device, g *graph.Graph, opts Options) (Partition, error) {
	opts.Starts = cmp.Or(opts.Starts, 1)
	return (&divider{dev: dev}).run(ctx, g, opts)
}

// RefinedLeadingEigenvector is [LeadingEigenvector] with Newman's refinement:
// after each division, nodes change sides while that raises Q.
func RefinedLeadingEigenvector(ctx context.Context, dev *device.Device, g *graph.Graph, opts Options) (Partition, error) {
	return (&divider{dev: dev, refined: true}).run(ctx, g, opts)
}

type divider struct {
	dev     *device.Device
	gpuTurn sync.Mutex // a device serves one goroutine at a time
	refined bool
	total   float64 // the sum of all strengths
	gpuWork int     // the least work of a matrix that goes to the GPU
}

func (d *divider) run(ctx context.Context, g *graph.Graph, opts Options) (Partition, error) {
	if err := cmp.Or(ctx.Err(), Check(d.dev, g.Size())); err != nil {
		return Partition{}, err
	}
	whole := group{g, identity(g.Nodes()), g.Strengths(), new(spareRows), false}
	d.total = floats.Sum(whole.strengths)
	// The sparse fringe of a large network takes a thousand steps for each node that it sheds, one after
	// another. A small graph's starts run side by side, and would only wait for each other on the GPU.
	if d.gpuWork = 4 * gpuEdges; g.Edges() > startsBudget {
		d.gpuWork = gpuEdges / 2
	}
	component, sizes := g.Components()
	found, err := fromStarts(g, opts, 1, func(seed uint64) ([]int32, error) {
		return d.divideAll(ctx, g.Nodes(), whole.split(component, len(sizes)), seed)
	})
	if err != nil {
		return Partition{}, err
	}
	return found[0], nil
}

// divideAll takes each group as soon as it is there. It names each module by its lowest node.
func (d *divider) divideAll(ctx context.Context, nodes int, groups []group, seed uint64) ([]int32, error) {
	// A context derived from ctx would not ask it for its error, which is how a caller pauses the work.
	var failure atomic.Pointer[error]
	module, waiting := identity(nodes), make(chan group, nodes/2)
	var unfinished atomic.Int64
	offer := func(groups []group) {
		for _, gr := range groups {
			if gr.Nodes() > 1 {
				unfinished.Add(1)
				waiting <- gr
			} else {
				module[gr.nodes[0]] = gr.nodes[0]
			}
		}
	}
	finish := func() {
		if unfinished.Add(-1) == 0 {
			close(waiting)
		}
	}
	take := func(gr group) {
		defer finish() // also after a panic, or the others would wait for ever
		for _, v := range gr.nodes {
			module[v] = gr.nodes[0]
		}
		if failure.Load() != nil {
			return
		}
		halves, err := d.divide(ctx, gr, seed)
		if offer(halves); err != nil {
			failure.CompareAndSwap(nil, &err)
		}
	}
	unfinished.Add(1)
	offer(groups)
	finish()
	parallel.For(parallel.Workers(), func(_, _ int) {
		for gr := range waiting {
			take(gr)
		}
	})
	if err := failure.Load(); err != nil {
		return nil, *err
	}
	return module, nil
}

// divide returns the two halves of a group, or nothing if it is a module.
func (d *divider) divide(ctx context.Context, gr group, seed uint64) ([]group, error) {
	random := rand.New(rand.NewPCG(seed, uint64(gr.nodes[0])<<32|uint64(gr.Nodes())))
	start := make([]float64, gr.Nodes())
	for i := range start {
		start[i] = random.NormFloat64()
	}
	pair, err := d.leading(ctx, gr.modularityMatrix(d.total), start)
	if err != nil {
		return nil, err
	}
	// No division gains more than this, which is 0 for the constant vector.
	if pair.Value*float64(gr.Nodes())/(2*d.total) <= leastGain {
		return nil, nil
	}
	b := newBisection(gr, sidesOf(pair.Vector), d.total)
	if d.refined {
		if err := b.refine(ctx, random); err != nil {
			return nil, err
		}
	}
	if b.gain() <= leastGain {
		return nil, nil
	}
	defer gr.retire()
	return b.halves(), nil
}

func (d *divider) leading(ctx context.Context, m lanczos.Matrix, start []float64) (lanczos.Pair, error) {
	if d.dev.Stream() == nil || m.Work() < d.gpuWork {
		return lanczos.Leading(ctx, device.Host(), m, start, maxSteps)
	}
	d.gpuTurn.Lock()
	defer d.gpuTurn.Unlock()
	return lanczos.Leading(ctx, d.dev, m, start, maxSteps)
}

// sidesOf puts entries that are 0 but for rounding with the first one that is not,
// so that the sides depend neither on the vector's sign nor on the device.
func sidesOf(unit []float64) []int32 {
	const negligible = 1e-10
	first := unit[slices.IndexFunc(unit, func(x float64) bool { return math.Abs(x) > negligible })]
	side := make([]int32, len(unit))
	for v, x := range unit {
		if math.Abs(x) > negligible && x*first < 0 {
			side[v] = 1
		}
	}
	return side
}
