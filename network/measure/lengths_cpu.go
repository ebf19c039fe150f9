package measure

import (
	"context"
	"math"
	"slices"

	"atlasd/internal/parallel"
	"atlasd/network/graph"
)

const cpuLengthsWidth = 32

func (c cpu) lengths() searcher[reach] {
	return dijkstraSearcher(c, func(d *dijkstra, reaches []reach) {
		for v, distance := range d.distance {
			reaches[v].add(distance)
		}
	})
}

func (c cpu) weightedDependencies() searcher[float64] {
	return dijkstraSearcher(c, (*dijkstra).addDependencies)
}

func dijkstraSearcher[T any](c cpu, collect func(*dijkstra, []T)) searcher[T] {
	return searcher[T]{cpuLengthsWidth, cpuLengthsWidth, parallel.Workers(), func(from *sources) search[T] {
		n := c.Nodes()
		d := dijkstra{g: c.Graph, distance: make([]float64, n), paths: make([]float64, n), onward: make([]float64, n)}
		return &cpuLengths[T]{dijkstra: d, from: from, collect: collect}
	}}
}

// cpuLengths searches from one source of each component in a round.
type cpuLengths[T any] struct {
	dijkstra
	from    *sources
	first   int
	collect func(*dijkstra, []T)
	results []T
}

func (l *cpuLengths[T]) start(first int) { l.first, l.results = first, make([]T, l.g.Nodes()) }

func (l *cpuLengths[T]) advance(round int) (int64, error) {
	rank := l.first + round - 1
	if round > cpuLengthsWidth || rank >= l.from.largest {
		return 0, nil
	}
	l.search(l.from, int32(rank))
	l.collect(&l.dijkstra, l.results)
	return 1, nil
}

func (l *cpuLengths[T]) finish(context.Context, int) ([]T, error) { return l.results, nil }

// dijkstra holds the distances from a source.
type dijkstra struct {
	g        *graph.Graph
	distance []float64
	queue    nearestFirst
	// offers are the arcs that were as short a way as any when they were tried, in the order of their starts' distances.
	offers        []offer
	paths, onward []float64
}

type offer struct {
	distance float64
	from, to int32
}

func (d *dijkstra) search(from *sources, rank int32) {
	distance := d.distance
	d.offers = d.offers[:0]
	for v := range distance {
		if distance[v] = math.Inf(1); from.rank[v] == rank {
			distance[v] = 0
			d.queue.push(arrival{0, int32(v)})
		}
	}
	for len(d.queue) > 0 {
		a := d.queue.pop()
		if a.distance > distance[a.node] {
			continue // overtaken while it waited
		}
		weights := d.g.RowWeights(int(a.node))
		for i, v := range d.g.Row(int(a.node)) {
			if offered := a.distance + 1/float64(weights[i]); offered <= tie*distance[v] {
				d.offers = append(d.offers, offer{offered, a.node, v})
				if offered < distance[v] {
					distance[v] = offered
					d.queue.push(arrival{offered, v})
				}
			}
		}
	}
}

// addDependencies counts the paths along the arcs that lie on shortest ones, and then goes back along them.
func (d *dijkstra) addDependencies(dependency []float64) {
	arcs := slices.DeleteFunc(d.offers, func(o offer) bool {
		return o.distance > tie*d.distance[o.to] || d.distance[o.from] >= d.distance[o.to]
	})
	for v, distance := range d.distance {
		if d.paths[v], d.onward[v] = 0, 0; distance == 0 {
			d.paths[v] = 1
		}
	}
	for _, arc := range arcs {
		d.paths[arc.to] += d.paths[arc.from]
	}
	for _, arc := range slices.Backward(arcs) {
		d.onward[arc.from] += 1/d.paths[arc.to] + d.onward[arc.to]
	}
	for v, distance := range d.distance {
		if distance > 0 && !math.IsInf(distance, 1) {
			dependency[v] += d.paths[v] * d.onward[v]
		}
	}
}

type arrival struct {
	distance float64
	node     int32
}

// nearestFirst is a binary heap. That of container/heap would allocate for each push.
type nearestFirst []arrival

func (q *nearestFirst) push(a arrival) {
	*q = append(*q, a)
	q.raise(len(*q)-1, a)
}

// raise puts a into the gap at i, or above it.
func (q nearestFirst) raise(i int, a arrival) {
	for ; i > 0 && a.distance < q[(i-1)/2].distance; i = (i - 1) / 2 {
		q[i] = q[(i-1)/2]
	}
	q[i] = a
}

func (q *nearestFirst) pop() arrival {
	heap, last := *q, len(*q)-1
	nearest, gap := heap[0], 0
	for child := 1; child < last; child = 2*gap + 1 {
		right := 0 // as a sum, so that it compiles without a branch
		if heap[child+1].distance < heap[child].distance {
			right = 1
		}
		heap[gap], gap = heap[child+right], child+right
	}
	heap.raise(gap, heap[last])
	*q = heap[:last]
	return nearest
}
