package geom

import (
	"math"

	"gonum.org/v1/gonum/mat"
)

// Affine is a homogeneous matrix, by rows, that acts on column vectors.
// Its last row is 0 0 0 1.
type Affine [4][4]float64

// Identity returns the map that moves nothing.
func Identity() Affine { return Scaling(Vec{1, 1, 1}) }

// FromColumns returns the map that takes the unit vectors to the directions
// x, y and z, and the origin to origin.
func FromColumns(x, y, z, origin Vec) Affine {
	a := Affine{3: {3: 1}}
	for i := range 3 {
		a[i] = [4]float64{x[i], y[i], z[i], origin[i]}
	}
	return a
}

// Translation returns the shift by t.
func Translation(t Vec) Affine {
	return FromColumns(Vec{0: 1}, Vec{1: 1}, Vec{2: 1}, t)
}

// Scaling returns the map that stretches each axis by its factor.
func Scaling(factors Vec) Affine {
	return FromColumns(Vec{0: factors[0]}, Vec{1: factors[1]}, Vec{2: factors[2]}, Vec{})
}

// Rotation returns Rz·Ry·Rx for right-handed turns about x, y and z.
func Rotation(radians Vec) Affine {
	sx, cx := math.Sincos(radians[0])
	sy, cy := math.Sincos(radians[1])
	sz, cz := math.Sincos(radians[2])
	return Affine{
		{cz * cy, cz*sy*sx - sz*cx, cz*sy*cx + sz*sx, 0},
		{sz * cy, sz*sy*sx + cz*cx, sz*sy*cx - cz*sx, 0},
		{-sy, cy * sx, cy * cx, 0},
		{0, 0, 0, 1},
	}
}

// Mul returns a·b, the map that applies b first.
func (a Affine) Mul(b Affine) Affine {
	var c Affine
	for i := range 4 {
		for j := range 4 {
			c[i][j] = a[i][0]*b[0][j] + a[i][1]*b[1][j] + a[i][2]*b[2][j] + a[i][3]*b[3][j]
		}
	}
	return c
}

// Apply maps a point.
func (a Affine) Apply(p Vec) Vec {
	return Vec{
		a[0][0]*p[0] + a[0][1]*p[1] + a[0][2]*p[2] + a[0][3],
		a[1][0]*p[0] + a[1][1]*p[1] + a[1][2]*p[2] + a[1][3],
		a[2][0]*p[0] + a[2][1]*p[1] + a[2][2]*p[2] + a[2][3],
	}
}

// ApplyLinear maps a direction, on which the translation has no effect.
func (a Affine) ApplyLinear(d Vec) Vec {
	return Vec{
		a[0][0]*d[0] + a[0][1]*d[1] + a[0][2]*d[2],
		a[1][0]*d[0] + a[1][1]*d[1] + a[1][2]*d[2],
		a[2][0]*d[0] + a[2][1]*d[1] + a[2][2]*d[2],
	}
}

// Column returns the image of axis j, or for j = 3 the translation.
func (a Affine) Column(j int) Vec { return Vec{a[0][j], a[1][j], a[2][j]} }

// Linear returns a without its translation.
func (a Affine) Linear() Affine { return FromColumns(a.Column(0), a.Column(1), a.Column(2), Vec{}) }

// Det returns the factor by which a changes volumes. It is negative for a mirror image.
func (a Affine) Det() float64 { return a.Column(0).Dot(a.Column(1).Cross(a.Column(2))) }

// Invertible reports whether a is finite and its axes span space.
func (a Affine) Invertible() bool {
	const flattest = 1e-6 // volume spanned by the axes at unit length
	box := a.Column(0).Norm() * a.Column(1).Norm() * a.Column(2).Norm()
	return math.Abs(a.Det()) > flattest*box && a.Column(3).Norm() < math.Inf(1)
}

// Inverse returns the map that undoes a, which must be [Affine.Invertible].
func (a Affine) Inverse() Affine {
	x, y, z := a.Column(0), a.Column(1), a.Column(2)
	scale := 1 / a.Det()
	inverse := Affine{3: {3: 1}}
	for i, row := range [3]Vec{y.Cross(z), z.Cross(x), x.Cross(y)} {
		row = row.Scale(scale)
		inverse[i] = [4]float64{row[0], row[1], row[2], -row.Dot(a.Column(3))}
	}
	return inverse
}

// Polar returns the orthogonal map nearest to the linear part of a, and the
// principal stretches, largest first. a must be finite.
func (a Affine) Polar() (rotation Affine, stretches Vec) {
	linear := mat.NewDense(3, 3, nil)
	for i := range 3 {
		linear.SetRow(i, a[i][:3])
	}
	var svd mat.SVD
	if !svd.Factorize(linear, mat.SVDFull) {
		panic("geom: polar decomposition of a matrix that is not finite")
	}
	var u, v mat.Dense
	svd.UTo(&u)
	svd.VTo(&v)
	linear.Mul(&u, v.T())
	rotation = Identity()
	for i := range 3 {
		copy(rotation[i][:3], linear.RawRowView(i))
	}
	svd.Values(stretches[:])
	return rotation, stretches
}
