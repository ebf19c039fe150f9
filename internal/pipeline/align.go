package pipeline

import (
	"context"
	"errors"
	"time"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/verdict"
	"atlasd/morph"
	"atlasd/register"
	"atlasd/transform"
)

// Options say how far to align. The zero value is a full affine and a morph.
type Options struct {
	AffineOnly bool `json:"affine_only"`
	// DOF is the affine's degrees of freedom: 6, 9, or 12 (also 0).
	DOF int `json:"dof,omitempty"`
	// T1 is the same exam's T1, through which other contrasts reach the atlas. It may be nil.
	T1 *Alignment `json:"-"`
}

// Align aligns a scan and writes nothing. A scan that does not fit gets a
// verdict; an error comes from the device or the context.
func (e *Engine) Align(ctx context.Context, scan *Scan, opts Options) (*Alignment, error) {
	f, err := e.fit(ctx, scan, opts)
	if err != nil {
		return nil, err
	}
	f.free()
	return f.Alignment, nil
}

// fit is an alignment whose scan and warp are still on the device.
type fit struct {
	*Alignment
	image   *device.Image
	warp    *transform.Warp
	timings Timings
}

func (f *fit) free() {
	f.image.Free()
	f.warp.Free()
}

func (e *Engine) fit(ctx context.Context, scan *Scan, opts Options) (*fit, error) {
	before := scan.judge()
	f := &fit{Alignment: &Alignment{Judgement: verdict.New(), Scan: scan.Frame(0), Atlas: e.atlas, AtlasFromScan: geom.Identity()}}
	if before.Verdict != verdict.Failed {
		f.image = e.dev.Upload(f.Scan)
		if err := e.route(ctx, f, scan.Contrast, opts); errors.Is(err, register.ErrEmpty) {
			f.Add(verdict.Failed, "%v", err)
		} else if err != nil {
			f.free()
			return nil, err
		}
	}
	f.Merge(before)
	return f, nil
}

// route takes the way to the atlas that suits the contrast.
func (e *Engine) route(ctx context.Context, f *fit, contrast Contrast, opts Options) error {
	if e.pairwise {
		contrast = Unknown // whatever it is, the other image may share it
	}
	if contrast == Other || contrast == EPI {
		return e.fitAnyContrast(ctx, f, opts)
	}
	if err := e.fitAlike(ctx, f, opts); err != nil || f.Verdict == verdict.OK || contrast == T1 {
		return err
	}
	other := &fit{Alignment: &Alignment{Judgement: verdict.New(), Scan: f.Scan, Atlas: e.atlas}, image: f.image, timings: f.timings}
	err := e.fitAnyContrast(ctx, other, opts)
	if err == nil && (other.Verdict == verdict.OK || other.Verdict == verdict.Doubtful && f.Verdict == verdict.Failed) {
		*f, *other = *other, *f
	}
	other.warp.Free()
	return err
}

// likelihoodWeight is the say of a probabilistic atlas's intensity model in the morph.
const likelihoodWeight = 0.3

// fitAlike aligns a scan that has the atlas's own contrast.
func (e *Engine) fitAlike(ctx context.Context, f *fit, opts Options) error {
	affine, nonlinear := register.Options{DOF: opts.DOF}, morph.DefaultOptions()
	if e.atlas.Likeliest != nil {
		affine.Energy, nonlinear.Weights.Likelihood = register.LogLikelihood, likelihoodWeight
	}
	if err := e.fitAffine(ctx, f, affine); err != nil {
		return err
	}
	f.Route = ByAffine
	if opts.AffineOnly || f.Verdict == verdict.Failed {
		return nil
	}
	defer f.timings.Morph.addSince(time.Now())
	morphed, err := e.morph(ctx, f, nonlinear)
	if err != nil {
		return err
	}
	f.Route, f.warp, f.Quality.Morph = ByMorph, morphed.Warp, &morphed.Quality
	f.Merge(verdict.OfMorph(morphed.Quality))
	f.Warp, err = f.warp.Download()
	return err
}

func (e *Engine) fitAffine(ctx context.Context, f *fit, opts register.Options) error {
	defer f.timings.Affine.addSince(time.Now())
	affine, err := e.register(ctx, f.image, opts)
	if err != nil {
		return err
	}
	f.AtlasFromScan, f.Quality.Affine = affine.AtlasFromScan, &affine.Quality
	f.Merge(verdict.OfAffine(affine))
	return nil
}

// fitAnyContrast aligns a scan without a morph of its own, which needs the atlas's contrast.
func (e *Engine) fitAnyContrast(ctx context.Context, f *fit, opts Options) error {
	if opts.T1 != nil && opts.T1.Verdict != verdict.Failed {
		return e.fitViaT1(ctx, f, opts.T1)
	}
	if err := e.fitAffine(ctx, f, register.Options{DOF: opts.DOF, Energy: register.MutualInformation}); err != nil {
		return err
	}
	f.Route = WithoutT1
	if !e.pairwise {
		f.Add(verdict.Doubtful, "the scan is not a T1 and has none from the same exam to go by, so it has only an affine")
	} else if !opts.AffineOnly {
		f.Add(verdict.Doubtful, "the two images differ in contrast, so there is only an affine")
	}
	return nil
}
