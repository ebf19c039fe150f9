package segment

import (
	"cmp"
	"slices"

	"atlasd/atlas"
	"atlasd/internal/format/gca"
	"atlasd/internal/format/raster"
	"atlasd/internal/parallel"
	"atlasd/volume"
)

// The spacings of FreeSurfer's own atlases, in voxels.
const (
	cellSpacing = 2
	nodeSpacing = 4
)

// tally counts labels and their intensities in each cell of a grid whose sizes divide by nodeSpacing.
type tally struct {
	space volume.Grid
	cells volume.Grid // only the size is set
	// counts leaves out cells with nothing but empty background, which are most.
	counts [][]count
	scans  int
}

type count struct {
	label int32
	moments
}

func newTally(space volume.Grid) *tally {
	cells := volume.Grid{Size: [3]int{space.Size[0] / cellSpacing, space.Size[1] / cellSpacing, space.Size[2] / cellSpacing}}
	return &tally{space: space, cells: cells, counts: make([][]count, cells.Len())}
}

// countOf returns a label's entry in a list, which it adds if need be.
func countOf(list *[]count, label int32) *moments {
	for i := range *list {
		if (*list)[i].label == label {
			return &(*list)[i].moments
		}
	}
	*list = append(*list, count{label: label})
	return &(*list)[len(*list)-1].moments
}

// taps weighs the voxels around a cell's own along an axis. They sum to 1.
var taps = [3]float32{0.125, 0.75, 0.125}

// add counts a scan and its labels, which are on the tally's grid.
func (t *tally) add(scan, labels []float32) {
	t.scans++
	parallel.For(t.cells.Size[2], func(_, z int) {
		for y := range t.cells.Size[1] {
			for x := range t.cells.Size[0] {
				list := &t.counts[t.cells.Index(x, y, z)]
				for k, wz := range taps {
					for j, wy := range taps {
						row := t.space.Index(0, max(cellSpacing*y+j-1, 0), max(cellSpacing*z+k-1, 0))
						for i, wx := range taps {
							if at := row + max(cellSpacing*x+i-1, 0); labels[at] != 0 || scan[at] != 0 {
								countOf(list, int32(labels[at])).add(wx*wy*wz, scan[at])
							}
						}
					}
				}
			}
		}
	})
}

// priors returns what has been counted. It ends the tally's use.
func (t *tally) priors() *atlas.Priors {
	const perNode, mostCandidates = nodeSpacing / cellSpacing, 8
	p := &atlas.Priors{
		Space: raster.Grid(t.space), CellSpacing: cellSpacing, NodeSpacing: nodeSpacing,
		Cells: gca.Table[atlas.Candidate]{Size: t.cells.Size}, Examples: t.scans * cellSpacing * cellSpacing * cellSpacing,
	}
	nodeGrid := volume.Grid{Size: [3]int{t.cells.Size[0] / perNode, t.cells.Size[1] / perNode, t.cells.Size[2] / perNode}}
	nodeOf := func(cell [3]int) int { return nodeGrid.Index(cell[0]/perNode, cell[1]/perNode, cell[2]/perNode) }
	nodes := make([][]count, nodeGrid.Len())
	for at := range p.Cells.Places {
		for _, c := range t.withBackground(at) {
			countOf(&nodes[nodeOf(at)], c.label).merge(c.moments)
		}
	}
	usual := usualByLabel(nodes)
	for at := range p.Cells.Places {
		cell := t.withBackground(at)
		slices.SortStableFunc(cell, func(a, b count) int { return cmp.Compare(b.weight, a.weight) })
		cell = cell[:min(len(cell), mostCandidates)]
		for _, c := range cell {
			mean, variance := steady(c.label, *countOf(&nodes[nodeOf(at)], c.label), usual)
			p.Cells.Items = append(p.Cells.Items, atlas.Candidate{Label: c.label, Prior: float32(c.weight / weightOf(cell)), Mean: mean, Variance: variance})
		}
		p.Cells.Add()
	}
	return p
}

func weightOf(list []count) (total float64) {
	for _, c := range list {
		total += c.weight
	}
	return total
}

// withBackground returns a copy of a cell's counts, with the empty voxels put back.
func (t *tally) withBackground(at [3]int) []count {
	list := slices.Clone(t.counts[t.cells.Index(at[0], at[1], at[2])])
	if empty := float64(t.scans) - weightOf(list); empty > 1e-4 {
		countOf(&list, 0).weight += empty
	}
	return list
}

// usualByLabel returns the intensities of each label over all nodes.
func usualByLabel(nodes [][]count) map[int32]moments {
	usual := map[int32]moments{}
	for _, node := range nodes {
		for _, c := range node {
			if c.label != 0 {
				c.merge(usual[c.label])
				usual[c.label] = c.moments
			}
		}
	}
	return usual
}

// steady draws a label's intensity at a node towards its usual one, as if one more cell had shown that.
func steady(label int32, seen moments, usual map[int32]moments) (mean, variance float32) {
	const leastVariance = 4
	if u, ok := usual[label]; ok {
		seen.merge(moments{1, u.sum / u.weight, u.squares / u.weight})
	}
	return float32(seen.mean()), float32(max(seen.variance(), leastVariance))
}
