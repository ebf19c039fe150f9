package pipeline

import (
	"context"
	"errors"
	"time"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/verdict"
	"atlasd/morph"
	"atlasd/register"
	"atlasd/transform"
	"atlasd/volume"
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

func newFit(scan *volume.Volume, a *atlas.Atlas) *fit {
	return &fit{Alignment: &Alignment{Judgement: verdict.New(), Scan: scan, Atlas: a, AtlasFromScan: geom.Identity()}}
}

func (f *fit) free() {
	f.image.Free()
	f.warp.Free()
}

func (e *Engine) fit(ctx context.Context, scan *Scan, opts Options) (*fit, error) {
	before := scan.judge()
	before.Merge(about("the reference", e.reference))
	f := newFit(scan.Frame(0), e.atlas)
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

// way is one method of aligning a scan.
type way func(context.Context, *fit, Options) error

// ways lists the methods that may suit a scan, the likeliest first.
func (e *Engine) ways(contrast Contrast, opts Options) []way {
	switch {
	case e.pairwise && opts.DOF == 6:
		// Two scans of one person, probably. A correlation between unlike contrasts can look fair and be off.
		return []way{e.fitAnyContrast, e.fitAlike}
	case e.pairwise, contrast == Unknown:
		return []way{e.fitAlike, e.fitAnyContrast}
	case contrast == T1:
		return []way{e.fitAlike}
	}
	return []way{e.fitAnyContrast}
}

// beats reports whether a fit is to be kept in place of an earlier one that was not ok.
func (f *fit) beats(earlier *fit) bool {
	if f.Verdict != verdict.Doubtful || earlier.Verdict == verdict.Failed {
		return f.Verdict != verdict.Failed
	}
	// A T1 matches about as well by either energy, and other contrasts far better by mutual information.
	const clearly = 1.25
	return f.Route == WithoutT1 && f.Quality.Affine.PatchMatch > clearly*earlier.Quality.Affine.PatchMatch
}

// route tries the ways until one is ok, and keeps the best fit.
func (e *Engine) route(ctx context.Context, f *fit, contrast Contrast, opts Options) error {
	for i, way := range e.ways(contrast, opts) {
		attempt := newFit(f.Scan, e.atlas)
		attempt.image, attempt.timings = f.image, f.timings
		err := way(ctx, attempt, opts)
		f.timings = attempt.timings
		if i == 0 || err == nil && attempt.beats(f) {
			*f, *attempt = *attempt, *f
		} else if f.Verdict == verdict.Failed && attempt.Route == ViaT1 {
			f.Merge(about("as another contrast, against the exam's T1", attempt.Judgement))
		}
		attempt.warp.Free()
		if err != nil || f.Verdict == verdict.OK {
			return err
		}
	}
	return nil
}

// fitAlike aligns a scan that has the atlas's own contrast.
func (e *Engine) fitAlike(ctx context.Context, f *fit, opts Options) error {
	affine, nonlinear := register.Options{DOF: opts.DOF}, morph.DefaultOptions()
	if e.atlas.Likeliest != nil {
		affine.Energy, nonlinear.Weights.Likelihood = register.LogLikelihood, morph.UsualLikelihood
	}
	found, err := e.fitAffine(ctx, f, affine)
	if err != nil {
		return err
	}
	f.Route, f.Judgement = ByAffine, verdict.OfAffine(found)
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

func (e *Engine) fitAffine(ctx context.Context, f *fit, opts register.Options) (register.Result, error) {
	defer f.timings.Affine.addSince(time.Now())
	found, err := e.register(ctx, f.image, opts)
	if err == nil {
		f.AtlasFromScan, f.Quality.Affine = found.AtlasFromScan, &found.Quality
	}
	return found, err
}

// fitAnyContrast aligns a scan without a morph of its own, which needs the atlas's contrast.
func (e *Engine) fitAnyContrast(ctx context.Context, f *fit, opts Options) error {
	if opts.T1 != nil && opts.T1.Verdict != verdict.Failed {
		return e.fitViaT1(ctx, f, opts.T1)
	}
	found, err := e.fitAffine(ctx, f, register.Options{DOF: opts.DOF, Energy: register.MutualInformation})
	if err != nil {
		return err
	}
	f.Route, f.Judgement = WithoutT1, verdict.OfAffine(found)
	switch onePerson := verdict.OfRigid(found); {
	case !e.pairwise:
		f.Add(verdict.Doubtful, "it was matched as a scan of another contrast than T1, with no usable T1 of the same exam, so it has only an affine")
	case !opts.AffineOnly:
		f.Add(verdict.Doubtful, "the two images were matched as differing in contrast, so there is only an affine")
	case opts.DOF == 6 || onePerson.Verdict == verdict.OK:
		f.Judgement = onePerson
	default:
		f.Add(verdict.Doubtful, "the two images differ in contrast and in their details, so the fit cannot be checked closely")
	}
	return nil
}
