package morph

import (
	"cmp"
	"context"
	"math"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/filter"
	"atlasd/transform"
	"atlasd/volume"
)

var tune = struct{ b1, eps, step, ws float64 }{0.5, 0.15, 0.3, 0.07}

// The filters of an iteration, along one axis. filter.cuh is built for their length.
var (
	window    = []float32{0.2, 0.2, 0.2, 0.2, 0.2}                // of the local correlation
	smoothing = []float32{0.0545, 0.2442, 0.4026, 0.2442, 0.0545} // of the force: a Gaussian of one voxel
)

const (
	// flatness is the product of two local variances below which a window counts as featureless.
	flatness = 1e-9
	// A window counts from this share inside the mask on, and in full half a window further in.
	// Around a brain without its skull lies a dark rim, which would be drawn to the air around a scalp.
	leastInMask = 0.3
)

// steps are the operations that each device has its own code for.
type steps interface {
	// describe fills in the scene's weight, mean and variance.
	describe(s *scene, mask *device.Image)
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
		for _, component := range w.MM {
			component.Clear()
		}
		return w
	}
	d := &descent{
		scene: s, steps: m.steps, scan: scan, scanFromAtlas: scanFromAtlas,
		warped: m.dev.NewImage(s.Grid), momentum: zeros(), variation: zeros(),
		scalar: m.dev.NewImage(s.Grid), vector: transform.NewWarp(m.dev, s.Grid),
	}
	if spacing := s.SpacingMM(); isFinerThan(scan.Grid, min(spacing[0], spacing[1], spacing[2])) {
		const scanSpacing = 0.75 // a little finer than the level, as interpolation blurs it again
		spacingMM = min(spacing[0], spacing[1], spacing[2])
		d.shrunk = filter.Shrink(scan, spacingMM*scanSpacing, spacingMM*blurPerSpacing)
	}
	if start != nil {
		d.warp = start.Onto(s.Grid)
	} else {
		d.warp = zeros()
	}
	return d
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
	template, err := d.steps.tally(d.template, d.weight)
	if template.gain() > 0 {
		d.scanGain = d.gain * brain.gain() / template.gain()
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

// adam holds the constants of one iteration of Adam (Kingma and Ba, 2015), which
// gives weak edges as much say as strong ones. For each component of the force f:
//
//	momentum  += gainM·(f - momentum)
//	variation += gainV·(f² - variation)
//	move       = step·momentum / (sqrt(variation) + floor), at most ±limit
//
// It has the layout of the struct Adam in morph.cu.
type adam struct{ gainM, gainV, floor, step, limit float32 }

// adamAt folds the correction for the start from 0 into the gains. Iterations count from 1.
func adamAt(iteration int) adam {
	gain := func(memory float64) float32 {
		return float32((1 - memory) / (1 - math.Pow(memory, float64(iteration))))
	}
	return adam{gain(tune.b1), gain(0.99), float32(tune.eps), float32(tune.step), float32(tune.step)}
}

// regulariser holds the terms that look at the warp alone. With J the least
// Jacobian of a voxel and its neighbours, the voxel's alarm is
//
//	urgency·(nearFold - J), from 0 to 1
//
// It cuts the step by that share, and raises the diffusion that far towards [mostDiffusion].
// It has the layout of the struct Regulariser in morph.cu.
type regulariser struct{ diffusion, nearFold, urgency float32 }

const (
	nearFold = 0.2
	// Past 1/6 a voxel would overshoot the mean of its neighbours.
	mostDiffusion = 0.15
)

// regulariserFor is stiffer on a coarse grid, where a wrong match does more harm.
func regulariserFor(w Weights, grid volume.Grid) regulariser {
	spacingMM := math.Cbrt(math.Abs(grid.WorldFromVoxel.Det()))
	return regulariser{float32(min(tune.ws*w.Smoothness*math.Sqrt(spacingMM), mostDiffusion)), nearFold, float32(2 * w.Jacobian / nearFold)}
}

// unfold smooths the warp, which it takes over, wherever it is close to a fold.
// It also returns the tally of the Jacobian within the mask.
func (m *Morpher) unfold(warp *transform.Warp) (*transform.Warp, tally, error) {
	const leastJacobian, mostRounds = 0.02, 60
	jacobian := warp.Jacobian()
	defer jacobian.Free()
	var step *transform.Warp
	defer func() { step.Free() }()
	for round := range mostRounds {
		if all, err := m.steps.tally(jacobian, nil); err != nil || all.least > leastJacobian {
			break
		}
		if step == nil {
			step = transform.NewWarp(m.dev, warp.Grid)
		}
		for _, component := range step.MM {
			component.Clear()
		}
		m.steps.update(step, warp, jacobian, regulariser{nearFold: nearFold + 0.02*float32(round), urgency: 10})
		warp, step = step, warp
		warp.JacobianInto(jacobian)
	}
	inMask, err := m.steps.tally(jacobian, m.mask)
	return warp, inMask, err
}

// tally sums up some voxels. It has the layout of the struct Tally in morph.cu.
type tally struct {
	weight, magnitude float64 // Σ weight and Σ weight·|value|
	least, most       float32
	notPositive       int64
}

func emptyTally() tally { return tally{least: math.MaxFloat32, most: -math.MaxFloat32} }

func sumOf(parts []tally) tally {
	t := emptyTally()
	for _, p := range parts {
		t = tally{t.weight + p.weight, t.magnitude + p.magnitude, min(t.least, p.least), max(t.most, p.most), t.notPositive + p.notPositive}
	}
	return t
}

func (t tally) mean() float64 { return t.magnitude / max(t.weight, 1e-9) }

// gain returns the factor that brings the mean to [meanLevel], or 0 if there is no signal.
func (t tally) gain() float32 {
	if !(t.mean() > 1e-30) {
		return 0
	}
	return float32(meanLevel / t.mean())
}
