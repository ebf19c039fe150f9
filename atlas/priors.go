package atlas

import (
	"errors"
	"math"
	"slices"

	"atlasd/geom"
	"atlasd/internal/format/gca"
	"atlasd/internal/parallel"
	"atlasd/volume"
)

// Priors says which labels occur at each place, how often, and how bright they are.
type Priors gca.Atlas

// Candidate is a label that may occur at a place: its Label, its Prior, and the
// Mean and Variance of its intensity. Label 0 is all that is not brain.
type Candidate = gca.Candidate

// Grid returns the grid that the priors were trained on, which FreeSurfer's
// transforms refer to. The atlas grid is the part of it that holds the brain.
func (p *Priors) Grid() volume.Grid { return volume.Grid(p.Space) }

// CellGrid returns the coarser grid on which the priors are kept.
func (p *Priors) CellGrid() volume.Grid { return volume.Grid((*gca.Atlas)(p).CellGrid()) }

// At interpolates the candidates at a place given in cells. It reuses list.
func (p *Priors) At(list []Candidate, x, y, z float32) []Candidate {
	list, size := list[:0], p.Cells.Size
	if !(min(x, y, z) >= 0) || x > float32(size[0]-1) || y > float32(size[1]-1) || z > float32(size[2]-1) {
		return list
	}
	i, j, k := int(x), int(y), int(z)
	x, y, z = x-float32(i), y-float32(j), z-float32(k)
	for di, wx := range [2]float32{1 - x, x} {
		for dj, wy := range [2]float32{1 - y, y} {
			for dk, wz := range [2]float32{1 - z, z} {
				if weight := wx * wy * wz; weight > 0 {
					list = gca.Mix(list, p.Cells.At(i+di, j+dj, k+dk), weight)
				}
			}
		}
	}
	return list
}

// Without returns priors in which the chosen labels are empty background.
func (p *Priors) Without(chosen func(label int) bool) *Priors {
	rest := *p
	rest.Cells = gca.Table[Candidate]{Size: p.Cells.Size}
	var cell []Candidate
	for at := range p.Cells.Places {
		cell = cell[:0]
		for _, c := range p.Cells.At(at[0], at[1], at[2]) {
			if chosen(int(c.Label)) {
				c.Label, c.Mean = 0, 0
			}
			cell = gca.Mix(cell, []Candidate{c}, 1)
		}
		rest.Cells.Add(cell...)
	}
	return &rest
}

var errNoBrain = errors.New("the atlas has no labelled brain")

// FromPriors returns the probabilistic atlas of the given name. Its template is
// the intensity that the priors expect.
func FromPriors(name string, p *Priors) (*Atlas, error) {
	brain := p.survey()
	if brain.weight == 0 || brain.brightness <= 0 {
		return nil, errNoBrain
	}
	grid := p.crop(brain.low, brain.high)
	a := &Atlas{
		Name: name, Priors: p, Regions: regionsOf(brain.labels, p.Names),
		Template: p.expected(grid), Mask: volume.New(grid), Labels: volume.New(grid),
		Likeliest: &Likeliest{Prior: volume.New(grid), Mean: volume.New(grid), Variance: volume.New(grid)},
	}
	// A label seen in a few voxels can have next to no variance.
	const leastDeviation = 0.04
	leastVariance := float32(math.Pow(leastDeviation*brain.brightness/brain.weight, 2))
	cellFromVoxel := p.CellGrid().VoxelFromWorld().Mul(grid.WorldFromVoxel)
	parallel.For(grid.Size[1], func(_, y int) {
		var list []Candidate
		for z := range grid.Size[2] {
			start := cellFromVoxel.Apply(geom.Vec{0, float64(y), float64(z)})
			for x := range grid.Size[0] { // the two grids have the same axes
				list = p.At(list, float32(start[0]+float64(x)*cellFromVoxel[0][0]), float32(start[1]), float32(start[2]))
				a.setVoxel(grid.Index(x, y, z), list, leastVariance)
			}
		}
	})
	if !slices.Contains(a.Mask.Data, 1) {
		return nil, errNoBrain
	}
	return a, nil
}

func (a *Atlas) setVoxel(i int, list []Candidate, leastVariance float32) {
	var brain float32
	var top Candidate
	for _, c := range list {
		if c.Label != 0 {
			brain += c.Prior
		}
		if c.Prior >= top.Prior {
			top = c
		}
	}
	if brain > 0.5 {
		a.Mask.Data[i] = 1
	}
	a.Labels.Data[i] = float32(top.Label)
	a.Likeliest.Prior.Data[i], a.Likeliest.Mean.Data[i], a.Likeliest.Variance.Data[i] = top.Prior, top.Mean, max(top.Variance, leastVariance)
}

// extent sums up the cells in which there may be brain.
type extent struct {
	low, high          [3]int
	labels             []int
	weight, brightness float64
}

func (p *Priors) survey() extent {
	e, seen := extent{low: p.Cells.Size}, make([]bool, gca.MaxLabel+1)
	for at := range p.Cells.Places {
		for _, c := range p.Cells.At(at[0], at[1], at[2]) {
			if c.Label == 0 || c.Prior == 0 {
				continue
			}
			if !seen[c.Label] {
				seen[c.Label], e.labels = true, append(e.labels, int(c.Label))
			}
			e.weight, e.brightness = e.weight+float64(c.Prior), e.brightness+float64(c.Prior*c.Mean)
			for axis, i := range at {
				e.low[axis], e.high[axis] = min(e.low[axis], i), max(e.high[axis], i)
			}
		}
	}
	return e
}

// crop returns the part of the trained grid around a box of cells.
func (p *Priors) crop(lowCell, highCell [3]int) volume.Grid {
	const marginMM = 12
	whole := p.Grid()
	place := func(cell [3]int) geom.Vec {
		return whole.VoxelFromWorld().Apply(p.CellGrid().World(cell[0], cell[1], cell[2]))
	}
	low, high := place(lowCell), place(highCell)
	var size [3]int
	for axis, mm := range whole.SpacingMM() {
		low[axis] = max(math.Round(low[axis]-marginMM/mm), 0)
		size[axis] = max(min(int(math.Round(high[axis]+marginMM/mm))+1, whole.Size[axis])-int(low[axis]), 1)
	}
	return volume.Grid{Size: size, WorldFromVoxel: whole.WorldFromVoxel.Mul(geom.Translation(low))}
}
