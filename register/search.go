package register

import (
	"cmp"
	"context"
	"slices"

	"atlasd/device"
	"atlasd/geom"
)

// run is one search. It keeps its first error and does nothing afterwards.
type run struct {
	*Search
	Options
	ctx    context.Context
	scan   *device.Image
	levels *pyramid
	err    error
}

// start is a scanFromModel that is still in the race.
type start struct {
	geom.Affine
	energy float32
}

// stage moves each start through cubes, recentring until the centre wins, and then keeps the best.
type stage struct {
	level  level
	points int
	cubes  []cube
	rounds int
	keep   int
}

// Many starts take cubes of one kind of parameter, with 27 candidates. The few
// that are left take cubes of two kinds, with 729, which can follow slanting valleys.
func singleCubes(stepMM float32) []cube {
	return []cube{cubeOf(stepMM, shifts), cubeOf(stepMM, turns), cubeOf(stepMM/2, scales)}
}

var (
	// survey reaches from the centroid of a head with a long neck, or of a slab, to that of the brain.
	survey = cube{step: [12]float32{12, 12, 12}, reach: [12]int32{2, 3, 5}}

	outlineStages = []stage{
		{coarse, 256, []cube{survey}, 1, 32},
		{coarse, 512, singleCubes(6), 6, 12},
		{medium, 1024, singleCubes(3), 6, 4},
	}
	brainStages = []stage{
		{medium, 2048, singleCubes(2), 6, 3},
		{fine, 2048, []cube{cubeOf(1.5, shifts, turns), cubeOf(1.5, scales, shears)}, 3, 1},
	}
	likelihoodStepsMM = []float32{1, 0.5, 0.25, 0.12, 0.06, 0.03}
)

// histogramFactor is how many more points a histogram needs than a correlation.
const histogramFactor = 4

// fit is a scanFromModel with the evidence for it.
type fit struct {
	geom.Affine
	Quality
	view
}

func (r *run) search() fit {
	// Wrong fits stay well below the first, and few right ones do. A second opinion makes up for the difference.
	const surePatchMatch, fairPatchMatch = 0.24, 0.215
	// A stripped brain has a fair match by its outline even back to front, but then its patches scatter.
	const surePatchShift = 2.85
	best, enough := r.searchWith(quick), surePatchMatch
	for _, e := range r.furtherEfforts() {
		if best.PatchMatch >= enough && best.PatchShift < surePatchShift {
			break
		}
		best, enough = slices.MaxFunc([]fit{best, r.searchWith(e)}, byPatchMatch), fairPatchMatch
	}
	if r.Energy == LogLikelihood {
		best = r.judge(best.view, r.raiseLikelihood(best))
	}
	return best
}

func byPatchMatch(a, b fit) int { return cmp.Compare(a.PatchMatch, b.PatchMatch) }

func (r *run) searchWith(e effort) fit {
	starts, levels := []start{{Affine: r.given()}}, r.levels
	if e.cutOff {
		levels = levels.withoutBlank()
		defer levels.free()
	}
	if r.Start == nil {
		for _, o := range r.model.outlines {
			starts = append(starts, r.descend(levels, o, outlineStages, r.orientations(o, e), e.breadth)...)
		}
	}
	var fits []fit
	for _, s := range r.descend(levels, r.model.brain, brainStages, starts, e.breadth) {
		fits = append(fits, r.conclude(s.Affine))
	}
	return slices.MaxFunc(fits, byPatchMatch)
}

// conclude finishes a fit. If the scan lacks a part of the brain, which has pulled it aside, it goes on without that part.
func (r *run) conclude(scanFromModel geom.Affine) fit {
	const mostRounds, settledMM = 3, 2
	v := r.viewOf(scanFromModel)
	for round := 1; ; round++ {
		before := scanFromModel
		if v.missing != nil {
			scanFromModel = r.descend(r.levels, v.brain, brainStages, []start{{Affine: scanFromModel}}, 1)[0].Affine
		}
		scanFromModel = r.finish(v, scanFromModel)
		if round == mostRounds || apartMM(before, scanFromModel) < settledMM {
			break
		}
		last := v
		if v = r.viewOf(scanFromModel); v.missing == nil && last.missing == nil {
			break
		}
	}
	return r.judge(v, scanFromModel)
}

// given returns the caller's start, or else the headers' own placement, which is right within one exam.
func (r *run) given() geom.Affine {
	if r.Start == nil {
		return geom.Translation(r.model.centre)
	}
	return constrain(r.Start.Inverse().Mul(geom.Translation(r.model.centre)), r.DOF)
}

func (r *run) descend(levels *pyramid, o *outline, stages []stage, starts []start, breadth int) []start {
	for _, s := range stages {
		count := s.points
		if r.Energy == MutualInformation {
			count *= histogramFactor
		}
		r.settle(o.cloud(s.level, count, r.Energy), levels.images[s.level], starts, s.cubes, s.rounds)
		starts = bestDistinct(starts, s.keep*breadth, resolutions[s.level].spacingMM)
	}
	return starts
}

// settle is that of [searchSteps], within the degrees of freedom.
func (r *run) settle(points *cloud, scan *device.Image, starts []start, cubes []cube, rounds int) {
	var free []cube
	for _, c := range cubes {
		if c = c.limited(r.DOF); c.len() > 1 {
			free = append(free, c)
		}
	}
	if r.err = cmp.Or(r.err, r.ctx.Err()); r.err == nil {
		r.err = r.steps.settle(points, scan, starts, free, rounds)
	}
	for i := range starts {
		starts[i].Affine = constrain(starts[i].Affine, r.DOF)
	}
}

// energy returns that of a fit as it stands, or 0 once the run has failed.
func (r *run) energy(points *cloud, scan *device.Image, scanFromModel geom.Affine) float64 {
	starts := []start{{Affine: scanFromModel}}
	if r.err == nil {
		r.err = r.steps.settle(points, scan, starts, []cube{{}}, 1)
	}
	return float64(starts[0].energy)
}

func bestDistinct(starts []start, most int, apart float64) (kept []start) {
	order := make([]*start, len(starts)) // which are far quicker to sort than the starts
	for i := range starts {
		order[i] = &starts[i]
	}
	slices.SortStableFunc(order, func(a, b *start) int { return cmp.Compare(a.energy, b.energy) })
	for _, s := range order {
		if len(kept) < most && !slices.ContainsFunc(kept, func(k start) bool { return apartMM(k.Affine, s.Affine) < apart }) {
			kept = append(kept, *s)
		}
	}
	return kept
}

// raiseLikelihood works on the scan as it is, since the atlas's means have not been flattened either.
func (r *run) raiseLikelihood(f fit) geom.Affine {
	starts, stable := []start{{Affine: f.Affine}}, r.model.stable.cloud(f.shows)
	if stable == nil {
		return f.Affine
	}
	for _, stepMM := range likelihoodStepsMM {
		cubes := []cube{cubeOf(stepMM, shifts), cubeOf(stepMM, turns), cubeOf(stepMM, scales), cubeOf(stepMM, shears)}
		r.settle(stable, r.scan, starts, cubes, 4)
	}
	return starts[0].Affine
}
