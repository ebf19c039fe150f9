package lanczos

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"atlasd/internal/parallel"
)

// arcsPerTask is enough work to be worth handing to another core.
const arcsPerTask = 1 << 16

type cpuBasis struct {
	Matrix
	vectors [slots][]float64
	beta    float64 // of the latest step
}

func newCPUBasis(m Matrix) *cpuBasis { return &cpuBasis{Matrix: m} }

func (b *cpuBasis) free() {}

func (b *cpuBasis) vector(j int) []float64 {
	if b.vectors[j%slots] == nil {
		b.vectors[j%slots] = make([]float64, b.Graph.Nodes())
	}
	return b.vectors[j%slots]
}

func (b *cpuBasis) begin(unit []float64) { copy(b.vector(0), unit) }

func (b *cpuBasis) extend(lo, hi int) ([]step, error) {
	steps := make([]step, 0, hi-lo)
	for j := lo; j < hi; j++ {
		current, next := b.vector(j), b.vector(j+1)
		b.multiply(next, current)
		floats.AddScaled(next, -floats.Dot(b.Outer, current), b.Outer)
		if j > 0 {
			floats.AddScaled(next, -b.beta, b.vector(j-1))
		}
		alpha := floats.Dot(next, current)
		floats.AddScaled(next, -alpha, current)
		if b.beta = math.Sqrt(floats.Dot(next, next)); b.beta > 0 {
			floats.Scale(1/b.beta, next)
		}
		steps = append(steps, step{alpha, b.beta})
	}
	return steps, nil
}

// multiply applies the sparse part of the matrix.
func (b *cpuBasis) multiply(dst, x []float64) {
	g := b.Graph
	tasks := 1 + len(g.Neighbours)/arcsPerTask
	parallel.For(tasks, func(_, task int) {
		lo, hi := task*len(x)/tasks, (task+1)*len(x)/tasks
		if g.Weights == nil {
			sumRows(dst[lo:hi], x, g.Offsets[lo:], g.Neighbours)
		} else {
			for v := lo; v < hi; v++ {
				dst[v] = weightedSumAt(x, g.Row(v), g.RowWeights(v))
			}
		}
		for v, diagonal := range b.Diagonal[lo:hi] {
			dst[lo+v] -= diagonal * x[lo+v]
		}
	})
}

func sumRows(dst, x []float64, offsets, neighbours []int32) {
	for v := range dst {
		dst[v] = sumAt(x, neighbours[offsets[v]:offsets[v+1]])
	}
}

// sumAt keeps four sums, so that each addition need not wait for the one before.
func sumAt(x []float64, at []int32) float64 {
	var a, b, c, d float64
	for ; len(at) >= 4; at = at[4:] {
		a, b, c, d = a+x[at[0]], b+x[at[1]], c+x[at[2]], d+x[at[3]]
	}
	for _, i := range at {
		a += x[i]
	}
	return (a + b) + (c + d)
}

func weightedSumAt(x []float64, at []int32, weights []float32) float64 {
	sum := 0.0
	for k, i := range at {
		sum += x[i] * float64(weights[k])
	}
	return sum
}

func (b *cpuBasis) combine(first int, weights []float64) ([]float64, error) {
	sum := make([]float64, b.Graph.Nodes())
	for i, weight := range weights {
		floats.AddScaled(sum, weight, b.vector(first+i))
	}
	return sum, nil
}
