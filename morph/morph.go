// Package morph finds the nonlinear warp that remains between a scan and an atlas after the affine.
//
// The warp has one displacement for each atlas voxel. From coarse to fine, each
// iteration composes it with a small, smooth step down the energy, whose terms [Weights] names.
package morph

import (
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
	// Likelihood rewards the log-likelihood of the scan under a probabilistic atlas.
	Likelihood float64
	// Smoothness penalises the squared gradient of the displacement. Past 2 it changes little.
	Smoothness float64
	// Jacobian adds to that penalty, and holds back the other terms, where the warp nears a fold.
	Jacobian float64
}

// UsualLikelihood is the weight of that term for a scan with a probabilistic atlas's contrast.
const UsualLikelihood = 0.3

// Options steer one morph.
type Options struct {
	Levels  []Level
	Weights Weights
	// Start is a warp to go on from, on the same device and any grid, or nil.
	Start *transform.Warp
}

// DefaultOptions returns the settings for T1-weighted scans.
func DefaultOptions() Options {
	return Options{
		Levels:  []Level{{4, 50}, {2, 30}, {1, 12}},
		Weights: Weights{Correlation: 1, Smoothness: 1, Jacobian: 1},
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
	// Correlation is the mean squared local correlation, averaged over the levels, from 0 to 1.
	Correlation float64 `json:"correlation"`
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
}

// New prepares an atlas on a device.
func New(dev *device.Device, a *atlas.Atlas) (*Morpher, error) {
	region, ok := regionAround(a.Mask)
	if !ok {
		return nil, errors.New("the atlas's mask is empty")
	}
	m := &Morpher{dev: dev, steps: new(cpuSteps), atlas: a, region: region, mask: dev.Upload(a.Mask), scenes: map[float64]*scene{}}
	if dev.Kind() == device.GPU {
		m.steps = gpuSteps{dev.Stream()}
	}
	m.prepare(DefaultOptions().Levels)
	if err := dev.Sync(); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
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
	if err := m.check(atlasFromScan, opts); err != nil {
		return Result{}, err
	}
	m.prepare(opts.Levels)
	var quality Quality
	warp := opts.Start
	for _, level := range opts.Levels {
		d := m.newDescent(level.SpacingMM, scan, atlasFromScan.Inverse(), warp)
		if warp != opts.Start {
			warp.Free()
		}
		correlation, err := d.run(ctx, level.Iterations, opts.Weights)
		warp = d.finish()
		if err != nil {
			warp.Free()
			return Result{}, err
		}
		quality.Correlation += correlation / float64(len(opts.Levels))
	}
	defer warp.Free()

	whole, jacobians, err := m.unfold(warp.Onto(m.atlas.Grid()))
	if err != nil {
		whole.Free()
		return Result{}, err
	}
	quality.Folds, quality.MinJacobian, quality.MaxJacobian = int(jacobians.notPositive), float64(jacobians.least), float64(jacobians.most)
	return Result{whole, quality}, nil
}

func (m *Morpher) check(atlasFromScan geom.Affine, opts Options) error {
	w := opts.Weights
	switch {
	case !atlasFromScan.Invertible():
		return errors.New("the affine is singular")
	case len(opts.Levels) == 0:
		return errors.New("a morph needs at least one level")
	case !(min(w.Correlation, w.Likelihood, w.Smoothness, w.Jacobian) >= 0) || math.IsInf(w.Correlation+w.Likelihood+w.Jacobian, 0):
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
