package target

import (
	"math"

	"atlasd/geom"
	"atlasd/internal/parallel"
	"atlasd/pipeline/tissue"
	"atlasd/transform/sample"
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
	var brain, unscanned float64
	var seen []geom.Vec // in the atlas
	inBox := b.points(points)
	inAtlas, inBrain := make([]geom.Vec, len(inBox)), make([]bool, len(inBox))
	parallel.Ranges(len(inBox), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			inAtlas[i] = toAtlas(inBox[i])
			inBrain[i] = mask(inAtlas[i]) != 0
		}
	})
	for i, p := range inBox {
		if !inBrain[i] {
			continue
		}
		if brain++; scanned(p) {
			seen = append(seen, inAtlas[i])
		} else {
			unscanned++
		}
	}
	c.brain, c.unscanned = brain/points, unscanned/max(brain, 1)
	whole := brain - unscanned
	if b.Slab == nil {
		whole = points - unscanned
		c.overhangMM = overhangMM(b, func(p geom.Vec) bool { return mask(toAtlas(p)) != 0 })
	}
	switch {
	case len(seen) == 0:
	case s.Tissue != nil:
		c.tissue = ownTissue(b, s.Tissue)
	case s.Atlas.Grey != nil && s.Atlas.White != nil:
		var grey, white float64
		greyAt, whiteAt := sample.Linear(s.Atlas.Grey), sample.Linear(s.Atlas.White)
		for _, p := range seen {
			grey, white = grey+float64(greyAt(p)), white+float64(whiteAt(p))
		}
		c.tissue = newTissue(grey/whole, white/whole, "atlas")
	}
	return c
}

func newTissue(grey, white float64, source string) *Tissue {
	grey, white = thousandths(grey), thousandths(white)
	return &Tissue{grey, white, thousandths(max(1-grey-white, 0)), source}
}

// ownTissue returns the mean of the scan's maps over the box's mask, just as a user would work it out.
// It is nil if nothing can be counted.
func ownTissue(b Box, maps *tissue.Maps) *Tissue {
	type sums struct{ voxels, grey, white float64 }
	count := func(s *sums, v tissue.Voxel) {
		if v.Brain || b.Slab == nil {
			*s = sums{s.voxels + 1, s.grey + float64(v.Grey), s.white + float64(v.White)}
		}
	}
	// A slab has millions of voxels, and some of its rows tell as much.
	const slabStep = 3
	step, boxFromVoxel := 1, b.Frame().Inverse().Mul(maps.WorldFromVoxel)
	if b.Slab != nil && maps.VoxelMM3() < 2 {
		step = slabStep
	}
	low, high, voxelFromWorld := geom.Vec{math.Inf(1), math.Inf(1), math.Inf(1)}, geom.Vec{}, maps.VoxelFromWorld()
	for _, corner := range b.corners() {
		for axis, at := range voxelFromWorld.Apply(corner) {
			low[axis], high[axis] = min(low[axis], at), max(high[axis], at)
		}
	}
	planes := make([]sums, maps.Size[2])
	parallel.For(len(planes), func(_, z int) {
		near := func(axis, at int) bool { return low[axis]-1 < float64(at) && float64(at) < high[axis]+1 }
		for y := z % step; y < maps.Size[1] && near(2, z); y += step {
			if !near(1, y) {
				continue
			}
			first, last := b.crossing(boxFromVoxel.Apply(geom.Vec{0, float64(y), float64(z)}), boxFromVoxel.Column(0), maps.Size[0])
			for x := first + y/step%step; x <= last; x += step {
				count(&planes[z], maps.At(x, y, z))
			}
		}
	})
	var all sums
	for _, plane := range planes {
		all = sums{all.voxels + plane.voxels, all.grey + plane.grey, all.white + plane.white}
	}
	if all.voxels == 0 { // the box lies between two slices
		count(&all, maps.Nearest()(b.Centre))
	}
	if all.voxels == 0 {
		return nil
	}
	return newTissue(all.grey/all.voxels, all.white/all.voxels, "scan")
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
