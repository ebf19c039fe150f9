package align

import (
	"context"

	"atlasd/morph"
	"atlasd/pipeline/tissue"
	"atlasd/pipeline/verdict"
	"atlasd/register"
	"atlasd/transform"
)

// way is one method of aligning a scan.
type way func(context.Context, *Fit, Options) error

// ways lists the methods that may suit a scan, the likeliest first.
func (al *Aligner) ways(contrast Contrast, opts Options) []way {
	switch {
	case al.pairwise && opts.DOF == 6:
		// Two scans of one person, probably. A correlation between unlike contrasts can look fair and be off.
		return []way{al.fitAnyContrast, al.fitAlike}
	case al.pairwise, contrast == Unknown:
		return []way{al.fitAlike, al.fitAnyContrast}
	case contrast == T1 && al.canRedraw() && !opts.AffineOnly:
		return []way{al.fitAlike, al.fitOwnContrast}
	case contrast == T1:
		return []way{al.fitAlike}
	}
	return []way{al.fitAnyContrast}
}

// beyondDoubt reports whether no other way need be tried. A FLAIR can pass for a poor T1.
func (f *Fit) beyondDoubt(pairwise bool) bool {
	const usualCorrelation = 0.65
	return f.Verdict == verdict.OK && (f.Route != ByMorph || pairwise || f.Quality.Morph.Correlation >= usualCorrelation)
}

// beats reports whether a fit is to be kept in place of an earlier one that was not beyond doubt.
func (f *Fit) beats(earlier *Fit) bool {
	// A T1 matches about as well by either way, and other contrasts far better by their own.
	const clearly, slightly = 1.25, 1.03
	switch {
	case f.Verdict == verdict.Failed || earlier.Verdict == verdict.Failed:
		return f.Verdict != verdict.Failed
	case f.Route != ViaT1 && f.Quality.Morph != nil && earlier.Quality.Morph != nil:
		return f.Quality.Morph.Likeness > slightly*earlier.Quality.Morph.Likeness
	}
	return f.Verdict == verdict.OK || f.Route == WithoutT1 && f.Quality.Affine.PatchMatch > clearly*earlier.Quality.Affine.PatchMatch
}

// route tries the ways until one is ok, and keeps the best fit.
func (al *Aligner) route(ctx context.Context, f *Fit, opts Options) error {
	for i, way := range al.ways(f.contrast, opts) {
		attempt := newFit(f.Scan, f.contrast, al.atlas)
		attempt.Image, attempt.Levelled, attempt.Timings, attempt.onMorph = f.Image, f.Levelled, f.Timings, opts.OnMorph
		err := way(ctx, attempt, opts)
		f.Timings = attempt.Timings
		if i == 0 || err == nil && attempt.beats(f) {
			*f, *attempt = *attempt, *f
		} else if f.Verdict == verdict.Failed && attempt.Route == ViaT1 {
			f.Merge(attempt.Judgement.About("as another contrast, against the exam's T1"))
		}
		attempt.dropWarp()
		if err != nil {
			return err
		}
		if f.beyondDoubt(al.pairwise) {
			break
		}
	}
	// No other way would mend these.
	if f.Verdict != verdict.Failed && f.Route != ViaT1 {
		f.Merge(judgeHeader(f.AtlasFromScan))
		if !al.pairwise || f.Route != WithoutT1 {
			f.Merge(judgeCoverage(*f.Quality.Affine))
		}
	}
	return nil
}

// fitAlike aligns a scan that has the atlas's own contrast.
func (al *Aligner) fitAlike(ctx context.Context, f *Fit, opts Options) error {
	affine := register.Options{DOF: opts.DOF, Start: opts.startAffine()}
	if al.atlas.Likeliest != nil {
		affine.Energy = register.LogLikelihood
	}
	found, err := al.fitAffine(ctx, f, affine)
	if err != nil {
		return err
	}
	f.Route, f.Judgement = ByAffine, judgeAffine(found, !opts.AffineOnly)
	onePerson := found.Quality.PatchAgreement >= sameFolds.doubtful
	if al.pairwise && opts.DOF == 6 && !onePerson {
		f.Add(verdict.Doubtful, "the folds of the two brains do not line up (%.2f): they may not show the same head", found.Quality.PatchAgreement)
	}
	if opts.AffineOnly || f.Verdict == verdict.Failed {
		return nil
	}
	if err := al.prepareMorph(); err != nil {
		return err
	}
	settings := opts.morphSettings(al.atlas)
	if opts.Start != nil && opts.Start.Field != nil {
		f.AtlasFromScan, settings.Start = opts.Start.FixedFromMoving, transform.UploadField(al.dev, opts.Start.Field)
		defer settings.Start.Free()
	}
	// What changes in one person's brain is smooth, and the rest is noise.
	rescan := al.pairwise && onePerson
	if rescan {
		settings = gentler(settings)
		settings.Weights.Difference = 0
	}
	f.Route = ByMorph
	err = al.morphWithinSkull(ctx, f, settings, found.Missing, opts.Lesion)
	if err == nil && rescan && found.Missing == nil && opts.Lesion == nil {
		err = al.symmetrise(ctx, f, settings)
	}
	return err
}

// fitOwnContrast morphs a scan to the atlas as it would look in that scan's contrast. That may be a T1's
// after all, which at low field or in much noise misleads the search by correlation.
func (al *Aligner) fitOwnContrast(ctx context.Context, f *Fit, opts Options) error {
	found, err := al.fitAffine(ctx, f, register.Options{DOF: opts.DOF, Energy: register.MutualInformation, Brief: f.contrast == T1})
	if err != nil {
		return err
	}
	if f.Route, f.Judgement = WithoutT1, judgeAffine(found, true); f.Verdict == verdict.Failed {
		return nil
	}
	rough, err := al.modelTissue(ctx, f, tissue.Options{Coarse: true})
	if rough == nil {
		return err
	}
	defer rough.Free()
	if looksT1Weighted(rough) {
		if f.contrast != Other {
			f.Route = ByMorph
		}
		if err := al.prepareMorph(); err != nil {
			return err
		}
		return al.morphWithinSkull(ctx, f, opts.morphSettings(al.atlas), found.Missing, opts.Lesion)
	}
	redrawn := al.redrawn(rough)
	morpher, err := morph.New(al.dev, redrawn)
	if err != nil {
		return err
	}
	defer morpher.Close()
	// A template of three tissues has less to say than the T1's.
	return al.morphAround(ctx, f, morpher, gentler(opts.morphSettings(redrawn)), found.Missing, opts.Lesion)
}

// fitAnyContrast aligns a scan through the exam's T1, or else by itself. EPI is too distorted and too coarse for a morph.
func (al *Aligner) fitAnyContrast(ctx context.Context, f *Fit, opts Options) error {
	if opts.T1 != nil && opts.T1.Verdict != verdict.Failed {
		if err := al.fitViaT1(ctx, f, opts.T1); err != nil || f.Verdict == verdict.Failed || f.DeviceWarp == nil || f.contrast == EPI {
			return err
		}
		return al.fitTissue(ctx, f, opts.Lesion)
	}
	if al.canRedraw() && !opts.AffineOnly && f.contrast != EPI {
		return al.fitOwnContrast(ctx, f, opts)
	}
	found, err := al.fitAffine(ctx, f, register.Options{DOF: opts.DOF, Energy: register.MutualInformation})
	if err != nil {
		return err
	}
	f.Route, f.Judgement = WithoutT1, judgeAffine(found, false)
	switch onePerson := judgeRigid(found.Quality); {
	case !al.pairwise:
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
