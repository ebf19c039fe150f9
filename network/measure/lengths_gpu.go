package measure

import (
	"cmp"
	"context"
	"math"

	"atlasd/internal/cuda"
	"atlasd/network/graph"
	"atlasd/network/internal/resident"
)

// gpuDistances finds the distances from each source of a batch.
type gpuDistances struct{ gpuGroups }

func (d gpuDistances) start(first int) { d.startWith(first, 0, math.Inf(1)) }

func (d gpuDistances) advance(round int) (int64, error) {
	d.stream.Launch(weightedModule.Kernel("shortenPaths"), d.shape,
		d.numbers, d.marked.of(round), d.marked.of(round-1), d.argument, int32(round))
	return d.takeFound()
}

type gpuLengths struct {
	gpuDistances
	reaches cuda.Buffer[reach]
}

func (g gpu) lengths() searcher[reach] {
	return groupSearcher(g, groupsAtOnce(g.Nodes()), func(s gpuGroups) search[reach] {
		return gpuLengths{gpuDistances{s}, cuda.Alloc[reach](g.arena, g.Nodes())}
	})
}

func (l gpuLengths) finish(context.Context, int) ([]reach, error) {
	l.stream.Launch(weightedModule.Kernel("sumDistances"), resident.Warps(l.Nodes()), l.reaches, l.numbers, int32(l.groups), int32(l.Nodes()))
	return l.reaches.Read()
}

func weightedGroupBytes(size graph.Size) int { return 16*size.Edges + (16*groupWidth+64)*size.Nodes }

func weightedGroups(size graph.Size) int {
	const mostBytes = 1 << 30
	return min(max(mostBytes/max(weightedGroupBytes(size), 1), 1), groupsAtOnce(size.Nodes))
}

// gpuWeightedDependencies marks the arcs that lie on shortest paths, and then sums along those alone.
type gpuWeightedDependencies struct {
	gpuDistances
	first           int32
	onArc           cuda.Buffer[uint64]
	paths           cuda.Buffer[[groupWidth]float64]
	ofGroup, ofNode cuda.Buffer[float64]
}

func (g gpu) weightedDependencies() searcher[float64] {
	return groupSearcher(g, weightedGroups(g.Size()), func(s gpuGroups) search[float64] {
		return &gpuWeightedDependencies{
			gpuDistances: gpuDistances{s},
			onArc:        cuda.Alloc[uint64](g.arena, s.groups*len(g.Neighbours)),
			paths:        cuda.Alloc[[groupWidth]float64](g.arena, s.numbers.Len()),
			ofGroup:      cuda.Alloc[float64](g.arena, s.numbers.Len()),
			ofNode:       cuda.Alloc[float64](g.arena, g.Nodes()),
		}
	})
}

func (d *gpuWeightedDependencies) start(first int) {
	d.first = int32(first)
	d.gpuDistances.start(first)
}

func (d *gpuWeightedDependencies) finish(ctx context.Context, _ int) ([]float64, error) {
	const inward, outward int32 = 0, 1
	d.stream.Launch(weightedModule.Kernel("markArcs"), d.shape, d.onArc, d.numbers, d.argument, inward)
	d.paths.Zero()
	if err := d.untilSteady(ctx, "countWeightedPaths", d.paths, d.onArc); err != nil {
		return nil, err
	}
	d.stream.Launch(weightedModule.Kernel("markArcs"), d.shape, d.onArc, d.numbers, d.argument, outward)
	shares := d.numbers // the distances have served
	shares.Zero()
	if err := d.untilSteady(ctx, "findWeightedDependencies", d.ofGroup, shares, d.paths, d.onArc); err != nil {
		return nil, err
	}
	return d.sumGroups(d.ofNode, d.ofGroup)
}

// untilSteady launches rounds of a kernel until one changes nothing.
func (d *gpuWeightedDependencies) untilSteady(ctx context.Context, kernel string, buffers ...any) error {
	d.awake.Zero()
	for round := int32(0); ; round++ {
		d.stream.Launch(weightedModule.Kernel(kernel), d.shape, append(buffers, d.argument, d.first, round)...)
		changed, err := d.takeFound()
		if err = cmp.Or(err, ctx.Err()); err != nil || changed == 0 {
			return err
		}
	}
}
