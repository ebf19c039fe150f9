package measure

import (
	"context"
	"iter"
	"math"
	"math/bits"
	"slices"

	"atlasd/internal/parallel"
	"atlasd/network/graph"
)

// chunk is a word of a row of the adjacency bit matrix that is not zero.
// A voxel's neighbours come in runs, so a row has far fewer chunks than neighbours.
type chunk struct{ bits, word uint32 }

// packed holds the chunks of each row.
type packed [][]chunk

func packedBytes(size graph.Size) int {
	return 8*min(2*size.Edges, size.Nodes*ceilDiv(size.Nodes, 32)) + (48+10*parallel.Workers())*size.Nodes
}

// pack leaves out the neighbours that rank below the row's node.
func pack(g *graph.Graph, rank []int32) packed {
	rows := make(packed, g.Nodes())
	parallel.Ranges(g.Nodes(), func(lo, hi int) {
		var free []chunk
		kept := make([]int32, maxDegree(g))
		for v := lo; v < hi; v++ {
			count := 0
			for _, w := range g.Row(v) {
				kept[count] = w
				count += int(uint32(rank[v]-rank[w]-1) >> 31) // 1 unless w ranks lower, without a branch
			}
			if len(free) < count {
				free = make([]chunk, max(count, min(len(g.Neighbours), 1<<15)))
			}
			last, previous := -1, int32(-1)
			for _, w := range kept[:count] {
				last += int(min(w>>5-previous, 1))
				free[last], previous = chunk{free[last].bits | 1<<(w&31), uint32(w >> 5)}, w>>5
			}
			rows[v], free = free[:last+1], free[last+1:]
		}
	})
	return rows
}

// rankByDegree gives each node a different rank, the hubs the highest.
func rankByDegree(g *graph.Graph) []int32 {
	next, rank, below := DegreeDistribution(g), make([]int32, g.Nodes()), 0
	for degree, count := range next {
		next[degree], below = below, below+count
	}
	for v := range rank {
		rank[v] = int32(next[g.Degree(v)])
		next[g.Degree(v)]++
	}
	return rank
}

// nodesOf yields the nodes of a row.
func nodesOf(row []chunk) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, c := range row {
			for rest := c.bits; rest != 0; rest &= rest - 1 {
				if !yield(32*int(c.word) + bits.TrailingZeros32(rest)) {
					return
				}
			}
		}
	}
}

// spread writes a row into a bit set that is clear, and returns the function that clears it again.
func spread(set []uint32, row []chunk) (undo func()) {
	for _, c := range row {
		set[c.word] = c.bits
	}
	return func() {
		for _, c := range row {
			set[c.word] = 0
		}
	}
}

// triangles finds each triangle once, from its corners of the lowest and the middle rank.
func (c cpu) triangles(ctx context.Context) ([]int64, error) {
	upward, words := pack(c.Graph, rankByDegree(c.Graph)), ceilDiv(c.Nodes(), 32)
	parts := make([][]int64, parallel.Workers())
	err := c.eachNode(ctx, func(worker int) func(int) {
		above, asTop, counts := make([]uint32, words), make([]uint8, 32*words), make([]int64, c.Nodes())
		parts[worker] = counts
		var higher []int
		return func(u int) {
			defer spread(above, upward[u])()
			higher = slices.AppendSeq(higher[:0], nodesOf(upward[u]))
			for middles := range slices.Chunk(higher, math.MaxUint8) { // too few to overflow asTop
				for i, v := range middles {
					common := int64(countCommon(asTop, above, upward[v], upward[middles[min(i+2, len(middles)-1)]]))
					counts[u] += common
					counts[v] += common
				}
				for _, w := range higher {
					counts[w], asTop[w] = counts[w]+int64(asTop[w]), 0
				}
			}
		}
	})
	counts := make([]int64, c.Nodes())
	for _, part := range parts {
		for v, count := range part {
			counts[v] += count
		}
	}
	return counts, err
}
