package transform

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/parallel"
	"atlasd/volume"
)

// This file moves affines into and out of fields, on the host.

// onto returns a copy of the field on another grid. A nil field is zero everywhere.
func (f *Field) onto(grid volume.Grid) *Field {
	resampled := &Field{Grid: grid}
	for axis := range resampled.MM {
		switch {
		case f == nil:
			resampled.MM[axis] = make([]float32, grid.Len())
		case f.Grid == grid:
			resampled.MM[axis] = slices.Clone(f.MM[axis])
		default:
			component := device.Host().Upload(&volume.Volume{Grid: f.Grid, Data: f.MM[axis]})
			resampled.MM[axis] = Resample(component, grid, AffineMap(geom.Identity()), Linear).Host()
		}
	}
	return resampled
}

// extended returns the field with its last voxel along each axis repeated.
func (f *Field) extended() *Field {
	larger := &Field{Grid: volume.Grid{Size: [3]int{f.Size[0] + 1, f.Size[1] + 1, f.Size[2] + 1}, WorldFromVoxel: f.WorldFromVoxel}}
	parallel.For(len(f.MM), func(_, axis int) {
		values := make([]float32, 0, larger.Len())
		for z := range larger.Size[2] {
			for y := range larger.Size[1] {
				row := f.MM[axis][f.Index(0, min(y, f.Size[1]-1), min(z, f.Size[2]-1)):][:f.Size[0]]
				values = append(append(values, row...), row[len(row)-1])
			}
		}
		larger.MM[axis] = values
	})
	return larger
}

func (f *Field) at(i int) geom.Vec {
	return geom.Vec{float64(f.MM[0][i]), float64(f.MM[1][i]), float64(f.MM[2][i])}
}

// recombine replaces each vector u, at the point p, by ofVector(u) + ofPoint(p).
func (f *Field) recombine(ofVector, ofPoint geom.Affine) {
	ofVoxel := ofPoint.Mul(f.WorldFromVoxel)
	step := ofVoxel.Column(0)
	parallel.For(f.Size[2], func(_, z int) {
		for y := range f.Size[1] {
			row, start := f.Index(0, y, z), ofVoxel.Apply(geom.Vec{0, float64(y), float64(z)}).Add(ofVector.Column(3))
			for x := range f.Size[0] {
				u0, u1, u2 := float64(f.MM[0][row+x]), float64(f.MM[1][row+x]), float64(f.MM[2][row+x])
				for axis := range f.MM {
					m := &ofVector[axis]
					f.MM[axis][row+x] = float32(m[0]*u0 + m[1]*u1 + m[2]*u2 + start[axis] + float64(x)*step[axis])
				}
			}
		}
	})
}

// follow changes the field so that it leads to where a takes the points that it led to.
func (f *Field) follow(a geom.Affine) {
	move := a
	for i := range 3 {
		move[i][i]--
	}
	f.recombine(a.Linear(), move)
}

// extractAffine takes the affine that best explains the field out of it, and
// returns that as a [Registration]'s FixedFromMoving. Vectors that are NaN become 0.
func (f *Field) extractAffine() (fixedFromMoving geom.Affine) {
	fixedFromMoving = f.fitAffine().Inverse()
	f.follow(fixedFromMoving)
	parallel.For(len(f.MM), func(_, axis int) {
		for i, mm := range f.MM[axis] {
			if mm != mm {
				f.MM[axis][i] = 0
			}
		}
	})
	return fixedFromMoving
}

// fitAffine returns the least-squares affine from p to p + u(p), or a singular one if there is none.
func (f *Field) fitAffine() geom.Affine {
	const samplesAnAxis = 24
	step := func(axis int) int { return max(1, f.Size[axis]/samplesAnAxis) }
	var from, to []float64
	for z := 0; z < f.Size[2]; z += step(2) {
		for y := 0; y < f.Size[1]; y += step(1) {
			for x := 0; x < f.Size[0]; x += step(0) {
				p := f.World(x, y, z)
				if q := p.Add(f.at(f.Index(x, y, z))); !math.IsNaN(q.Norm()) {
					from, to = append(from, p[0], p[1], p[2], 1), append(to, q[:]...)
				}
			}
		}
	}
	var solution mat.Dense
	if n := len(to) / 3; n < 4 || solution.Solve(mat.NewDense(n, 4, from), mat.NewDense(n, 3, to)) != nil {
		return geom.Affine{}
	}
	column := func(j int) geom.Vec { return geom.Vec(solution.RawRowView(j)) }
	return geom.FromColumns(column(0), column(1), column(2), column(3))
}

// split returns the same registration with as much of it as possible in the affine.
func (r *Registration) split() *Registration {
	split := *r
	split.Field = r.Field.onto(r.Field.Grid)
	extracted := split.Field.extractAffine()
	if !extracted.Invertible() {
		return r
	}
	split.FixedFromMoving = extracted.Mul(r.FixedFromMoving)
	return &split
}

// withoutField returns r as an affine alone, if that is all that it is.
func (r *Registration) withoutField() (_ *Registration, ok bool) {
	const roundingMM = 1e-3
	if r.Field == nil {
		return r, true
	}
	split := r.split()
	for _, component := range split.Field.MM {
		if slices.Max(component) > roundingMM || slices.Min(component) < -roundingMM {
			return nil, false
		}
	}
	return &Registration{FixedFromMoving: split.FixedFromMoving, Spaces: r.Spaces}, true
}
