package morph

import (
	"cmp"
	"context"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/filter"
	"atlasd/transform"
)

// The filters of an iteration, along one axis. morph.cu is built for their lengths.
var (
	// window is that of the local correlation.
	window = []float32{0.2, 0.2, 0.2, 0.2, 0.2}
	// smoothing, a Gaussian of 1.5 voxels, is that of the force.
	smoothing = []float32{0.0366, 0.1113, 0.2167, 0.2708, 0.2167, 0.1113, 0.0366}
)

// flatness is the product of two local variances below which a window counts as featureless.
const flatness = 1e-9

// steps are the operations that each device has its own code for.
type steps interface {
	// describe fills in the scene's weight, mean and variance. The weight rises from 0 to 1
	// as the share of a voxel's window that is in the mask rises from leastInMask, most of the way to 1.
	describe(s *scene, mask *device.Image, leastInMask float32)
	// correlate sets d.scalar to the local correlation, and d.vector to the factors of its derivative.
	correlate(d *descent)
	// differentiate turns those into d.scalar, the gain of the image terms for each unit of warped intensity.
	differentiate(d *descent, correlation, likelihood float32)
	// accelerate turns that into d.vector, a step in voxels.
	accelerate(d *descent, a adam)
	// update overwrites the step with the warp that follows from it.
	update(step, warp *transform.Warp, jacobian *device.Image, r regulariser)
	// tally sums up the values at which the weight is positive, or all if it is nil.
	tally(values, weights *device.Image) (tally, error)
}

// descent is the work at one level.
type descent struct {
	*scene
	steps         steps
	scan, shrunk  *device.Image // shrunk is nil if the scan itself is sampled
	scanFromAtlas geom.Affine
	scanGain      float32

	warp                *transform.Warp
	warped              *device.Image
	momentum, variation *transform.Warp
	// Each step of an iteration leaves its result in one of these for the next.
	scalar *device.Image
	vector *transform.Warp
}

func (m *Morpher) newDescent(spacingMM float64, scan *device.Image, scanFromAtlas geom.Affine, start *transform.Warp) *descent {
	s := m.scenes[spacingMM]
	zeros := func() *transform.Warp {
		w := transform.NewWarp(m.dev, s.Grid)
		clearWarp(w)
		return w
	}
	d := &descent{
		scene: s, steps: m.steps, scan: scan, scanFromAtlas: scanFromAtlas,
		warped: m.dev.NewImage(s.Grid), momentum: zeros(), variation: zeros(),
		scalar: m.dev.NewImage(s.Grid), vector: transform.NewWarp(m.dev, s.Grid),
	}
	const (
		slack       = 1.25 // a scan that is finer by less than this does not alias
		scanSpacing = 0.75 // a little finer than the level, as interpolation blurs it again
	)
	if levelMM := finestMM(s.Grid); finestMM(scan.Grid)*slack < levelMM {
		d.shrunk = filter.Shrink(scan, levelMM*scanSpacing, levelMM*blurPerSpacing)
	}
	if start != nil {
		d.warp = start.Onto(s.Grid)
	} else {
		d.warp = zeros()
	}
	return d
}

func clearWarp(w *transform.Warp) {
	for _, component := range w.MM {
		component.Clear()
	}
}

// finish frees everything but the warp, which it returns.
func (d *descent) finish() *transform.Warp {
	d.shrunk.Free()
	d.warped.Free()
	d.momentum.Free()
	d.variation.Free()
	d.scalar.Free()
	d.vector.Free()
	return d.warp
}

func (d *descent) sampleScan() {
	through := transform.Map{Before: geom.Identity(), Warp: d.warp, After: d.scanFromAtlas}
	transform.ResampleInto(d.warped, cmp.Or(d.shrunk, d.scan), through, transform.Linear)
}

// run returns the mean local correlation at the start of the last iteration.
func (d *descent) run(ctx context.Context, iterations int, w Weights) (correlation float64, err error) {
	d.sampleScan()
	brain, err := d.steps.tally(d.warped, d.weight)
	if err != nil {
		return 0, err
	}
	if d.weightedGain > 0 {
		d.scanGain = d.gain * brain.gain() / d.weightedGain
	}
	for i := 1; i <= iterations; i++ {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			break
		}
		if i > 1 {
			d.sampleScan()
		}
		d.steps.correlate(d)
		if i == iterations {
			var local tally
			local, err = d.steps.tally(d.scalar, d.weight)
			correlation = local.mean()
		}
		d.steps.differentiate(d, float32(w.Correlation), float32(w.Likelihood))
		d.steps.accelerate(d, adamAt(i))
		d.warp.JacobianInto(d.scalar)
		d.steps.update(d.vector, d.warp, d.scalar, regulariserFor(w, d.Grid))
		d.warp, d.vector = d.vector, d.warp
	}
	return correlation, err
}
