package measure

import (
	"context"
	"math"

	"atlasd/internal/parallel"
	"atlasd/network/graph"
)

const cpuLengthsWidth = 32

func (c cpu) lengths() searcher[reach] {
	return searcher[reach]{cpuLengthsWidth, cpuLengthsWidth, parallel.Workers(), func(from *sources) search[reach] {
		return &cpuLengths{g: c.Graph, from: from, distance: make([]float64, c.Nodes())}
	}}
}

// cpuLengths runs Dijkstra's method, from one source of each component in a round.
type cpuLengths struct {
	g        *graph.Graph
	from     *sources
	first    int
	distance []float64
	queue    nearestFirst
	reaches  []reach
}

func (l *cpuLengths) start(first int) { l.first, l.reaches = first, make([]reach, l.g.Nodes()) }

func (l *cpuLengths) advance(round int) (settled int64, _ error) {
	if round > cpuLengthsWidth {
		return 0, nil
	}
	distance := l.distance
	for v, rank := range l.from.rank {
		if distance[v] = math.Inf(1); int(rank) == l.first+round-1 {
			distance[v] = 0
			l.queue.push(arrival{0, int32(v)})
		}
	}
	for len(l.queue) > 0 {
		a := l.queue.pop()
		if a.distance > distance[a.node] {
			continue // overtaken while it waited
		}
		l.reaches[a.node].add(a.distance)
		settled++
		weights := l.g.RowWeights(int(a.node))
		for i, v := range l.g.Row(int(a.node)) {
			if d := a.distance + 1/float64(weights[i]); d < distance[v] {
				distance[v] = d
				l.queue.push(arrival{d, v})
			}
		}
	}
	return settled, nil
}

func (l *cpuLengths) finish(context.Context, int) ([]reach, error) { return l.reaches, nil }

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
