package tissue

import (
	"context"
	"slices"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/internal/parallel"
	"atlasd/transform"
	"atlasd/transform/filter"
	"atlasd/volume"
)

// estimate is one fit by expectation and maximisation. The bias and the lesion are
// found on a coarse level, and the classes are then refined on a fine one.
type estimate struct {
	*Model
	scan          *device.Image // to its [scale]
	atlasFromScan transform.Map

	level    *level
	evidence evidence
	classes  classes
	// bias is on a grid that is coarse enough for the host.
	bias *volume.Volume
	// lesion is nil, or on any grid. finder is nil without the embedded atlas and a morph.
	lesion *device.Image
	finder *lesionFinder
	// coverage is the share of the brain's tissue that is not blank.
	coverage float64
}

func (e *estimate) free() {
	e.scan.Free()
	e.level.free()
	e.lesion.Free()
	for _, image := range e.evidence.images() {
		(*image).Free()
	}
}

// The bias is smoothed by biasSigma and kept every biasStep, in voxels of a full fit.
const biasSigma, biasStep = 20, 8

func (e *estimate) fitCoarse(ctx context.Context, grid volume.Grid, knownLesion *device.Image) error {
	const rounds = 4
	e.enter(grid, false)
	for _, image := range e.evidence.images() {
		*image = e.dev.NewImage(grid)
	}
	if err := e.start(knownLesion); err != nil {
		return err
	}
	for range rounds {
		h, err := e.expect(e.classes.table(), &e.evidence)
		if err != nil {
			return err
		}
		e.classes.fitInside(h)
		e.classes.fitAround(h)
		if err := e.fitBias(); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	if e.finder == nil || knownLesion != nil {
		return nil
	}
	return e.findMasses()
}

// findMasses adds the lesions that only the finished classes show.
func (e *estimate) findMasses() error {
	low, high, ok := e.classes.likeGrey()
	if !ok {
		return nil
	}
	like := e.dev.NewImage(e.level.Grid)
	defer like.Free()
	e.steps.between(like, e.level, low, high)
	shares, err := fetch(filter.Shrink(like, sketchStep*e.spacingMM, massSigma*e.spacingMM))
	if err == nil && e.finder.findMasses(shares.Data) {
		e.adoptLesions()
		e.spreadLesion()
	}
	return err
}

func (e *estimate) adoptLesions() {
	rough := e.dev.Upload(e.finder.found)
	defer rough.Free()
	e.lesion.Free()
	e.lesion = filter.Blur(rough, sketchSigma*e.spacingMM*2/3)
}

// start takes the first bias and the lesion from a sketch, and the first classes from the priors.
func (e *estimate) start(knownLesion *device.Image) error {
	sketch, err := e.sketch()
	if err != nil {
		return err
	}
	e.bias = sketch.bias(filter.Coarser(e.level.Grid, biasStep*e.spacingMM))
	if e.atlas.Structures != nil && e.atlasFromScan.Warp != nil { // or large ventricles would count
		e.finder = newLesionFinder(sketch, e.atlasFromScan.After.Mul(e.atlasFromScan.Before))
	}
	switch {
	case knownLesion != nil:
		if e.lesion = filter.Blur(knownLesion, 0); e.finder != nil {
			if e.finder.found, err = fetch(transform.Resample(e.lesion, sketch.Grid, sameWorld, transform.Linear)); err != nil {
				return err
			}
		}
	case e.finder != nil && e.finder.findPatches():
		e.adoptLesions()
	}
	e.spreadBias()
	e.spreadLesion()

	h, err := e.expect(&priorsOnly, &e.evidence)
	if err != nil {
		return err
	}
	const leastVoxels, leastScalp = 20, 0.25
	tissue, blankTissue := h.pooled(isTissue)
	if tissue.Weight < leastVoxels {
		return ErrNoBrain
	}
	_, blankScalp := h.pooled(func(k atlas.Kind) bool { return k == atlas.SoftTissue })
	e.coverage, e.classes.stripped = 1-blankTissue, 1-blankScalp < leastScalp*(1-blankTissue)
	e.classes.fitInside(h)
	e.classes.fitAround(h)
	return nil
}

func (e *estimate) refine(ctx context.Context, grid volume.Grid) error {
	e.enter(grid, e.nuclei != nil)
	e.spreadBias()
	e.spreadLesion()
	// A second round would change next to nothing.
	h, err := e.expect(e.classes.table(), nil)
	if err != nil {
		return err
	}
	e.classes.fitInside(h)
	return ctx.Err()
}

// enter moves on to a level.
func (e *estimate) enter(grid volume.Grid, stiff bool) {
	e.level.free()
	l := &level{Grid: grid, scan: transform.Resample(e.scan, grid, sameWorld, transform.Linear), bias: e.dev.NewImage(grid), lesion: e.dev.NewImage(grid)}
	e.level = l

	var shift [3]*device.Image
	if warp := e.atlasFromScan.Warp; warp != nil {
		for c := range shift {
			shift[c] = transform.Resample(warp.MM[c], grid, transform.AffineMap(e.atlasFromScan.Before), transform.Linear)
			defer shift[c].Free()
		}
		if stiff {
			e.stiffen(shift)
		}
	}
	cellFromWarped := e.priors.VoxelFromWorld().Mul(e.atlasFromScan.After)
	e.steps.carry(l, cellFromWarped.Mul(e.atlasFromScan.Before).Mul(grid.WorldFromVoxel), cellFromWarped.Linear(), shift)
}

// stiffen smooths the morph in the [faint] nuclei, where it follows noise and the template's own shades.
func (e *estimate) stiffen(shift [3]*device.Image) {
	const spacingMM, sigmaMM = 4, 3
	grid := e.level.Grid
	coarse := transform.Resample(e.nuclei, filter.Coarser(grid, spacingMM), e.atlasFromScan, transform.Linear)
	defer coarse.Free()
	nuclei, smooth := transform.Resample(coarse, grid, sameWorld, transform.Linear), e.dev.NewImage(grid)
	defer nuclei.Free()
	defer smooth.Free()
	for _, mm := range shift {
		few := filter.Shrink(mm, spacingMM, sigmaMM)
		transform.ResampleInto(smooth, few, sameWorld, transform.Linear)
		few.Free()
		e.steps.stiffen(mm, smooth, nuclei)
	}
}

func (e *estimate) expect(t *table, ev *evidence) (*histograms, error) {
	h, err := e.steps.expect(e.level, t, ev)
	e.level.votes, e.level.nextVotes = e.level.nextVotes, e.level.votes
	return h, err
}

// fitBias multiplies the bias by the smoothed ratio of the scan to its classes.
func (e *estimate) fitBias() error {
	smooth := func(image *device.Image) *device.Image {
		return filter.Shrink(image, biasStep*e.spacingMM, biasSigma*e.spacingMM)
	}
	pulls, weights := smooth(e.evidence.pull), smooth(e.evidence.weight)
	defer weights.Free()
	pull, err := fetch(pulls)
	if err != nil {
		return err
	}
	weight, err := weights.Download()
	if err != nil {
		return err
	}
	// Far from the brain the bias stays as it is.
	inertia := 1e-4*slices.Max(weight.Data) + 1e-20
	for i := range e.bias.Data {
		e.bias.Data[i] *= max(1+pull.Data[i]/(weight.Data[i]+inertia), 0.25)
	}
	e.spreadBias()
	return nil
}

func (e *estimate) spreadBias() {
	bias := e.dev.Upload(e.bias)
	defer bias.Free()
	transform.ResampleInto(e.level.bias, bias, sameWorld, transform.Linear)
}

func (e *estimate) spreadLesion() {
	if e.lesion == nil {
		e.level.lesion.Clear()
		return
	}
	transform.ResampleInto(e.level.lesion, e.lesion, sameWorld, transform.Linear)
}

func (e *estimate) conclude() (*Fit, error) {
	const envelopeSigma, wideSigma, wholeBrain = 2.5, 10, 0.98
	l := e.level
	solid := filter.Blur(e.evidence.solid, envelopeSigma*e.spacingMM)
	defer solid.Free()
	few := filter.Shrink(solid, wideSigma*e.spacingMM/2, wideSigma*e.spacingMM)
	defer few.Free()
	wide := transform.Resample(few, solid.Grid, sameWorld, transform.Linear)
	defer wide.Free()
	e.steps.fillHoles(solid, wide)
	envelope := transform.Resample(solid, l.Grid, sameWorld, transform.Linear)
	defer envelope.Free()

	f := &Fit{Grid: l.Grid, Classes: e.classes.of, Stripped: e.classes.stripped, Coverage: e.coverage, steps: e.steps}
	f.signal, e.scan = e.scan, nil
	for _, image := range f.images() {
		*image = e.dev.NewImage(l.Grid)
	}
	var parts *sizes
	var err error
	parallel.Do(func() { parts, err = e.steps.conclude(l, e.classes.table(), envelope, f) }, func() {
		if e.finder != nil {
			f.Overreach = e.finder.overreach()
		}
	})
	if err != nil {
		f.Free()
		return nil, err
	}
	mm3 := func(parts uint32) float64 { return float64(parts) / wholeVoxel * l.VoxelMM3() }
	f.LesionMM3 = mm3(parts[atlas.StructureCount])
	if e.atlas.Structures == nil {
		f.Labels.Free()
		f.Labels = nil
		return f, nil
	}
	inSkull := f.LesionMM3
	for s := range atlas.Structure(atlas.StructureCount) {
		if intracranial(s.Kind()) {
			f.VolumesMM3[s] = mm3(parts[s])
			inSkull += f.VolumesMM3[s]
		}
	}
	if !f.Stripped && f.Coverage > wholeBrain {
		f.IntracranialMM3 = inSkull
	}
	return f, nil
}
