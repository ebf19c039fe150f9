package decode

import (
	"context"
	"errors"
	"math"

	"gonum.org/v1/gonum/mat"
)

// classPairs lists (0, 1), (0, 2), ..., (1, 2), .... A positive output votes for the first of its pair.
func classPairs(classes int) (pairs [][2]int) {
	for a := range classes {
		for b := a + 1; b < classes; b++ {
			pairs = append(pairs, [2]int{a, b})
		}
	}
	return pairs
}

func fitSVM(ctx context.Context, kernel *mat.SymDense, classes []int, count int, c float64) (dual, error) {
	pairs := classPairs(count)
	d := dual{mat.NewDense(len(pairs), len(classes), nil), make([]float64, len(pairs))}
	for output, pair := range pairs {
		var (
			members []int
			m       machine
			subset  mat.SymDense
			err     error
		)
		for i, class := range classes {
			switch class {
			case pair[0]:
				members, m.points = append(members, i), append(m.points, point{hi: c, residual: 1})
			case pair[1]:
				members, m.points = append(members, i), append(m.points, point{lo: -c, residual: -1})
			}
		}
		subset.SubsetSym(kernel, members)
		m.kernel = mat.DenseCopyOf(&subset)
		if d.intercepts[output], err = m.solve(ctx); err != nil {
			return d, err
		}
		for i, p := range m.points {
			d.shares.Set(output, members[i], p.share)
		}
	}
	return d, nil
}

// machine separates two classes by sequential minimal optimisation, choosing
// each step's points as Fan, Chen and Lin do (JMLR 6:1889, 2005).
type machine struct {
	kernel *mat.Dense
	points []point
}

type point struct {
	share, lo, hi float64 // its signed share of the weights, and that share's bounds
	residual      float64 // its target of ±1 less its output without the intercept
}

// solve sets the shares and returns the intercept.
func (m *machine) solve(ctx context.Context) (float64, error) {
	const tolerance, steps = 1e-3, 10_000_000
	for range steps {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		rising, highest, lowest := m.extremes()
		if highest-lowest < tolerance {
			return (highest + lowest) / 2, nil
		}
		m.trade(rising, m.partner(rising))
	}
	return 0, errors.New("the support vector machine did not converge: raise the penalty")
}

// extremes returns the point that gains most from a larger share, its
// residual, and the lowest residual of a point whose share can fall.
func (m *machine) extremes() (rising int, highest, lowest float64) {
	highest, lowest = math.Inf(-1), math.Inf(1)
	for i, p := range m.points {
		if p.share < p.hi && p.residual > highest {
			rising, highest = i, p.residual
		}
		if p.share > p.lo && p.residual < lowest {
			lowest = p.residual
		}
	}
	return rising, highest, lowest
}

// partner returns the point from which taking some share gains most.
func (m *machine) partner(rising int) (falling int) {
	best := 0.0
	for i, p := range m.points {
		if slope := m.points[rising].residual - p.residual; p.share > p.lo && slope > 0 {
			if gain := slope * slope / m.distanceSquared(rising, i); gain > best {
				falling, best = i, gain
			}
		}
	}
	return falling
}

func (m *machine) distanceSquared(i, j int) float64 {
	const least = 1e-12 // for equal samples
	return max(m.kernel.At(i, i)+m.kernel.At(j, j)-2*m.kernel.At(i, j), least)
}

// trade moves the best amount of share from one point to another.
func (m *machine) trade(rising, falling int) {
	up, down := &m.points[rising], &m.points[falling]
	amount := min((up.residual-down.residual)/m.distanceSquared(rising, falling), up.hi-up.share, down.share-down.lo)
	up.share, down.share = min(up.share+amount, up.hi), max(down.share-amount, down.lo)
	withUp, withDown := m.kernel.RawRowView(rising), m.kernel.RawRowView(falling)
	for i := range m.points {
		m.points[i].residual -= amount * (withUp[i] - withDown[i])
	}
}
