package lanczos

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"atlasd/internal/parallel"
)

// arcsPerTask is enough work to be worth handing to another core.
const arcsPerTask = 1 << 16

type cpuBasis struct {
	Matrix
	// rows holds each task's nodes with the short rows sorted by length, so that the processor foresees where they end.
	rows    [][]int32
	vectors [][]float64
	beta    float64 // of the latest step
}

func newCPUBasis(m Matrix) *cpuBasis {
	const longRow = 32
	g, tasks := m.Graph, 1+len(m.Graph.Neighbours)/arcsPerTask
	b := &cpuBasis{Matrix: m, rows: make([][]int32, tasks), vectors: make([][]float64, slotsFor(g.Nodes()))}
	for task := range b.rows {
		var byLength [longRow + 1][]int32
		for v := task * g.Nodes() / tasks; v < (task+1)*g.Nodes()/tasks; v++ {
			length := min(g.Degree(v), longRow)
			byLength[length] = append(byLength[length], int32(v))
		}
		b.rows[task] = slices.Concat(byLength[:]...)
	}
	return b
}

func (b *cpuBasis) free() {}

func (b *cpuBasis) anticipate(_, _ int) {}

func (b *cpuBasis) vector(j int) []float64 {
	slot := &b.vectors[j%len(b.vectors)]
	if *slot == nil {
		*slot = make([]float64, b.Graph.Nodes())
	}
	return *slot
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
	parallel.For(len(b.rows), func(_, task int) {
		if g := b.Graph; g.Weights == nil {
			sumRows(dst, x, b.Diagonal, b.rows[task], g.Offsets, g.Neighbours)
		} else {
			for _, v := range b.rows[task] {
				dst[v] = weightedSumAt(x, g.Row(int(v)), g.RowWeights(int(v))) - b.Diagonal[v]*x[v]
			}
		}
	})
}

// sumRows keeps four sums, so that each addition need not wait for the one before.
func sumRows(dst, x, diagonal []float64, rows, offsets, neighbours []int32) {
	dst, diagonal = dst[:len(x)], diagonal[:len(x)]
	for _, v := range rows {
		var a, b, c, d float64
		i, end := int(offsets[v]), int(offsets[v+1])
		for ; i+4 <= end; i += 4 {
			at := neighbours[i : i+4 : i+4]
			a, b, c, d = a+x[at[0]], b+x[at[1]], c+x[at[2]], d+x[at[3]]
		}
		for ; i < end; i++ {
			a += x[neighbours[i]]
		}
		dst[v] = (a + b) + (c + d) - diagonal[v]*x[v]
	}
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
