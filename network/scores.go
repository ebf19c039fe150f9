package network

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"atlasd/device"
	"atlasd/network/mic"
)

// Scores lists the value of every pair that may become an edge. It suits
// measures that cannot be screened, among few nodes or against a single one.
type Scores struct{ list cpuPairs }

// maxMICNodes is 50 million pairs: minutes on a GPU, and hours on a CPU.
const maxMICNodes = 10_000

// MIC scores all pairs by their maximal information coefficient, or its mean over several runs.
func MIC(ctx context.Context, dev *device.Device, runs []Series, opts mic.Options) (*Scores, error) {
	l, err := newLayout(runs, Plain)
	if err != nil {
		return nil, err
	}
	if l.nodes > maxMICNodes {
		return nil, fmt.Errorf("MIC between all pairs of %d nodes is past the limit of %d; use regions or a seed", l.nodes, maxMICNodes)
	}
	if err := checkRoom(device.Host(), l.nodes, pairsAmong(l.nodes)); err != nil {
		return nil, err
	}
	pairs := make([]pair, pairsAmong(l.nodes))
	for _, run := range runs {
		next := 0
		err := mic.AllPairs(ctx, dev, run.Split(), opts, func(u, v int, s mic.Scores) error {
			pairs[next] = pair{int32(u), int32(v), pairs[next].value + s.MIC/float64(len(runs))}
			next++
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return &Scores{cpuPairs{nodes: l.nodes, parts: [][]pair{pairs}}}, nil
}

// SeedMIC returns the MIC of each node with the seed, and 1 for the seed itself.
func SeedMIC(ctx context.Context, dev *device.Device, runs []Series, seed int, opts mic.Options) ([]float64, error) {
	l, err := newLayout(runs, Plain)
	if err != nil {
		return nil, err
	}
	values := make([]float64, l.nodes)
	for _, run := range runs {
		err := mic.OneAgainstRest(ctx, dev, run.Split(), seed, opts, func(_, v int, s mic.Scores) error {
			values[v] += s.MIC / float64(len(runs))
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	values[seed] = 1
	return values, nil
}

// SeedPearson returns the correlation of each node with the seed.
func SeedPearson(runs []Series, seed int, average Average) ([]float64, error) {
	p, err := NewPearson(device.Host(), runs, average)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	if seed < 0 || seed >= p.nodes {
		return nil, fmt.Errorf("there is no node %d among %d", seed, p.nodes)
	}
	values := make([]float64, p.nodes)
	for v := range values {
		values[v] = p.correlator.(*cpuCorrelator).exact(seed, v)
	}
	return values, nil
}

// Star scores only the pairs of the seed and another node, so a density is a share of those.
func Star(values []float64, seed int) *Scores {
	var pairs []pair
	for v, value := range values {
		if v != seed {
			pairs = append(pairs, pair{int32(min(v, seed)), int32(max(v, seed)), value})
		}
	}
	return &Scores{cpuPairs{nodes: len(values), parts: [][]pair{pairs}}}
}

// FromMatrices scores all pairs by the mean of square matrices, of which it reads the upper triangles.
func FromMatrices(matrices []Series, average Average) (*Scores, error) {
	if len(matrices) == 0 {
		return nil, errors.New("there are no matrices")
	}
	nodes := matrices[0].Nodes
	for i, m := range matrices {
		if m.Nodes != nodes || m.Samples != nodes {
			return nil, fmt.Errorf("matrix %d is %d by %d, not %d by %d", i+1, m.Nodes, m.Samples, nodes, nodes)
		}
	}
	if err := checkRoom(device.Host(), nodes, pairsAmong(nodes)); err != nil {
		return nil, err
	}
	fisher := average == Fisher && len(matrices) > 1
	pairs := make([]pair, 0, pairsAmong(nodes))
	for u := range nodes {
		for v := u + 1; v < nodes; v++ {
			sum := 0.0
			for _, m := range matrices {
				value := m.Node(u)[v]
				if size := math.Abs(value); !(size <= math.MaxFloat32) || fisher && size > 1 {
					return nil, fmt.Errorf("the value %v between nodes %d and %d is out of range", value, u, v)
				}
				if fisher {
					value = fisherZ(value)
				}
				sum += value
			}
			mean := sum / float64(len(matrices))
			if fisher {
				mean = math.Tanh(mean)
			}
			if float32(mean) == 0 {
				mean = 0 // too small for a weight
			}
			pairs = append(pairs, pair{int32(u), int32(v), mean})
		}
	}
	return &Scores{cpuPairs{nodes: nodes, parts: [][]pair{pairs}}}, nil
}

// Network returns the graph that the rule makes.
func (s *Scores) Network(_ context.Context, rule Rule) (*Network, error) {
	if err := rule.Validate(); err != nil {
		return nil, err
	}
	cut := above(rule.Threshold)
	if rule.Density > 0 {
		ranked := slices.SortedFunc(s.list.all, comparePairs)
		switch n := rule.of(len(ranked)); {
		case n == 0:
			cut = above(1)
			if len(ranked) > 0 {
				cut = above(max(ranked[0].value, 1))
			}
		case ranked[n-1].value > 0:
			cut = ranked[n-1]
		default:
			cut = above(0)
		}
	}
	return s.list.assemble(cut, rule.Weighted)
}

// Matrix calls visit with the full matrix, which has ones on its diagonal and 0 for a pair without a score.
func (s *Scores) Matrix(_ context.Context, visit func(rows []float32) error) error {
	n := s.list.nodes
	matrix := make([]float32, n*n)
	for v := range n {
		matrix[v*n+v] = 1
	}
	for p := range s.list.all {
		matrix[int(p.u)*n+int(p.v)], matrix[int(p.v)*n+int(p.u)] = float32(p.value), float32(p.value)
	}
	return visit(matrix)
}
