package target

import (
	"fmt"
	"slices"

	"atlasd/atlas"
	"atlasd/geom"
	"atlasd/internal/parallel"
	"atlasd/pipeline/tissue"
	"atlasd/pipeline/verdict"
	"atlasd/transform"
	"atlasd/transform/sample"
	"atlasd/volume"
)

// Subject is a scan that has been aligned to an atlas.
type Subject struct {
	verdict.Judgement
	Atlas *atlas.Atlas
	Scan  *volume.Volume
	Exam  Exam
	// Warning is "", or holds for all the targets.
	Warning string
	// The atlas's point p matches the scan's ScanFromAtlas(p + Warp(p)). Warp may be nil.
	ScanFromAtlas geom.Affine
	Warp          *transform.Field
	// Evidence is nil without a warp, and for a result that was stored without any.
	Evidence *verdict.Evidence
	// Tissue is the scan's own. If it is nil, the atlas's maps serve.
	Tissue *tissue.Maps
	// T1FromScan is set if the scan reached the atlas through its exam's T1, of whose brain it shows the share Coverage.
	T1FromScan *geom.Affine
	Coverage   float64

	motionSince *geom.Affine // of the head, set by [Sheet.Follow]
}

// Place puts targets on a subject. Those that are meant for another atlas are left out.
func Place(definitions []Definition, s Subject) *Sheet {
	var usable []Definition
	for _, d := range definitions {
		if d.Space == "" || d.Space == s.Atlas.Name {
			usable = append(usable, d)
		}
	}
	sheet := s.newSheet(len(usable))
	if n := len(definitions) - len(usable); n > 0 {
		sheet.warn("%d targets are left out, because they are defined in another atlas than %s", n, s.Atlas.Name)
	}
	if s.Warp == nil {
		sheet.warn("the targets come from an affine alone, and may be off by several millimetres")
	}
	parallel.For(len(usable), func(_, i int) {
		d := usable[i]
		var place verdict.Place
		parallel.Do(func() { sheet.Targets[i] = s.describe(d.Name, d.Label, d.Moved(s.motion(d.Box))) }, func() { place = s.judge(d.Box) })
		sheet.Targets[i].Place = place
	})
	s.noteMovement(sheet)
	return sheet
}

// Carry puts the targets of an earlier visit on today's scan of the same person.
func Carry(earlier *Sheet, todayFromEarlier geom.Affine, today Subject) *Sheet {
	sheet := today.newSheet(len(earlier.Targets))
	for i, t := range earlier.Targets {
		sheet.Targets[i] = today.describe(t.Name, t.Label, t.Moved(todayFromEarlier))
		sheet.Targets[i].Place = t.Place
	}
	return sheet
}

// rimMM is how far around a box the anatomy has a say in its place.
const rimMM = 5

// judge gives the verdict on the place of a box of the atlas.
func (s Subject) judge(b Box) verdict.Place {
	switch {
	case s.Warp == nil:
		return verdict.Unfounded("it was placed by an affine alone")
	case s.Evidence == nil:
		return verdict.Unfounded("the result holds no evidence about single targets: align the scan again")
	}
	const points = 1000
	inBrain := sample.Nearest(s.Atlas.Mask)
	brain := slices.DeleteFunc(b.grown(rimMM).points(points), func(p geom.Vec) bool { return inBrain(p) == 0 })
	if len(brain) == 0 {
		return verdict.Unfounded("no brain lies near it to hold it in place")
	}
	var mean [verdict.EvidenceFrames]float64
	for frame := range mean {
		read := sample.Linear(s.Evidence.Frame(frame))
		for _, p := range brain {
			mean[frame] += float64(read(p)) / float64(len(brain))
		}
	}
	return verdict.JudgePlace(mean)
}

// motion returns the rigid map that takes a box from the atlas to the scan.
//
// Single points of a morph differ by about 1 mm between scans of one person. So a
// box follows its whole region with a rim, and for its direction the surroundings as well.
func (s Subject) motion(b Box) geom.Affine {
	const surroundingsMM = 15
	var near, wide geom.Affine
	parallel.Do(func() { near = s.localAffine(b.grown(rimMM)) }, func() { wide = s.localAffine(b.grown(surroundingsMM)) })
	centre := near.Apply(b.Centre)
	rotation, _ := wide.Polar()
	return geom.Translation(centre).Mul(rotation).Mul(geom.Translation(b.Centre.Scale(-1)))
}

// localAffine returns the affine that is nearest to the whole transform within a region of the atlas.
func (s Subject) localAffine(region Box) geom.Affine {
	// Nothing holds the morph outside the brain. A little weight there keeps the fit determined.
	const points, weightOutside = 2000, 0.01
	displace, inBrain := sample.Displace(s.Warp), sample.Nearest(s.Atlas.Mask)
	var fit affineFit
	for _, p := range region.points(points) {
		fit.add(p, displace(p), max(float64(inBrain(p)), weightOutside))
	}
	return s.ScanFromAtlas.Mul(fit.solve())
}

// affineFit gathers weighted pairs of points for a least-squares map between them.
type affineFit struct {
	weight           float64
	from, to         geom.Vec
	fromFrom, toFrom [3]geom.Vec // sums of outer products, by columns
}

func (f *affineFit) add(from, to geom.Vec, weight float64) {
	f.weight += weight
	for i := range 3 {
		f.from[i], f.to[i] = f.from[i]+from[i]*weight, f.to[i]+to[i]*weight
		for j := range 3 {
			f.fromFrom[j][i] += from[i] * (weight * from[j])
			f.toFrom[j][i] += to[i] * (weight * from[j])
		}
	}
}

func (f *affineFit) solve() geom.Affine {
	meanFrom, meanTo := f.from.Scale(1/f.weight), f.to.Scale(1/f.weight)
	moments := func(products [3]geom.Vec, sum, origin geom.Vec) geom.Affine {
		for j := range products {
			products[j] = products[j].Sub(sum.Scale(meanFrom[j]))
		}
		return geom.FromColumns(products[0], products[1], products[2], origin)
	}
	return moments(f.toFrom, f.to, meanTo).Mul(moments(f.fromFrom, f.from, meanFrom).Inverse())
}

// describe works out all that is said about a box in the scan's space.
func (s Subject) describe(name, label string, b Box) Placed {
	contents := s.survey(b)
	t := Placed{
		Name: name, Label: label, Kind: b.Kind(), Box: b,
		Tissue: contents.tissue, Warnings: []string{},
	}
	t.Siemens, t.Philips, t.GE = s.consoles(b)
	const noticeable, nearSkullMM, mostCSF = 0.02, 2, 0.2
	switch {
	case contents.brain < noticeable:
		t.Warnings = append(t.Warnings, "it lies outside the brain")
	case contents.overhangMM >= nearSkullMM:
		t.Warnings = append(t.Warnings, fmt.Sprintf("near the scalp: a corner lies %.0f mm outside the brain, so fat or bone may spoil the signal", contents.overhangMM))
	}
	if own := t.Tissue; own != nil && s.Tissue != nil && b.Slab == nil && contents.brain >= noticeable && own.CSF > mostCSF {
		t.Warnings = append(t.Warnings, fmt.Sprintf("%.0f%% of it is CSF, which gives next to no signal of metabolites", 100*own.CSF))
	}
	if contents.unscanned > noticeable {
		t.Warnings = append(t.Warnings, fmt.Sprintf("%.0f%% of its brain lies outside the scan, where the fit is a guess", 100*contents.unscanned))
	}
	return t
}
