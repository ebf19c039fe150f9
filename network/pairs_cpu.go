package network

import (
	"slices"

	"atlasd/internal/parallel"
	"atlasd/network/graph"
)

// cpuPairs is a [pairList] in parts, one for each piece of work that found pairs.
type cpuPairs struct {
	nodes int
	parts [][]pair
	exact func(u, v int) float64 // needed only to recheck
}

func (l *cpuPairs) all(yield func(pair) bool) {
	for _, part := range l.parts {
		for _, p := range part {
			if !yield(p) {
				return
			}
		}
	}
}

func (l *cpuPairs) recheck(lo, hi float64) {
	parallel.For(len(l.parts), func(_, i int) {
		for j, p := range l.parts[i] {
			if p.value >= lo && p.value <= hi {
				l.parts[i][j].value = l.exact(int(p.u), int(p.v))
			}
		}
	})
}

func (l *cpuPairs) histogram(lo, hi float64) (histogram, error) {
	h := newHistogram(lo, hi)
	for p := range l.all {
		if p.value >= lo {
			h.counts[h.bin(p.value)]++
		}
	}
	return h, nil
}

func (l *cpuPairs) within(lo, hi float64) (pairs []pair, higher int, err error) {
	for p := range l.all {
		if p.value > hi {
			higher++
		} else if p.value >= lo {
			pairs = append(pairs, p)
		}
	}
	return pairs, higher, nil
}

// assemble needs no sorting: the list meets each node's neighbours in rising order.
func (l *cpuPairs) assemble(cut pair, weighted bool) (*Network, error) {
	g := &graph.Graph{Offsets: make([]int32, l.nodes+1)}
	for p := range l.all {
		if cut.keeps(p) {
			g.Offsets[p.u+1]++
			g.Offsets[p.v+1]++
		}
	}
	for v := range l.nodes {
		g.Offsets[v+1] += g.Offsets[v]
	}
	g.Neighbours = make([]int32, g.Offsets[l.nodes])
	if weighted {
		g.Weights = make([]float32, len(g.Neighbours))
	}
	next := slices.Clone(g.Offsets)
	add := func(from, to int32, value float64) {
		g.Neighbours[next[from]] = to
		if weighted {
			g.Weights[next[from]] = float32(value)
		}
		next[from]++
	}
	for p := range l.all {
		if cut.keeps(p) {
			add(p.u, p.v, p.value)
			add(p.v, p.u, p.value)
		}
	}
	return &Network{Graph: g, Cutoff: cut.value}, nil
}

func (l *cpuPairs) free() { l.parts = nil }
