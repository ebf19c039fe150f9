// Package morph finds the nonlinear warp that remains between a scan and an atlas after the affine.
//
// The warp has one displacement for each atlas voxel. From coarse to fine, each
// iteration composes it with a small, smooth step down the energy, whose terms [Weights] names.
package morph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/geom"
	"atlasd/transform"
	"atlasd/volume"
)

// Level is one resolution of the descent. It is never finer than the atlas.
type Level struct {
	SpacingMM  float64
	Iterations int
}

// Weights scale the terms of the energy. A term with weight 0 is left out.
type Weights struct {
	// Correlation rewards the squared correlation of scan and template around each voxel.
	Correlation float64
	// Difference penalises the squared difference of their intensities.
	Difference float64
	// Likelihood rewards the log-likelihood of the scan under a probabilistic atlas.
	Likelihood float64
	// Smoothness penalises the squared gradient of the displacement. Past 2 it changes little.
	Smoothness float64
	// Jacobian adds to that penalty, and holds back the other terms, where the warp nears a fold or a tear.
	Jacobian float64
}

const (
	// UsualLikelihood is the weight of that term for a scan with a probabilistic atlas's contrast.
	UsualLikelihood = 0.3
	// PairDifference is the weight of that term between two scans. An average of many
	// has another contrast than any one, and so much weight would shrink its darker nuclei.
	PairDifference = 16
)

// Options steer one morph.
type Options struct {
	Levels  []Level
	Weights Weights
	// Start is a warp to go on from, on the same device and any grid, or nil.
	Start *transform.Warp
	// Ignore is nil, or an image in the scan's world that is 1 where the scan is to have no say, as in a lesion.
	Ignore *device.Image
}

// DefaultOptions returns the settings for T1-weighted scans.
func DefaultOptions() Options {
	return Options{
		Levels:  []Level{{7, 30}, {4, 50}, {2, 30}, {1, 12}},
		Weights: Weights{Correlation: 1, Difference: 5, Smoothness: 1, Jacobian: 1},
	}
}

// Result is a warp without folds, unless its Quality says otherwise.
type Result struct {
	// Warp is on the atlas grid: the atlas's point p lies at scanFromAtlas(p + u(p)). The caller frees it.
	Warp    *transform.Warp
	Quality Quality
}

// Quality holds the evidence for a warp, over the atlas's mask.
type Quality struct {
	// Correlation is the mean squared local correlation, averaged over the three finest levels, from 0 to 1.
	Correlation float64 `json:"correlation"`
	// Likeness is the correlation of scan and template deep in the mask, in voxels of
	// 6 mm. A morph can make any texture match in its details, but not on that scale.
	Likeness float64 `json:"likeness"`
	// Folds counts the voxels at which the Jacobian is not positive.
	Folds int `json:"folds"`
	// MinJacobian and MaxJacobian bound the local change of volume, the affine aside.
	MinJacobian float64 `json:"min_jacobian"`
	MaxJacobian float64 `json:"max_jacobian"`
}

// Morpher morphs scans to one atlas, one at a time.
type Morpher struct {
	dev    *device.Device
	steps  steps
	atlas  *atlas.Atlas
	region volume.Grid // the part of the atlas grid that is worked on
	mask   *device.Image
	scenes map[float64]*scene // by spacing
	// white is the brightness of the template's white matter.
	white      float32
	brightness *brightness
}

