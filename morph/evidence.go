package morph

import (
	"cmp"
	"context"
	"math"
	"slices"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/simd"
	"atlasd/transform"
	"atlasd/transform/filter"
	"atlasd/volume"
)

// Evidence says how well founded each part of a warp is. Its maps share a coarse grid in the atlas.
type Evidence struct {
	// SpreadMM is how far from the warp coarse morphs end that start a few millimetres aside in several directions.
	// It is large where the images leave the match open, or allow another.
	SpreadMM *volume.Volume
	// Match is the squared local correlation, as a share of its mean over the mask.
	Match *volume.Volume
}

const (
	pushMM   = 3.6
	pushSide = pushMM / 1.7320508 // along each axis
	// The evidence is about boxes, which are wider than a gyrus.
	evidenceSpacingMM, evidenceSigmaMM = 6, 7
)

// pushes point to the corners of a tetrahedron.
var pushes = [...]geom.Vec{
	{pushSide, pushSide, pushSide}, {pushSide, -pushSide, -pushSide}, {-pushSide, pushSide, -pushSide}, {-pushSide, -pushSide, pushSide},
}

// examine gathers the evidence for a warp, which it needs only near its end. It gives nil if none comes.
func (m *Morpher) examine(ctx context.Context, s *subject, warps <-chan *transform.Warp, opts Options) (*Evidence, error) {
	const iterations = 20
	grid, coarse := filter.Coarser(m.region, evidenceSpacingMM), opts.Levels[:min(len(opts.Levels), coarseLevels)]
	var from device.Fetcher
	summary := func(image *device.Image, sigmaMM float64) *volume.Volume {
		smooth := filter.Shrink(image, evidenceSpacingMM, sigmaMM)
		defer smooth.Free()
		return from.Fetch(transform.Resample(smooth, grid, transform.AffineMap(geom.Identity()), transform.Linear))
	}
	masks := map[float64]*volume.Volume{} // by sigma
	// local overwrites an image, and returns its local mean within the mask. Far from the mask it tends to beyond.
	local := func(image, mask *device.Image, sigmaMM float64, beyond float32) *volume.Volume {
		filter.Rescale(image, image, mask, filter.Mapping{Factor: 1, Least: -math.MaxFloat32, Most: math.MaxFloat32})
		if masks[sigmaMM] == nil {
			masks[sigmaMM] = summary(mask.On(m.dev), sigmaMM)
		}
		mean, inMask := summary(image, sigmaMM), masks[sigmaMM]
		if from.Err != nil {
			return nil
		}
		for i, share := range inMask.Data {
			const faint = 0.01
			mean.Data[i] = (mean.Data[i] + faint*beyond) / (share + faint)
		}
		return mean
	}
	// displacement frees a descent, and returns the local means of its warp.
	displacement := func(d *descent) (means [3]*volume.Volume) {
		for axis, mm := range d.warp.MM {
			means[axis] = local(mm, d.mask, evidenceSigmaMM, 0)
		}
		d.finish().Free()
		return means
	}
	var ends [len(pushes)][3]*volume.Volume
	for i, push := range pushes {
		pushed := *s
		pushed.scanFromAtlas = s.scanFromAtlas.Mul(geom.Translation(push))
		var d *descent
		for _, level := range coarse {
			var before *transform.Warp
			if d != nil {
				before = d.finish()
			}
			d = m.newDescent(level.SpacingMM, &pushed, before)
			before.Free()
			from.Err = cmp.Or(from.Err, d.run(ctx, iterations, opts.Weights))
		}
		ends[i] = displacement(d)
	}
	warp := <-warps
	if warp == nil {
		return nil, nil
	}
	warp = warp.On(m.dev)
	found := displacement(m.newDescent(coarse[len(coarse)-1].SpacingMM, s, warp))
	d := m.newDescent(opts.Levels[len(opts.Levels)/2].SpacingMM, s, warp)
	mean, err := d.match()
	match := local(d.scalar, d.mask, evidenceSpacingMM/2, float32(mean))
	d.finish().Free()
	if err = cmp.Or(err, from.Err); err != nil {
		return nil, err
	}
	for i := range match.Data {
		match.Data[i] /= float32(max(mean, 1e-3))
	}
	return &Evidence{spreadOf(ends, found), match}, nil
}

// spreadOf returns the root mean square distance of the places where the pushed warps end from that which was found.
func spreadOf(ends [len(pushes)][3]*volume.Volume, found [3]*volume.Volume) *volume.Volume {
	spread := volume.New(found[0].Grid)
	off, ones := make([]float32, spread.Len()), slices.Repeat([]float32{1}, spread.Len())
	for k, push := range pushes {
		for axis, mm := range push {
			simd.Combine(off, [][]float32{ones, ends[k][axis].Data, found[axis].Data}, []float32{float32(mm), 1, -1})
			simd.Multiply(off, off, off)
			simd.AddScaled(spread.Data, off, 1)
		}
	}
	for i, squares := range spread.Data {
		spread.Data[i] = sqrt(squares / float32(len(pushes)))
	}
	return spread
}
