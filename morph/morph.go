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
	c, err := m.begin(ctx, scan, atlasFromScan, opts)
	if err != nil {
		return Result{}, err
	}
	defer c.free()
	return c.finish(ctx)
}

// RunExamined is [Morpher.Run] that also gathers the evidence. It gives the result, and with it the warp, to use.
// On a GPU the finer levels, and then use's own work, hide the time that the evidence takes.
func (m *Morpher) RunExamined(ctx context.Context, scan *device.Image, atlasFromScan geom.Affine, opts Options, use func(Result) error) (evidence *Evidence, _ error) {
	c, err := m.begin(ctx, scan, atlasFromScan, opts)
	if err != nil {
		return nil, err
	}
	defer c.free()
	found := make(chan *transform.Warp, 1)
	err = m.dev.SideBySide(func() error {
		defer close(found)
		result, err := c.finish(ctx)
		if err != nil {
			return err
		}
		found <- c.warp
		return use(result)
	}, func(dev *device.Device) (err error) {
		s := c.subject.on(dev)
		defer s.free()
		evidence, err = m.on(dev).examine(ctx, s, found, opts)
		return err
	})
	return evidence, err
}

// course is one morph on its way through the levels.
type course struct {
	*Morpher
	opts        Options
	subject     *subject
	warp        *transform.Warp // of the last level that was taken, or nil
	correlation float64
}

// coarseLevels is the number of levels before which the scan is evened out. Under the affine
// alone, anatomy that is out of place passes for bias. After one level it no longer does.
const coarseLevels = 2

// begin takes the coarse levels.
func (m *Morpher) begin(ctx context.Context, scan *device.Image, atlasFromScan geom.Affine, opts Options) (*course, error) {
	if err := m.check(atlasFromScan, opts); err != nil {
		return nil, err
	}
	if err := m.prepare(opts.Levels); err != nil {
		return nil, err
	}
	c := &course{Morpher: m, opts: opts, subject: newSubject(scan, atlasFromScan, opts.Ignore)}
	for level := range min(len(opts.Levels), coarseLevels) {
		err := c.subject.evenOut(m.brightness, cmp.Or(c.warp, opts.Start))
		if err == nil {
			err = c.take(ctx, level)
		}
		if err != nil {
			c.free()
			return nil, err
		}
	}
	return c, nil
}

// finish takes the other levels, and waits for them.
func (c *course) finish(ctx context.Context) (Result, error) {
	for level := coarseLevels; level < len(c.opts.Levels); level++ {
		if err := c.take(ctx, level); err != nil {
			return Result{}, err
		}
	}
	likeness, err := c.subject.likeness(c.brightness, c.warp)
	if err != nil {
		return Result{}, err
	}
	result, err := c.Mend(c.warp)
	result.Quality.Correlation, result.Quality.Likeness = c.correlation, likeness
	return result, err
}

func (c *course) take(ctx context.Context, level int) error {
	levels, judged := c.opts.Levels, min(len(c.opts.Levels), 3)
	d := c.newDescent(levels[level].SpacingMM, c.subject, cmp.Or(c.warp, c.opts.Start))
	c.warp.Free()
	match, err := 0.0, d.run(ctx, levels[level].Iterations, c.opts.Weights)
	if err == nil && level >= len(levels)-judged {
		match, err = d.match()
	}
	c.warp, c.correlation = d.finish(), c.correlation+match/float64(judged)
	return err
}

func (c *course) free() {
	c.warp.Free()
	c.subject.free()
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
