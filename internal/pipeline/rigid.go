package pipeline

import (
	"context"
	"time"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/target"
	"atlasd/internal/verdict"
	"atlasd/register"
	"atlasd/transform"
)

// fitViaT1 aligns a scan rigidly to the same exam's T1, and takes over that T1's way to the atlas.
func (e *Engine) fitViaT1(ctx context.Context, f *fit, t1 *Alignment) error {
	defer f.timings.Affine.addSince(time.Now())
	rigid, err := e.alignRigidly(ctx, f.image, t1, register.Options{Energy: register.MutualInformation})
	if err != nil {
		return err
	}
	f.Route, f.T1FromScan = ViaT1, &rigid.AtlasFromScan
	f.AtlasFromScan, f.Warp = t1.AtlasFromScan.Mul(rigid.AtlasFromScan), t1.Warp
	f.Quality = Quality{t1.Quality.Affine, t1.Quality.Morph, &rigid.Quality}
	f.Merge(verdict.OfRigid(rigid))
	f.Merge(about("the exam's T1", t1.Judgement))
	return nil
}

// alignVisits finds the rigid map between two scans of one person.
func (e *Engine) alignVisits(ctx context.Context, earlier *Alignment, today target.Subject) (earlierFromToday geom.Affine, _ verdict.Judgement, _ error) {
	image := e.dev.Upload(today.Scan)
	defer image.Free()
	start := today.ScanFromAtlas.Mul(earlier.AtlasFromScan).Inverse()
	rigid, err := e.alignRigidly(ctx, image, earlier, register.Options{Energy: register.MutualInformation, Start: &start})
	return rigid.AtlasFromScan, verdict.OfRevisit(rigid), err
}

// alignRigidly matches an image to the brain of an aligned scan. Jaw and neck move against the brain, so they have no say.
func (e *Engine) alignRigidly(ctx context.Context, image *device.Image, to *Alignment, opts register.Options) (register.Result, error) {
	reference, err := e.brainOf(to)
	if err != nil {
		return register.Result{}, err
	}
	search, err := register.NewSearch(e.dev, reference)
	if err != nil {
		return register.Result{}, err
	}
	defer search.Close()
	opts.DOF = 6
	return search.Run(ctx, image, opts)
}

// brainOf makes an atlas of an aligned scan, no finer than the search needs it.
func (e *Engine) brainOf(a *Alignment) (*atlas.Atlas, error) {
	scan := e.dev.Upload(a.Scan)
	defer scan.Free()
	var from fetcher
	template := shrink(scan)
	mask := transform.Resample(e.resident(e.atlas.Mask), template.Grid, transform.AffineMap(a.AtlasFromScan), transform.Nearest)
	brain := &atlas.Atlas{Template: from.fetch(template), Mask: from.fetch(mask)}
	return brain, from.err
}
