package register

import (
	"cmp"
	"context"
	"math"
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

// effort says how wide a search is.
type effort struct {
	sizes   []float64 // of the head, against the usual
	breadth int       // multiplies the starts that each stage keeps
}

var (
	quick    = effort{[]float64{1}, 1}
	thorough = effort{[]float64{0.88, 1, 1.14}, 4}
)

// fit is a scanFromModel with the evidence for it.
type fit struct {
	geom.Affine
	Quality
}

func (r *run) search() fit {
	// Wrong fits stay below this, and few right ones do.
	const surePatchMatch = 0.2
	best := r.searchWith(quick)
	if best.PatchMatch < surePatchMatch && r.Start == nil && r.Energy != MutualInformation {
		best = slices.MaxFunc([]fit{best, r.searchWith(thorough)}, byPatchMatch)
	}
	if r.Energy == LogLikelihood {
		best = r.judge(r.raiseLikelihood(best.Affine))
	}
	return best
}

func byPatchMatch(a, b fit) int { return cmp.Compare(a.PatchMatch, b.PatchMatch) }

func (r *run) searchWith(e effort) fit {
	starts := []start{{Affine: r.given()}}
	if r.Start == nil {
		for _, o := range r.model.outlines {
			starts = append(starts, r.descend(o, outlineStages, r.orientations(o, e.sizes), e.breadth)...)
		}
	}
	var fits []fit
	for _, s := range r.descend(r.model.brain, brainStages, starts, e.breadth) {
		fits = append(fits, r.judge(r.finish(s.Affine)))
	}
	return slices.MaxFunc(fits, byPatchMatch)
}

// given returns the caller's start, or else the headers' own placement, which is right within one exam.
func (r *run) given() geom.Affine {
	if r.Start == nil {
		return geom.Translation(r.model.centre)
	}
	a := r.Start.Inverse().Mul(geom.Translation(r.model.centre))
	if r.DOF == 6 {
		rotation, _ := a.Polar()
		return geom.Translation(a.Column(3)).Mul(rotation)
	}
	return constrain(a, r.DOF)
}

// orientations returns starts that put the centroids together, with the head turned
// every way that a tilted head under a turned header can be.
func (r *run) orientations(o *outline, sizes []float64) []start {
	const (
		stepDegrees = 20
		// In steps. Heads nod more than they roll or turn.
		mostPitch, mostOther = 4.3, 3.1
		// The usual templates are larger than most heads.
		headPerTemplate = 0.92
	)
	usual := 1.0
	if r.DOF == 6 {
		sizes = quick.sizes
	} else if len(r.model.outlines) > 1 {
		usual = headPerTemplate
	}
	var starts []start
	for i := range 9 * 7 * 7 {
		turn := geom.Vec{float64(i%9 - 4), float64(i/9%7 - 3), float64(i/63 - 3)}
		if (geom.Vec{turn[0] / mostPitch, turn[1] / mostOther, turn[2] / mostOther}).Norm() > 1 {
			continue
		}
		for _, size := range sizes {
			linear := geom.Rotation(turn.Scale(stepDegrees * math.Pi / 180)).Mul(geom.Scaling(geom.Vec{size, size, size}.Scale(usual)))
			starts = append(starts, start{Affine: geom.Translation(r.levels.centroid.Sub(linear.Apply(o.centroid))).Mul(linear)})
		}
	}
	return starts
}

func (r *run) descend(o *outline, stages []stage, starts []start, breadth int) []start {
	for _, s := range stages {
		count := s.points
		if r.Energy == MutualInformation {
			count *= histogramFactor
		}
		r.settle(o.cloud(s.level, count, r.Energy), r.levels.images[s.level], starts, s.cubes, s.rounds)
		starts = bestDistinct(starts, s.keep*breadth, resolutions[s.level].spacingMM)
	}
	return starts
}

// settle moves the starts to the best candidate of each cube in turn, until a round leaves them in place.
func (r *run) settle(points *cloud, scan *device.Image, starts []start, cubes []cube, rounds int) {
	moving := make([]*start, len(starts))
	for i := range starts {
		moving[i] = &starts[i]
	}
	for ; rounds > 0 && len(moving) > 0; rounds-- {
		moved := map[*start]bool{}
		for _, c := range cubes {
			if c = c.limited(r.DOF); c.len() == 1 {
				continue
			}
			for i, w := range r.best(points, scan, moving, c) {
				s := moving[i]
				if s.energy = w.energy; w.index != 0 {
					s.Affine, moved[s] = constrain(s.Mul(c.candidate(w.index)), r.DOF), true
				}
			}
		}
		moving = slices.DeleteFunc(moving, func(s *start) bool { return !moved[s] })
	}
}

// best returns nothing once the run has failed.
func (r *run) best(points *cloud, scan *device.Image, starts []*start, c cube) (winners []winner) {
	if r.err = cmp.Or(r.err, r.ctx.Err()); r.err != nil {
		return nil
	}
	voxelFromScan, voxelFromModel := scan.VoxelFromWorld(), make([]geom.Affine, len(starts))
	for i, s := range starts {
		voxelFromModel[i] = voxelFromScan.Mul(s.Affine)
	}
	winners, r.err = r.steps.best(points, scan, voxelFromModel, c)
	return winners
}

func bestDistinct(starts []start, most int, apart float64) []start {
	slices.SortStableFunc(starts, func(a, b start) int { return cmp.Compare(a.energy, b.energy) })
	var kept []start
	for _, s := range starts {
		if len(kept) < most && !slices.ContainsFunc(kept, func(k start) bool { return apartMM(k.Affine, s.Affine) < apart }) {
			kept = append(kept, s)
		}
	}
	return kept
}

// raiseLikelihood works on the scan as it is, since the atlas's means have not been flattened either.
func (r *run) raiseLikelihood(a geom.Affine) geom.Affine {
	starts := []start{{Affine: a}}
	for _, stepMM := range likelihoodStepsMM {
		cubes := []cube{cubeOf(stepMM, shifts), cubeOf(stepMM, turns), cubeOf(stepMM, scales), cubeOf(stepMM, shears)}
		r.settle(r.model.stable, r.scan, starts, cubes, 4)
	}
	return starts[0].Affine
}