// New prepares an atlas on a device.
func New(dev *device.Device, a *atlas.Atlas) (*Morpher, error) {
	region, ok := regionAround(a.Mask)
	if !ok {
		return nil, errors.New("the atlas's mask is empty")
	}
	white := whiteLevel(a.Template, a.Mask)
	if !(white > 0) {
		return nil, errors.New("the atlas's template is empty within its mask")
	}
	m := &Morpher{white: white, dev: dev, steps: new(cpuSteps), atlas: a, region: region, mask: dev.Upload(a.Mask), scenes: map[float64]*scene{}}
	if dev.Kind() == device.GPU {
		m.steps = gpuSteps{dev.Stream()}
	}
	if err := m.prepare(DefaultOptions().Levels); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// on returns the morpher for the other device of [device.Device.SideBySide]. It needs no closing.
func (m *Morpher) on(dev *device.Device) *Morpher {
	lent := *m
	if lent.dev = dev; dev.Kind() == device.GPU {
		lent.steps = gpuSteps{dev.Stream()}
	}
	return &lent
}

// Close releases the morpher's memory on the device.
func (m *Morpher) Close() {
	m.mask.Free()
	for _, s := range m.scenes {
		s.free()
	}
}

// Run morphs a scan that is on the morpher's device.
func (m *Morpher) Run(ctx context.Context, scan *device.Image, atlasFromScan geom.Affine, opts Options) (Result, error) {
	o, err := m.run(ctx, scan, atlasFromScan, opts)
	if err != nil {
		return Result{}, err
	}
	defer o.free()
	return m.conclude(o)
}

// RunExamined is [Morpher.Run] that also gathers the evidence. It gives the result,
// and with it the warp, to use, whose own work on a GPU then hides the time that this takes.
func (m *Morpher) RunExamined(ctx context.Context, scan *device.Image, atlasFromScan geom.Affine, opts Options, use func(Result) error) (evidence *Evidence, _ error) {
	o, err := m.run(ctx, scan, atlasFromScan, opts)
	if err != nil {
		return nil, err
	}
	defer o.free()
	err = m.dev.SideBySide(func() error {
		result, err := m.conclude(o)
		if err != nil {
			return err
		}
		return use(result)
	}, func(dev *device.Device) (err error) {
		s := o.subject.on(dev)
		defer s.free()
		evidence, err = m.on(dev).examine(ctx, s, o.warp.On(dev), opts)
		return err
	})
	return evidence, err
}

// outcome is what the descents leave.
type outcome struct {
	subject               *subject
	warp                  *transform.Warp // of the last level
	correlation, likeness float64
}

func (o outcome) free() {
	o.warp.Free()
	o.subject.free()
}

func (m *Morpher) conclude(o outcome) (Result, error) {
	result, err := m.Mend(o.warp)
	result.Quality.Correlation, result.Quality.Likeness = o.correlation, o.likeness
	return result, err
}

func (m *Morpher) run(ctx context.Context, scan *device.Image, atlasFromScan geom.Affine, opts Options) (o outcome, err error) {
	if err := m.check(atlasFromScan, opts); err != nil {
		return o, err
	}
	if err := m.prepare(opts.Levels); err != nil {
		return o, err
	}
	o.subject = newSubject(scan, atlasFromScan, opts.Ignore)
	if o.warp, o.correlation, err = m.descend(ctx, o.subject, opts); err == nil {
		o.likeness, err = o.subject.likeness(m.brightness, o.warp)
	}
	if err != nil {
		o.free()
	}
	return o, err
}

// descend returns the warp of the last level, and [Quality.Correlation].
func (m *Morpher) descend(ctx context.Context, s *subject, opts Options) (warp *transform.Warp, correlation float64, _ error) {
	judged := min(len(opts.Levels), 3)
	for i, level := range opts.Levels {
		// Under the affine alone, anatomy that is out of place passes for bias. After one level it no longer does.
		if i <= 1 {
			if err := s.evenOut(m.brightness, cmp.Or(warp, opts.Start)); err != nil {
				warp.Free()
				return nil, 0, err
			}
		}
		d := m.newDescent(level.SpacingMM, s, cmp.Or(warp, opts.Start))
		warp.Free()
		match, err := 0.0, d.run(ctx, level.Iterations, opts.Weights)
		if err == nil && i >= len(opts.Levels)-judged {
			match, err = d.match()
		}
		if warp = d.finish(); err != nil {
			warp.Free()
			return nil, 0, err
		}
		correlation += match / float64(judged)
	}
	return warp, correlation, nil
}

// Mend returns a copy of a warp on the atlas grid, with any folds smoothed out, and the figures of its Jacobian.
func (m *Morpher) Mend(warp *transform.Warp) (Result, error) {
	whole, jacobians, err := m.unfold(warp.Onto(m.atlas.Grid()))
	if err != nil {
		whole.Free()
		return Result{}, err
	}
	return Result{Warp: whole, Quality: Quality{Folds: int(jacobians.notPositive), MinJacobian: float64(jacobians.least), MaxJacobian: float64(jacobians.most)}}, nil
}

func (m *Morpher) check(atlasFromScan geom.Affine, opts Options) error {
	w := opts.Weights
	switch {
	case !atlasFromScan.Invertible():
		return errors.New("the affine is singular")
	case len(opts.Levels) == 0:
		return errors.New("a morph needs at least one level")
	case !(min(w.Correlation, w.Difference, w.Likelihood, w.Smoothness, w.Jacobian) >= 0) || math.IsInf(w.Correlation+w.Difference+w.Likelihood+w.Jacobian, 0):
		return fmt.Errorf("the weights %+v must be finite and not negative", w)
	case w.Likelihood > 0 && m.atlas.Likeliest == nil:
		return errors.New("the log-likelihood needs a probabilistic atlas")
	}
	for _, level := range opts.Levels {
		if !(level.SpacingMM > 0) || level.Iterations < 1 {
			return fmt.Errorf("the level %+v needs a positive spacing and at least one iteration", level)
		}
	}
	return nil
}
