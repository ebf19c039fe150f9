package modularity

import (
	"math"
	"sync/atomic"

	"gonum.org/v1/gonum/floats"

	"atlasd/network/graph"
	"atlasd/network/internal/lanczos"
)

// group is some nodes with the graph among them.
type group struct {
	*graph.Graph
	nodes     []int32   // their numbers in the whole graph, ascending
	strengths []float64 // in the whole graph
	spare     *spareRows
	ownsRows  bool // they are not the caller's
}

// spareRows keeps the neighbours of the group that was divided last. Most divisions shed a
// small part, so that the next one needs nearly as many, and clearing new ones would take longer than filling them.
type spareRows struct{ atomic.Pointer[[]int32] }

func (s *spareRows) take(arcs int) []int32 {
	if rows := s.Load(); rows != nil && arcs <= cap(*rows) && cap(*rows) <= 4*arcs && s.CompareAndSwap(rows, nil) {
		return (*rows)[:arcs]
	}
	return make([]int32, arcs)
}

// retire gives up the rows of a group that has been divided.
func (gr group) retire() {
	if held := gr.spare.Load(); gr.ownsRows && (held == nil || 4*cap(gr.Neighbours) > cap(*held)) {
		gr.spare.Store(&gr.Neighbours)
	}
}

// modularityMatrix describes B - diag(row sums of B), where B = A - kkᵀ/total within the group.
func (gr group) modularityMatrix(total float64) lanczos.Matrix {
	rowSums := gr.Strengths()
	floats.AddScaled(rowSums, -floats.Sum(gr.strengths)/total, gr.strengths)
	outer := floats.ScaleTo(make([]float64, gr.Nodes()), 1/math.Sqrt(total), gr.strengths)
	return lanczos.Matrix{Graph: gr.Graph, Diagonal: rowSums, Outer: outer}
}

// split returns a group for each label.
func (gr group) split(label []int32, count int) []group {
	if count == 1 {
		return []group{gr}
	}
	degrees := make([]int32, gr.Nodes())
	eachNode(gr.Graph, func(_, v int) { degrees[v] = int32(weightInto[float32](gr.Row(v), nil, label, label[v])) })
	return gr.splitWith(degrees, label, count)
}

// splitWith is split, given the number of neighbours that each node keeps.
func (gr group) splitWith(degrees, label []int32, count int) []group {
	parts, place := make([]group, count), make([]int32, gr.Nodes())
	for i, members := range membersOf(identity(gr.Nodes()), label, count) {
		parts[i] = gr.newPart(members, degrees)
		for j, v := range members {
			place[v] = int32(j)
		}
	}
	eachNode(gr.Graph, func(_, v int) {
		part, weights, kept := parts[label[v]], gr.RowWeights(v), 0
		row, rowWeights := part.Row(int(place[v])), part.RowWeights(int(place[v]))
		// A neighbour that is not kept is written over, which spares a branch that cannot be foreseen.
		for i, whole, own := 0, gr.Row(v), label[v]; kept < len(row); i++ {
			if row[kept] = place[whole[i]]; weights != nil {
				rowWeights[kept] = weights[i]
			}
			kept += oneIf(label[whole[i]] == own)
		}
	})
	return parts
}

// newPart returns a group whose rows are yet to be filled.
func (gr group) newPart(members, degrees []int32) group {
	n := len(members)
	part := group{&graph.Graph{Offsets: make([]int32, n+1)}, make([]int32, n), make([]float64, n), gr.spare, true}
	for i, v := range members {
		part.nodes[i], part.strengths[i], part.Offsets[i+1] = gr.nodes[v], gr.strengths[v], part.Offsets[i]+degrees[v]
	}
	part.Neighbours = gr.spare.take(int(part.Offsets[n]))
	if gr.Weights != nil {
		part.Weights = make([]float32, part.Offsets[n])
	}
	return part
}
