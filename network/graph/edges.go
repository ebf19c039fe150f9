package graph

import (
	"fmt"
	"math"
	"slices"

	"atlasd/internal/parallel"
)

// FromEdges returns the binary graph of the edges, whatever their weights.
// It drops self-connections, and an edge may be given repeatedly and in either direction.
func FromEdges(nodes int, edges []Edge) (*Graph, error) { return build(nodes, edges, false) }

// FromWeightedEdges is [FromEdges] for a weighted graph. A weight of 0 means
// no edge. It is an error for a weight to be negative or not finite, or for
// an edge to have two different ones.
func FromWeightedEdges(nodes int, edges []Edge) (*Graph, error) { return build(nodes, edges, true) }

// entry is a neighbour above the bits of its weight, so that entries sort as integers.
type entry uint64

func newEntry(neighbour int32, weight float32) entry {
	return entry(neighbour)<<32 | entry(math.Float32bits(weight))
}

func (e entry) neighbour() int32 { return int32(e >> 32) }
func (e entry) weight() float32  { return math.Float32frombits(uint32(e)) }

func build(nodes int, edges []Edge, weighted bool) (*Graph, error) {
	if err := checkSize(nodes, len(edges)); err != nil {
		return nil, err
	}
	rows, err := sortedRows(nodes, edges, weighted)
	if err != nil {
		return nil, err
	}
	g := &Graph{Offsets: make([]int32, nodes+1)}
	for v, row := range rows {
		g.Offsets[v+1] = g.Offsets[v] + int32(len(row))
	}
	g.Neighbours = make([]int32, 0, g.Offsets[nodes])
	if weighted {
		g.Weights = make([]float32, 0, g.Offsets[nodes])
	}
	for v, row := range rows {
		for i, e := range row {
			if i > 0 && e.neighbour() == row[i-1].neighbour() {
				return nil, fmt.Errorf("edge %d-%d has two weights, %v and %v", v, e.neighbour(), row[i-1].weight(), e.weight())
			}
			g.Neighbours = append(g.Neighbours, e.neighbour())
			if weighted {
				g.Weights = append(g.Weights, e.weight())
			}
		}
	}
	return g, nil
}

// sortedRows returns each node's distinct entries.
func sortedRows(nodes int, edges []Edge, weighted bool) ([][]entry, error) {
	counts := make([]int, nodes)
	for _, e := range edges {
		if min(e.U, e.V) < 0 || int(max(e.U, e.V)) >= nodes {
			return nil, fmt.Errorf("edge %d-%d is outside a graph of %d nodes, numbered from 0", e.U, e.V, nodes)
		}
		counts[e.U]++
		counts[e.V]++
	}
	rows, free := make([][]entry, nodes), make([]entry, 2*len(edges))
	for v, count := range counts {
		rows[v], free = free[:0], free[count:]
	}
	for _, e := range edges {
		if !weighted {
			e.Weight = 1
		}
		if e.U == e.V || e.Weight == 0 {
			continue
		}
		if !validWeight(float64(e.Weight)) {
			return nil, fmt.Errorf("edge %d-%d has the weight %v; weights must be positive and finite", e.U, e.V, e.Weight)
		}
		rows[e.U] = append(rows[e.U], newEntry(e.V, e.Weight))
		rows[e.V] = append(rows[e.V], newEntry(e.U, e.Weight))
	}
	parallel.For(nodes, func(_, v int) {
		slices.Sort(rows[v])
		rows[v] = slices.Compact(rows[v])
	})
	return rows, nil
}
