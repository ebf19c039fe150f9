package nifti

import (
	"math"

	"atlasd/geom"
	"atlasd/internal/format/raster"
)

// orient places the grid in the world: by the sform if there is one, else by
// the qform, as nibabel, FSL and SPM do.
func (s *header2) orient(h *raster.Header) error {
	var spacing geom.Vec
	for i := range spacing {
		if spacing[i] = math.Abs(s.Pixdim[i+1]); spacing[i] == 0 && h.Size[i] == 1 {
			spacing[i] = 1
		}
	}
	if err := raster.CheckSpacing(spacing); err != nil {
		return err
	}
	switch {
	case s.SformCode > 0:
		h.WorldFromVoxel, h.Space = geom.Affine{s.Srow[0], s.Srow[1], s.Srow[2], {3: 1}}, int(s.SformCode)
		if s.QformCode > 0 {
			compareForms(h, s.qform(spacing))
		}
	case s.QformCode > 0:
		h.WorldFromVoxel, h.Space = s.qform(spacing), int(s.QformCode)
	default:
		centre := geom.Vec{float64(h.Size[0] - 1), float64(h.Size[1] - 1), float64(h.Size[2] - 1)}.Scale(0.5)
		spacing[0] = -spacing[0]
		h.WorldFromVoxel = geom.Scaling(spacing).Mul(geom.Translation(centre.Scale(-1)))
		h.SidesUncertain = true
		h.Warn("the header gives no orientation, so left and right are not known; the axes are taken to run left, anterior and superior")
	}
	if mm := map[int32]float64{metres: 1e3, microns: 1e-3}[s.XYZTUnits&spaceUnits]; mm != 0 {
		h.WorldFromVoxel = geom.Scaling(geom.Vec{mm, mm, mm}).Mul(h.WorldFromVoxel)
		h.Warn("the header's unit of length is %g mm, so its coordinates were converted to millimetres", mm)
	}
	return nil
}

// compareForms warns if the qform puts the grid elsewhere, since some programs prefer it.
func compareForms(h *raster.Header, qform geom.Affine) {
	if qform.Det()*h.WorldFromVoxel.Det() < 0 {
		h.SidesUncertain = true
		h.Warn("the header's qform and sform disagree about left and right; the sform is used")
		return
	}
	// A quaternion in single precision is good to a tenth of a degree near a half turn.
	const toleranceMM = 0.5
	apartMM := 0.0
	for corner := range 8 {
		p := geom.Vec{float64(corner & 1 * h.Size[0]), float64(corner >> 1 & 1 * h.Size[1]), float64(corner >> 2 * h.Size[2])}
		apartMM = max(apartMM, qform.Apply(p).Sub(h.WorldFromVoxel.Apply(p)).Norm())
	}
	if apartMM > toleranceMM && !h.Sheared() {
		h.Warn("the header's qform and sform are up to %.1f mm apart; the sform is used", apartMM)
	}
}

func (s *header2) qform(spacing geom.Vec) geom.Affine {
	v := geom.Vec(s.Quatern)
	a := 0.0
	// The threshold is that of the reference library: below it, a is only rounding.
	if square := 1 - v.Dot(v); square >= 1e-7 {
		a = math.Sqrt(square)
	} else {
		v = v.Unit()
	}
	if s.Pixdim[0] < 0 {
		spacing[2] = -spacing[2]
	}
	turn := func(p geom.Vec) geom.Vec { return p.Add(v.Cross(v.Cross(p).Add(p.Scale(a))).Scale(2)) }
	return geom.FromColumns(turn(geom.Vec{0: spacing[0]}), turn(geom.Vec{1: spacing[1]}), turn(geom.Vec{2: spacing[2]}), s.Qoffset)
}

// setOrientation fills both forms. For a sheared grid the qform is the nearest
// that it can be, without which ITK would refuse the file.
func (s *header2) setOrientation(h *raster.Header) {
	const scannerSpace = 1
	s.SformCode = int32(max(h.Space, scannerSpace))
	s.QformCode = s.SformCode
	s.Srow = [3][4]float64(h.WorldFromVoxel[:3])
	s.Qoffset = h.WorldFromVoxel.Column(3)
	spacing := h.SpacingMM()
	copy(s.Pixdim[1:], spacing[:])
	s.Pixdim[0] = math.Copysign(1, h.WorldFromVoxel.Det())
	rotation, _ := h.WorldFromVoxel.Mul(geom.Scaling(geom.Vec{1 / spacing[0], 1 / spacing[1], s.Pixdim[0] / spacing[2]})).Polar()
	s.Quatern = quaternion(rotation)
}

// quaternion returns the vector part of a rotation's unit quaternion whose real part is not negative.
func quaternion(r geom.Affine) geom.Vec {
	// Row i is the quaternion times 4 times its own i-th part, so the row with
	// the largest diagonal entry loses least to rounding.
	products := [4][4]float64{
		{1 + r[0][0] + r[1][1] + r[2][2], r[2][1] - r[1][2], r[0][2] - r[2][0], r[1][0] - r[0][1]},
		{r[2][1] - r[1][2], 1 + r[0][0] - r[1][1] - r[2][2], r[0][1] + r[1][0], r[0][2] + r[2][0]},
		{r[0][2] - r[2][0], r[0][1] + r[1][0], 1 - r[0][0] + r[1][1] - r[2][2], r[1][2] + r[2][1]},
		{r[1][0] - r[0][1], r[0][2] + r[2][0], r[1][2] + r[2][1], 1 - r[0][0] - r[1][1] + r[2][2]},
	}
	best := 0
	for i := range products {
		if products[i][i] > products[best][best] {
			best = i
		}
	}
	q := products[best]
	return geom.Vec(q[1:]).Scale(math.Copysign(0.5/math.Sqrt(q[best]), q[0]))
}
