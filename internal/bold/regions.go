package bold

import (
	"cmp"
	"regexp"
	"slices"

	"atlasd/atlas"
	"atlasd/geom"
	"atlasd/internal/sample"
)

// notGrey matches the names that atlases give to regions without neurons of their own.
var notGrey = regexp.MustCompile(`(?i)white[-_ ]?matter|\bwm\b|ventricle|lat[-_ ]vent|\bcsf\b|choroid|vessel|chiasm|unknown|^cc[-_ ]`)

// RegionNodes makes a node of each region of grey matter that is at least half
// covered. There are none if the atlas has no regions.
func (c Coverage) RegionNodes() Nodes {
	n := Nodes{Grid: c.Grid}
	if c.Atlas.Labels == nil {
		return n
	}
	labelAt := sample.Nearest(c.Atlas.Labels)
	labels, balance := make([]int32, c.Grid.Len()), map[int32]int{} // covered voxels less the others
	for voxel := range int32(len(labels)) {
		if label := int32(labelAt(c.Grid.WorldAt(int(voxel)))); c.Has(voxel) {
			labels[voxel] = label
			balance[label]++
		} else {
			balance[label]--
		}
	}
	byID := func(a, b atlas.Region) int { return cmp.Compare(a.ID, b.ID) }
	for _, region := range slices.SortedFunc(slices.Values(c.Atlas.Regions), byID) {
		if lead, present := balance[int32(region.ID)]; present && lead >= 0 && region.ID != 0 && !notGrey.MatchString(region.Name) {
			n.Keys, n.Names = append(n.Keys, int32(region.ID)), append(n.Names, region.Name)
		}
	}
	for voxel, label := range labels {
		if node, found := slices.BinarySearch(n.Keys, label); found {
			n.Voxels, n.Of = append(n.Voxels, int32(voxel)), append(n.Of, int32(node))
		}
	}
	return n
}

// TissueNodes makes one node of deep white matter and one of the ventricles,
// well away from grey matter, as far as the atlas and the coverage allow.
func (c Coverage) TissueNodes() Nodes {
	const (
		leastVoxels = 5
		clearMM     = 3  // from other tissue
		deepMM      = 25 // inside the brain, which leaves out the fluid around it
	)
	n := Nodes{Grid: c.Grid}
	if c.Atlas.Grey == nil || c.Atlas.White == nil {
		return n
	}
	grey, white, brain := sample.Linear(c.Atlas.Grey), sample.Linear(c.Atlas.White), sample.Nearest(c.Atlas.Mask)
	isWhite := eroded(clearMM, func(p geom.Vec) bool { return white(p) > 0.85 })
	isFluid := eroded(clearMM/2., func(p geom.Vec) bool { return grey(p)+white(p) < 0.25 })
	isDeep := eroded(deepMM, func(p geom.Vec) bool { return brain(p) > 0 })
	nodeOf := map[int32]int32{}
	for key, tissue := range []struct {
		name string
		test func(geom.Vec) bool
	}{
		{"white_matter", isWhite},
		{"csf", func(p geom.Vec) bool { return isDeep(p) && isFluid(p) }},
	} {
		if voxels := c.voxels(tissue.test); len(voxels) >= leastVoxels {
			for _, voxel := range voxels {
				nodeOf[voxel] = int32(n.Len())
			}
			n.Voxels, n.Keys, n.Names = append(n.Voxels, voxels...), append(n.Keys, int32(key)), append(n.Names, tissue.name)
		}
	}
	slices.Sort(n.Voxels)
	for _, voxel := range n.Voxels {
		n.Of = append(n.Of, nodeOf[voxel])
	}
	return n
}

// eroded passes the points that pass the test together with their six neighbours at a distance.
func eroded(mm float64, test func(geom.Vec) bool) func(geom.Vec) bool {
	steps := []geom.Vec{{}, {0: mm}, {0: -mm}, {1: mm}, {1: -mm}, {2: mm}, {2: -mm}}
	return func(p geom.Vec) bool {
		return !slices.ContainsFunc(steps, func(step geom.Vec) bool { return !test(p.Add(step)) })
	}
}
