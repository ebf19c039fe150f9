package decode

import (
	"math"
	"slices"
)

// meshSolver finds the weights of one mesh after another, in its own scratch space.
//
// With fewer volumes than neighbours it solves the smaller system that gives the
// same weights: (RᵀR + λI)⁻¹Rᵀr = Rᵀ(RRᵀ + λI)⁻¹r. These systems are too small
// for a library call to pay.
type meshSolver struct {
	count  int // of neighbours
	lambda float64

	vectors []float64 // the columns of R, or its rows for the smaller system
	seed    []float64 // r
	factor  []float64 // the lower Cholesky factor, row after row
	weights []float64
}

// solve returns a voxel's weights over the given volumes, valid until the next call.
func (s *meshSolver) solve(volumes matrix, voxel int, neighbours []int32) []float64 {
	wide := volumes.rows < s.count
	size, length := min(volumes.rows, s.count), max(volumes.rows, s.count)
	s.gather(volumes, voxel, neighbours, wide)
	vector := func(i int) []float64 { return s.vectors[i*length:][:length] }

	s.factor = slices.Grow(s.factor[:0], size*size)[:size*size]
	for i := range size {
		row := s.factor[i*size:][:i+1]
		for j := range i {
			above := s.factor[j*size:][:j+1]
			row[j] = (dot(vector(i), vector(j)) - dot(row[:j], above)) / above[j]
		}
		// No pivot is below λ, whatever rounding says.
		row[i] = math.Sqrt(max(dot(vector(i), vector(i))-dot(row[:i], row), 0) + s.lambda)
	}

	s.weights = slices.Grow(s.weights[:0], s.count)[:s.count]
	if !wide {
		for k := range s.weights {
			s.weights[k] = dot(vector(k), s.seed)
		}
		s.substitute(s.weights)
		return s.weights
	}
	s.substitute(s.seed)
	clear(s.weights)
	for t, share := range s.seed {
		for k, value := range vector(t) {
			s.weights[k] += share * value
		}
	}
	return s.weights
}

func (s *meshSolver) gather(volumes matrix, voxel int, neighbours []int32, wide bool) {
	timeStride, neighbourStride := 1, volumes.rows
	if wide {
		timeStride, neighbourStride = s.count, 1
	}
	s.vectors = slices.Grow(s.vectors[:0], volumes.rows*s.count)[:volumes.rows*s.count]
	s.seed = s.seed[:0]
	for t := range volumes.rows {
		values := volumes.row(t)
		s.seed = append(s.seed, float64(values[voxel]))
		for k := range s.count {
			s.vectors[t*timeStride+k*neighbourStride] = float64(values[neighbours[k*len(values)+voxel]])
		}
	}
}

// substitute replaces x by (LLᵀ)⁻¹x.
func (s *meshSolver) substitute(x []float64) {
	size := len(x)
	for i := range x {
		x[i] = (x[i] - dot(x[:i], s.factor[i*size:])) / s.factor[i*size+i]
	}
	for i := size - 1; i >= 0; i-- {
		x[i] /= s.factor[i*size+i]
		for j, l := range s.factor[i*size:][:i] {
			x[j] -= l * x[i]
		}
	}
}

// dot is for short vectors. b may be the longer.
func dot(a, b []float64) (sum float64) {
	b = b[:len(a)]
	for i, value := range a {
		sum += value * b[i]
	}
	return sum
}
