// Package lanczos finds the leading eigenvector of a matrix made from a graph.
package lanczos

import (
	"context"

	"gonum.org/v1/gonum/floats"

	"atlasd/device"
	"atlasd/network/graph"
)

const (
	// tolerance bounds the residual, relative to the norm of the matrix.
	tolerance = 1e-11
	// A basis keeps from leastSlots to mostSlots vectors, as far as they fit in basisBytes. A longer
	// run is made twice: once to find the weights of its vectors, and once to add them up.
	leastSlots, mostSlots = 256, 2304
	basisBytes            = 48 << 20
	// stride is the least number of steps between two looks at the residual.
	stride = 8
	// From so many steps on, a look takes longer than is lost on steps that prove needless.
	anticipateFrom = 64
)

// Matrix is A - diag(Diagonal) - Outer·Outerᵀ, where A is the adjacency matrix of Graph.
type Matrix struct {
	Graph           *graph.Graph
	Diagonal, Outer []float64
}

// Work is the cost of a step, in that of an arc.
func (m Matrix) Work() int { return len(m.Graph.Neighbours) + 12*m.Graph.Nodes() }

// Pair is the most positive eigenvalue with its vector, of length 1.
type Pair struct {
	Value  float64
	Vector []float64
	// Converged is false if the steps ran out. The pair is then the best estimate so far.
	Converged bool
}

// basis runs the Lanczos recurrence on a device. Vector j lies in slot j % [slotsFor] its nodes.
type basis interface {
	// begin sets vector 0.
	begin(unit []float64)
	// extend takes the steps from lo up to hi; step j makes vector j+1.
	extend(lo, hi int) ([]step, error)
	// anticipate says that those steps may be wanted next. A GPU starts on them, which overwrites their slots.
	anticipate(lo, hi int)
	// combine returns the weighted sum of the vectors from first on.
	combine(first int, weights []float64) ([]float64, error)
	free()
}

func slotsFor(nodes int) int { return min(max(basisBytes/(8*max(nodes, 1)), leastSlots), mostSlots) }

// Bytes returns the most memory that [Leading] takes on its device, beside the graph.
func Bytes(nodes int) int { return 8 * nodes * (slotsFor(nodes) + 8) }

// BytesOfParts is [Bytes] for several runs at once, on parts of a graph.
func BytesOfParts(nodes, runs int) int {
	return min(Bytes(nodes)+runs*basisBytes, 8*nodes*(mostSlots+8))
}

// Leading starts from a vector that is not zero and takes at most maxSteps
// products. Where the eigenvalue is repeated, the result is the projection of
// start on its eigenvectors.
//
// The basis is not reorthogonalised. It loses orthogonality only towards
// vectors that have converged (Paige), and the run ends when the one wanted has.
func Leading(ctx context.Context, dev *device.Device, m Matrix, start []float64, maxSteps int) (Pair, error) {
	var b basis
	if stream := dev.Stream(); stream != nil {
		b = newGPUBasis(stream, m)
	} else {
		b = newCPUBasis(m)
	}
	defer b.free()

	unit := floats.ScaleTo(make([]float64, len(start)), 1/floats.Norm(start, 2), start)
	b.begin(unit)
	best, taken, err := converge(ctx, b, maxSteps, slotsFor(len(unit)))
	if err != nil {
		return Pair{}, err
	}
	var vector []float64
	if taken < slotsFor(len(unit)) {
		vector, err = b.combine(0, best.weights)
	} else {
		vector, err = replay(ctx, b, unit, best.weights)
	}
	if err != nil {
		return Pair{}, err
	}
	floats.Scale(1/floats.Norm(vector, 2), vector)
	return Pair{best.value, vector, best.converged}, nil
}

// converge extends the basis until its estimate is good, and also returns the number of steps taken.
func converge(ctx context.Context, b basis, maxSteps, slots int) (best estimate, taken int, err error) {
	var t tridiagonal
	nextLook := func() int { return len(t) + min(max(stride, len(t)/8), leastSlots) }
	for !best.converged && len(t) < maxSteps {
		if err := ctx.Err(); err != nil {
			return best, 0, err
		}
		steps, err := b.extend(len(t), nextLook())
		if err != nil {
			return best, 0, err
		}
		if t = append(t, steps...); len(t) >= anticipateFrom && nextLook() < slots {
			b.anticipate(len(t), nextLook())
		}
		best = t.untilBreakdown().estimate(best.value)
	}
	return best, len(t), nil
}

// replay makes the basis again and adds its vectors up as they pass through the slots.
func replay(ctx context.Context, b basis, unit, weights []float64) ([]float64, error) {
	sum, slots := make([]float64, len(unit)), slotsFor(len(unit))
	b.begin(unit)
	for lo := 0; lo < len(weights); lo += slots - 1 {
		hi := min(lo+slots-1, len(weights))
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if _, err := b.extend(lo, hi); err != nil {
			return nil, err
		}
		part, err := b.combine(lo, weights[lo:hi])
		if err != nil {
			return nil, err
		}
		floats.Add(sum, part)
	}
	return sum, nil
}
