package align

import (
	"cmp"
	"context"
	"slices"
	"time"

	"atlasd/device"
	"atlasd/morph"
	"atlasd/pipeline/verdict"
	"atlasd/transform"
	"atlasd/transform/filter"
	"atlasd/transform/sample"
	"atlasd/volume"
)

// leftOut holds what is to have no say in a morph. Each map lies in the scan's world and runs from 0 to 1, or is nil.
type leftOut struct{ missing, lesion *volume.Volume }

// gentler returns settings under which small details pull less.
func gentler(settings morph.Options) morph.Options {
	settings.Weights.Correlation *= 0.3
	settings.Weights.Smoothness *= 2
	return settings
}

// forSlices returns settings under which details pull less if the slices are thick, since many are then only interpolation.
func forSlices(settings morph.Options, scan volume.Grid) morph.Options {
	const thickMM = 4
	if mm := scan.SpacingMM(); slices.Max(mm[:]) > thickMM {
		settings.Weights.Correlation /= 2
	}
	return settings
}

// morphAround morphs a scan, and judges the outcome. If the tissue model then finds a lesion, which
// has pulled the warp aside, it morphs again without it. That uncovers more of it, so it may do so twice.
func (al *Aligner) morphAround(ctx context.Context, f *Fit, morpher *morph.Morpher, settings morph.Options, missing, known *volume.Volume) error {
	const mostMorphs, grown = 3, 1.15
	out, leftOutMM3 := leftOut{missing: missing}, 0.0
	var seen *volume.Volume
	if known != nil {
		mask := al.dev.Upload(known)
		defer mask.Free()
		var err error
		if out.lesion, err = withMargin(mask); err != nil {
			return err
		}
	}
	for morphs := 1; ; morphs++ {
		err := al.morph(ctx, f, morpher, settings, out, func() error {
			err := al.fitTissue(ctx, f, known)
			if err == nil && f.Tissue != nil && f.Quality.LesionMM3 < leftOutMM3/2 {
				// A faint lesion may escape the second look. What the morph has left out is still reported.
				f.Tissue.Free()
				err = al.fitTissue(ctx, f, seen)
			}
			return err
		})
		if err != nil {
			return err
		}
		if known != nil || morphs == mostMorphs || f.Quality.LesionMM3 <= grown*leftOutMM3 {
			f.Merge(judgeMorph(*f.Quality.Morph, morpher != al.morpher))
			return nil
		}
		leftOutMM3 = f.Quality.LesionMM3
		if out.lesion, err = withMargin(f.Tissue.Lesion); err != nil {
			return err
		}
		if seen, err = f.Tissue.Lesion.Download(); err != nil {
			return err
		}
	}
}

// morph finds the fit's warp, in place of any that it has. It then calls next, while the evidence is being gathered.
func (al *Aligner) morph(ctx context.Context, f *Fit, morpher *morph.Morpher, settings morph.Options, out leftOut, next func() error) error {
	var inNext time.Duration
	defer func(start time.Time) { f.Timings.Morph += time.Since(start) - inNext }(time.Now())
	if f.onMorph != nil {
		f.onMorph()
	}
	if ignore := out.union(); ignore != nil {
		settings.Ignore = al.dev.Upload(ignore)
		defer settings.Ignore.Free()
	}
	adopt := func(morphed morph.Result) error {
		f.dropWarp()
		f.DeviceWarp, f.Quality.Morph = morphed.Warp, &morphed.Quality
		defer addSince(&inNext, time.Now())
		return next()
	}
	if al.pairwise {
		morphed, err := morpher.Run(ctx, f.Levelled, f.AtlasFromScan, settings)
		if err != nil {
			return err
		}
		return adopt(morphed)
	}
	evidence, err := morpher.RunExamined(ctx, f.Levelled, f.AtlasFromScan, settings, adopt)
	if err == nil {
		f.Evidence, err = out.addTo(evidence, f)
	}
	return err
}

func (out leftOut) union() *volume.Volume {
	if out.missing == nil || out.lesion == nil {
		return cmp.Or(out.missing, out.lesion)
	}
	both, lesion := &volume.Volume{Grid: out.missing.Grid, Data: slices.Clone(out.missing.Data)}, sample.Linear(out.lesion)
	for i, missing := range both.Data {
		both.Data[i] = max(missing, lesion(both.WorldAt(i)))
	}
	return both
}

// addTo completes the morph's evidence with where in the atlas the scan had no say.
func (out leftOut) addTo(e *morph.Evidence, f *Fit) (*verdict.Evidence, error) {
	var from device.Fetcher
	inAtlas := func(v *volume.Volume) *volume.Volume {
		if v == nil {
			return volume.New(e.Match.Grid)
		}
		image := f.Image.Device().Upload(v)
		defer image.Free()
		return from.Fetch(transform.Resample(image, e.Match.Grid, f.ScanFromAtlas(), transform.Linear))
	}
	missing, lesion := inAtlas(out.missing), inAtlas(out.lesion)
	if from.Err != nil {
		return nil, from.Err
	}
	return verdict.NewEvidence(e.SpreadMM, e.Match, missing, lesion), nil
}

// withMargin returns a coarse map that is 1 in a mask and some 3 mm around it, since a lesion's edge is never sharp.
func withMargin(mask *device.Image) (*volume.Volume, error) {
	const spacingMM, sigmaMM = 3, 3
	wide := filter.Shrink(mask, spacingMM, sigmaMM)
	defer wide.Free()
	filter.Rescale(wide, wide, nil, filter.Mapping{Factor: 5, Most: 1})
	return wide.Download()
}
