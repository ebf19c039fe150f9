package register

import (
	"cmp"
	"context"
	"math"
	"slices"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/sample"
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

func (r *run) search() geom.Affine {
	starts := []start{{Affine: r.given()}}
	if r.Start == nil {
		for _, o := range r.model.outlines {
			starts = append(starts, r.descend(o, outlineStages, r.orientations(o))...)
		}
	}
	best := r.descend(r.model.brain, brainStages, starts)[0].Affine
	best = r.finish(best)
	if r.Energy == LogLikelihood {
		best = r.raiseLikelihood(best)
	}
	return best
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
func (r *run) orientations(o *outline) []start {
	const (
		stepDegrees = 20
		// In steps. Heads nod more than they roll or turn.
		mostPitch, mostOther = 4.3, 3.1
		// The usual templates are larger than most heads.
		headPerTemplate = 0.92
	)
	size := geom.Identity()
	if len(r.model.outlines) > 1 && r.DOF > 6 {
		size = geom.Scaling(geom.Vec{headPerTemplate, headPerTemplate, headPerTemplate})
	}
	var starts []start
	for i := range 9 * 7 * 7 {
		turn := geom.Vec{float64(i%9 - 4), float64(i/9%7 - 3), float64(i/63 - 3)}
		if (geom.Vec{turn[0] / mostPitch, turn[1] / mostOther, turn[2] / mostOther}).Norm() > 1 {
			continue
		}
		linear := geom.Rotation(turn.Scale(stepDegrees * math.Pi / 180)).Mul(size)
		starts = append(starts, start{Affine: geom.Translation(r.levels.centroid.Sub(linear.Apply(o.centroid))).Mul(linear)})
	}
	return starts
}

func (r *run) descend(o *outline, stages []stage, starts []start) []start {
	for _, s := range stages {
		count := s.points
		if r.Energy == MutualInformation {
			count *= histogramFactor
		}
		r.settle(o.cloud(s.level, count, r.Energy), r.levels.images[s.level], starts, s.cubes, s.rounds)
		starts = bestDistinct(starts, s.keep, resolutions[s.level].spacingMM)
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

func (r *run) judge(scanFromModel geom.Affine) Quality {
	brain := r.model.brain
	q := Quality{Coverage: r.coverage(scanFromModel)}
	agreement := func(energy Energy) float64 {
		for _, w := range r.best(brain.cloud(fine, brainPoints, energy), r.levels.images[fine], []*start{{Affine: scanFromModel}}, cube{}) {
			return -float64(w.energy)
		}
		return 0
	}
	q.Correlation = agreement(Correlation)
	q.Information = agreement(MutualInformation) / max(q.Coverage, 0.01)
	q.PatchMatch, q.PatchShiftMM = r.model.patches.summarise(r.matchPatches(scanFromModel))
	return q
}

// coverage counts a part of the scan that has been filled with zeros as missing too.
func (r *run) coverage(scanFromModel geom.Affine) float64 {
	image, err := r.levels.images[medium].Download()
	if r.err = cmp.Or(r.err, err); r.err != nil {
		return 0
	}
	read, covered := sample.Nearest(image), 0
	for _, p := range r.model.brain.points[:outlinePoints] {
		if read(scanFromModel.Apply(p)) > 2*flatFloor {
			covered++
		}
	}
	return float64(covered) / outlinePoints
}
