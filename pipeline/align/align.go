// Package align takes a scan to an affine, a warp and a verdict. It is the only
// driver of the search and the morph, and it knows no files.
package align

import (
	"context"
	"errors"
	"time"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/geom"
	"atlasd/morph"
	"atlasd/pipeline/tissue"
	"atlasd/pipeline/verdict"
	"atlasd/register"
	"atlasd/transform"
	"atlasd/transform/filter"
	"atlasd/volume"
)

// Options say how far to align. The zero value is a full affine and a morph.
type Options struct {
	AffineOnly bool `json:"affine_only"`
	// DOF is the affine's degrees of freedom: 6, 9, or 12 (also 0).
	DOF int `json:"dof,omitempty"`
	// T1 is the same exam's T1, through which other contrasts reach the atlas. It may be nil.
	T1 *Alignment `json:"-"`
	// Lesion is nil, or 1 where the scan is to have no say, on any grid in its world. No other lesion is then looked for.
	Lesion *volume.Volume `json:"-"`
	// Start, if set, limits the search to its neighbourhood. If it has a field, the morph goes on from there.
	Start *transform.Registration `json:"-"`
	// Tune, if set, changes the morph's usual settings.
	Tune func(*morph.Options) `json:"-"`
	// OnMorph, if set, is called as each morph begins. A GPU then leaves the host idle for a while.
	OnMorph func() `json:"-"`
}

func (o Options) startAffine() *geom.Affine {
	if o.Start == nil {
		return nil
	}
	return &o.Start.FixedFromMoving
}

// morphSettings returns the settings for a morph to a template, with the term that a probabilistic atlas adds.
func (o Options) morphSettings(to *atlas.Atlas) morph.Options {
	settings := morph.DefaultOptions()
	if to.Name == atlas.Individual {
		settings.Weights.Difference = morph.PairDifference
	}
	if to.Likeliest != nil {
		settings.Weights.Likelihood = morph.UsualLikelihood
	}
	if o.Tune != nil {
		o.Tune(&settings)
	}
	return settings
}

// Aligner keeps an atlas ready on a device. Each part is prepared when it is first needed.
//
// Like its device, it serves one goroutine at a time. After an error for which
// [device.IsFault] holds, both must be closed.
type Aligner struct {
	dev   *device.Device
	atlas *atlas.Atlas
	// pairwise says that the atlas is just another scan.
	pairwise bool
	// reference is what is amiss with that scan.
	reference verdict.Judgement

	search   *register.Search
	morpher  *morph.Morpher
	tissue   *tissue.Model
	uploaded map[*volume.Volume]*device.Image
}

// New returns an aligner to an atlas.
func New(dev *device.Device, a *atlas.Atlas) *Aligner {
	return &Aligner{dev: dev, atlas: a, uploaded: map[*volume.Volume]*device.Image{}}
}

// NewPair returns an aligner for which an image of any contrast plays the atlas.
func NewPair(dev *device.Device, reference Image) *Aligner {
	al := New(dev, atlas.FromImage(levelled(reference.Frame(0))))
	al.pairwise, al.reference = true, reference.judge()
	return al
}

// Atlas returns what scans are aligned to.
func (al *Aligner) Atlas() *atlas.Atlas { return al.atlas }

// Pairwise reports whether the atlas is just another scan.
func (al *Aligner) Pairwise() bool { return al.pairwise }

// Prepare does now what the first scan would otherwise wait for.
func (al *Aligner) Prepare() error { return errors.Join(al.prepareSearch(), al.prepareMorph()) }

func (al *Aligner) prepareSearch() (err error) {
	if al.search == nil {
		al.search, err = register.NewSearch(al.dev, al.atlas)
	}
	return err
}

func (al *Aligner) prepareMorph() (err error) {
	if al.morpher == nil {
		al.morpher, err = morph.New(al.dev, al.atlas)
	}
	return err
}

// Close frees what the aligner holds on the device, which stays open.
func (al *Aligner) Close() {
	if al.search != nil {
		al.search.Close()
	}
	if al.morpher != nil {
		al.morpher.Close()
	}
	if al.tissue != nil {
		al.tissue.Close()
	}
	for _, image := range al.uploaded {
		image.Free()
	}
}

// Resident returns one of the atlas's volumes on the device, where it stays until the aligner is closed.
func (al *Aligner) Resident(v *volume.Volume) *device.Image {
	if al.uploaded[v] == nil {
		al.uploaded[v] = al.dev.Upload(v)
	}
	return al.uploaded[v]
}

// Align is [Aligner.Fit] for a caller that needs nothing on the device.
func (al *Aligner) Align(ctx context.Context, image Image, opts Options) (*Alignment, error) {
	f, err := al.Fit(ctx, image, opts)
	if err != nil {
		return nil, err
	}
	defer f.Free()
	return f.Download()
}

// Fit aligns an image. One that does not fit gets a verdict; an error comes
// from the device or the context. The caller frees the fit.
func (al *Aligner) Fit(ctx context.Context, image Image, opts Options) (*Fit, error) {
	before := image.judge()
	before.Merge(al.reference.About("the reference"))
	f := newFit(image.Frame(0), image.Contrast, al.atlas)
	if before.Verdict != verdict.Failed {
		level, moved := make(chan filter.Mapping, 1), make(chan bool, 1)
		go func() {
			mapping := levelling(image.Frame(0))
			level <- mapping
			// EPI's slices are taken one by one, and judged with their run.
			moved <- image.Contrast != EPI && movedMidScan(image.Frame(0), mapping)
		}()
		f.Image, f.Levelled = al.dev.Upload(f.Scan), al.dev.NewImage(f.Scan.Grid)
		filter.Rescale(f.Levelled, f.Image, nil, <-level)
		err := al.route(ctx, f, opts)
		if <-moved {
			before.Add(verdict.Doubtful, "neighbouring slices do not line up: the head seems to have moved during the scan")
		}
		if errors.Is(err, register.ErrEmpty) {
			f.Add(verdict.Failed, "%v", err)
		} else if err != nil {
			f.Free()
			return nil, err
		}
	}
	if f.Merge(before); f.Verdict == verdict.Failed {
		f.Tissue.Free()
		f.Tissue = nil
	}
	return f, nil
}

func (al *Aligner) fitAffine(ctx context.Context, f *Fit, opts register.Options) (found register.Result, err error) {
	defer addSince(&f.Timings.Affine, time.Now())
	if err := al.prepareSearch(); err != nil {
		return found, err
	}
	if found, err = al.search.Run(ctx, f.Levelled, opts); err == nil {
		f.AtlasFromScan, f.Quality.Affine = found.AtlasFromScan, &found.Quality
	}
	return found, err
}
