package modularity

import (
	"slices"

	"atlasd/internal/parallel"
	"atlasd/network/graph"
)

// level is a graph whose nodes stand for sets of the original's nodes.
// Its rows are not sorted, and leave out the edges within a set.
type level struct {
	*graph.Graph
	sweeper
	weights   []float64 // nil if all are 1; sums need more precision than the graph's own have
	strengths []float64
}

func firstLevel(g *graph.Graph) level {
	l := level{Graph: g.Binary(), sweeper: cpuSweeper{}, strengths: g.Strengths()}
	if g.Weights != nil {
		l.weights = make([]float64, len(g.Weights))
		for i, weight := range g.Weights {
			l.weights[i] = float64(weight)
		}
	}
	return l
}

func (l level) rowWeights(v int) []float64 {
	if l.weights == nil {
		return nil
	}
	return l.weights[l.Offsets[v]:l.Offsets[v+1]]
}

// tally sums weights by label.
type tally struct {
	weight []float64
	labels []int32  // those whose weight is not 0
	_      [64]byte // keeps the cores' tallies out of each other's cache lines
}

// add counts the edges of v by the labels at their far ends.
func (t *tally) add(l level, v int, label []int32) {
	row, weights, sums := l.Row(v), l.rowWeights(v), t.weight
	count := len(t.labels)
	labels := slices.Grow(t.labels, len(row))[:count+len(row)]
	for i, w := range row {
		at, weight := label[w], 1.0
		if i < len(weights) {
			weight = weights[i]
		}
		labels[count], count = at, count+oneIf(sums[at] <= 0)
		sums[at] += weight
	}
	t.labels = labels[:count]
}

// addWithin is add for the edges inside v's module. It reads no label outside it.
func (t *tally) addWithin(l level, v int, label, module []int32) {
	weights, own := l.rowWeights(v), module[v]
	for i, w := range l.Row(v) {
		if module[w] != own {
			continue
		}
		at, weight := label[w], 1.0
		if i < len(weights) {
			weight = weights[i]
		}
		if t.weight[at] == 0 {
			t.labels = append(t.labels, at)
		}
		t.weight[at] += weight
	}
}

func (t *tally) clear() {
	for _, label := range t.labels {
		t.weight[label] = 0
	}
	t.labels = t.labels[:0]
}

// tallies has one for each core.
type tallies struct {
	each  []tally
	nodes int
}

func newTallies(nodes int) tallies { return tallies{make([]tally, parallel.Workers()), nodes} }

// of returns a worker's tally, cleared.
func (ts tallies) of(worker int) *tally {
	t := &ts.each[worker]
	if t.weight == nil {
		t.weight = make([]float64, ts.nodes)
	}
	t.clear()
	return t
}

// quality returns Q, less a constant for the edges within the sets.
func (l level) quality(module []int32, total float64) float64 {
	return modularityOf(l.inside(module), l.strengths, module, total)
}

// inside returns the weight from each node into its module.
func (l level) inside(module []int32) []float64 {
	inside := make([]float64, l.Nodes())
	eachNode(l.Graph, func(_, v int) { inside[v] = weightInto(l.Row(v), l.rowWeights(v), module, module[v]) })
	return inside
}

// coarsen returns the level that has a node for each part of a module, and the modules of those nodes.
func (l level) coarsen(part []int32, parts int, module []int32, scratch tallies) (level, []int32) {
	ofPart := make([]int32, parts)
	for v, p := range part {
		ofPart[p] = module[v]
	}
	return l.aggregate(part, parts, scratch), ofPart
}

// aggregate returns the level that has a node for each label.
func (l level) aggregate(label []int32, count int, scratch tallies) level {
	type rows struct {
		neighbours []int32
		weights    []float64
	}
	const edgesPerTask = 1 << 15
	members := membersOf(identity(l.Nodes()), label, count)
	next := level{Graph: &graph.Graph{Offsets: make([]int32, count+1)}, sweeper: cpuSweeper{}, strengths: make([]float64, count)}
	parts := make([]rows, min(1+l.Edges()/edgesPerTask, count))
	parallel.For(len(parts), func(worker, part int) {
		var r rows
		for set := part * count / len(parts); set < (part+1)*count/len(parts); set++ {
			t := scratch.of(worker)
			for _, v := range members[set] {
				t.add(l, int(v), label)
				next.strengths[set] += l.strengths[v]
			}
			before := len(r.neighbours)
			for _, other := range t.labels {
				if int(other) != set {
					r.neighbours, r.weights = append(r.neighbours, other), append(r.weights, t.weight[other])
				}
			}
			next.Offsets[set+1] = int32(len(r.neighbours) - before)
		}
		parts[part] = r
	})
	for set := range count {
		next.Offsets[set+1] += next.Offsets[set]
	}
	next.Neighbours, next.weights = make([]int32, next.Offsets[count]), make([]float64, next.Offsets[count])
	parallel.For(len(parts), func(_, part int) {
		at := next.Offsets[part*count/len(parts)]
		copy(next.Neighbours[at:], parts[part].neighbours)
		copy(next.weights[at:], parts[part].weights)
	})
	return next
}
