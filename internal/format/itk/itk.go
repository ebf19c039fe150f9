// Package itk reads and writes the affines of ITK and ANTs, as text and in
// MATLAB's level 4 layout. The files map fixed points to moving ones in LPS;
// this package's callers see the opposite direction, in RAS.
package itk

import (
	"math"
	"strings"

	"atlasd/geom"
	"atlasd/internal/format"
	"atlasd/internal/format/matrix"
)

const affineClass = "AffineTransform_double_3_3"

// step is one transform as it is stored.
type step struct {
	class             string
	parameters, fixed []float64
}

// swapConvention converts between fixedFromMoving in RAS and movingFromFixed in LPS, either way.
func swapConvention(a geom.Affine) geom.Affine {
	flip := geom.Scaling(geom.Vec{-1, -1, 1})
	return flip.Mul(a.Inverse()).Mul(flip)
}

func stepOf(fixedFromMoving geom.Affine) step {
	m := swapConvention(fixedFromMoving)
	return step{affineClass, []float64{
		m[0][0], m[0][1], m[0][2], m[1][0], m[1][1], m[1][2], m[2][0], m[2][1], m[2][2],
		m[0][3], m[1][3], m[2][3],
	}, make([]float64, 3)}
}

// combine returns what a file's steps stand for together.
func combine(steps []step) (fixedFromMoving geom.Affine, err error) {
	if len(steps) > 0 && strings.HasPrefix(steps[0].class, "CompositeTransform_") {
		steps = steps[1:]
	} else if len(steps) > 1 {
		return geom.Affine{}, format.Errorf(format.ErrUnsupported, "a list of %d transforms, where one is needed", len(steps))
	}
	if len(steps) == 0 {
		return geom.Affine{}, format.Errorf(format.ErrTruncated, "it ends before its transform")
	}
	product := geom.Identity()
	for _, s := range steps {
		a, err := s.affine()
		if err != nil {
			return geom.Affine{}, err
		}
		product = product.Mul(a) // a composite applies its last step first
	}
	return swapConvention(product), matrix.Check(product)
}

// affine returns a step's map. Every class ends its parameters with a
// translation, and turns about the centre in its fixed parameters.
func (s step) affine() (geom.Affine, error) {
	name, _, _ := strings.Cut(s.class, "_")
	count, linear := 12, byRows
	switch name {
	case "AffineTransform", "MatrixOffsetTransformBase", "Rigid3DTransform":
	case "Euler3DTransform":
		count, linear = 6, byAngles
	case "VersorRigid3DTransform":
		count, linear = 6, byVersor
	default:
		count = 0
	}
	switch {
	case count == 0 || !strings.HasSuffix(s.class, "_3_3"):
		return geom.Affine{}, format.Errorf(format.ErrUnsupported, "an ITK transform of the class %.50q", s.class)
	case len(s.parameters) < count || len(s.fixed) < 3:
		return geom.Affine{}, format.Errorf(format.ErrTruncated, "it lacks some of its parameters")
	case len(s.parameters) > count:
		return geom.Affine{}, format.Errorf(format.ErrCorrupt, "it has %d parameters, not %d", len(s.parameters), count)
	}
	centre, shift := geom.Vec(s.fixed), geom.Vec(s.parameters[count-3:])
	return geom.Translation(centre.Add(shift)).Mul(linear(s)).Mul(geom.Translation(centre.Scale(-1))), nil
}

func byRows(s step) geom.Affine {
	a := geom.Identity()
	for i := range 3 {
		copy(a[i][:3], s.parameters[3*i:])
	}
	return a
}

// byAngles turns about y, x and z in that order, unless a fourth fixed parameter asks for x, y and z.
func byAngles(s step) geom.Affine {
	p := s.parameters
	if len(s.fixed) > 3 && s.fixed[3] != 0 {
		return geom.Rotation(geom.Vec(p))
	}
	return geom.Rotation(geom.Vec{p[0], 0, p[2]}).Mul(geom.Rotation(geom.Vec{1: p[1]}))
}

func byVersor(s step) geom.Affine {
	v := geom.Vec(s.parameters)
	w := math.Sqrt(max(0, 1-v.Dot(v)))
	turn := func(p geom.Vec) geom.Vec { return p.Add(v.Cross(v.Cross(p).Add(p.Scale(w))).Scale(2)) }
	return geom.FromColumns(turn(geom.Vec{0: 1}), turn(geom.Vec{1: 1}), turn(geom.Vec{2: 1}), geom.Vec{})
}
