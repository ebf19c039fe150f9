package target

import (
	"math"

	"atlasd/geom"
	"atlasd/internal/sample"
)

// Tissue is an estimate of what a target holds. For a box, the fractions are of
// all of it, and CSF is whatever is neither grey nor white. For a slab they are of its brain.
type Tissue struct {
	Grey  float64 `json:"grey"`
	White float64 `json:"white"`
	CSF   float64 `json:"csf"`
	// Source is "scan" if the scan's intensities had a say, and "atlas" if only the atlas's maps did.
	Source string `json:"source"`
}

// contents is what lies in a box.
type contents struct {
	tissue     *Tissue // nil if the atlas has no tissue maps
	brain      float64 // the share of the box that is brain
	unscanned  float64 // the share of that brain which the scan does not cover
	overhangMM float64 // how far a corner reaches out of the brain; 0 for a slab
}

func (s Subject) survey(b Box) (c contents) {
	const points = 2000
	atlasFromScan, undisplace := s.ScanFromAtlas.Inverse(), sample.Undisplace(s.Warp)
	toAtlas := func(p geom.Vec) geom.Vec { return undisplace(atlasFromScan.Apply(p)) }
	mask, scanned := sample.Nearest(s.Atlas.Mask), sample.Covers(s.Scan.Grid)
	tissueAt, source := s.tissueModel()
	var brain, unscanned, grey, white float64
	for _, p := range b.points(points) {
		atlasPoint := toAtlas(p)
		if mask(atlasPoint) == 0 {
			continue
		}
		brain++
		if !scanned(p) {
			unscanned++
		} else if tissueAt != nil {
			g, w := tissueAt(atlasPoint, p)
			grey, white = grey+float64(g), white+float64(w)
		}
	}
	c.brain, c.unscanned = brain/points, unscanned/max(brain, 1)
	seen := brain - unscanned
	if b.Slab == nil {
		seen = points - unscanned
		c.overhangMM = overhangMM(b, func(p geom.Vec) bool { return mask(toAtlas(p)) != 0 })
	}
	if tissueAt != nil && brain > unscanned {
		grey, white = thousandths(grey/seen), thousandths(white/seen)
		c.tissue = &Tissue{grey, white, thousandths(max(1-grey-white, 0)), source}
	}
	return c
}

// tissueModel returns the best estimate at hand of the tissue at a point, or nil.
func (s Subject) tissueModel() (at func(atlasPoint, scanPoint geom.Vec) (grey, white float32), source string) {
	switch {
	case s.Tissue != nil:
		intensity := sample.Linear(s.Scan)
		return func(atlasPoint, scanPoint geom.Vec) (float32, float32) {
			return s.Tissue(atlasPoint, intensity(scanPoint))
		}, "scan"
	case s.Atlas.Grey != nil && s.Atlas.White != nil:
		grey, white := sample.Linear(s.Atlas.Grey), sample.Linear(s.Atlas.White)
		return func(atlasPoint, _ geom.Vec) (float32, float32) { return grey(atlasPoint), white(atlasPoint) }, "atlas"
	}
	return nil, ""
}

// overhangMM returns the longest way from a corner towards the centre before the brain begins.
func overhangMM(b Box, inBrain func(geom.Vec) bool) (longest float64) {
	for _, corner := range b.corners() {
		inwards, mm := b.Centre.Sub(corner), 0.0
		for mm < inwards.Norm() && !inBrain(corner.Add(inwards.Unit().Scale(mm))) {
			mm++
		}
		longest = max(longest, mm)
	}
	return longest
}

func thousandths(v float64) float64 { return math.Round(v*1000) / 1000 }
