package register

import (
	"cmp"
	"slices"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/transform"
	"atlasd/transform/filter"
	"atlasd/transform/sample"
	"atlasd/volume"
)

// Blank space around a stripped brain shows where the brain ends. Blank space in any other
// scan, or deep in the brain's place, shows nothing: the field of view or a mask has cut it off.

// depthMap is the mask under a blur of [depthSigmaMM], on a coarse grid with room around the brain.
type depthMap struct {
	*volume.Volume
	// shell lists the voxels between the two shell levels, and brain those above the rim's.
	shell, brain []int32
}

func newDepthMap(mask *volume.Volume) depthMap {
	d := depthMap{Volume: blurred(mask, depthSigmaMM)}
	for i, depth := range d.Data {
		if depth > rimLevel {
			d.brain = append(d.brain, int32(i))
		} else if depth > outerShellLevel && depth < innerShellLevel {
			d.shell = append(d.shell, int32(i))
		}
	}
	return d
}

const (
	depthSpacingMM, depthSigmaMM = 4, 6
	// The levels of a depthMap at about 8 mm within the mask, and 2, 4 and 10 mm beyond it.
	deepLevel, rimLevel, innerShellLevel, outerShellLevel = 0.9, 0.37, 0.25, 0.05
)

// missing returns a map on the same grid that is 1 where the scan shows nothing, or nil if it lacks no brain.
// seen is the flattened scan on that grid.
func (d depthMap) missing(seen *volume.Volume) *volume.Volume {
	const leastMM3, strippedShare, aroundSeeds = 3000, 0.7, 0.01
	blank, voxelMM3 := func(i int) bool { return seen.Data[i] < 2*flatFloor }, d.VoxelMM3()
	var blankShell, blankBrain float64
	for _, i := range d.shell {
		if blank(int(i)) {
			blankShell++
		}
	}
	stripped, level := blankShell > strippedShare*float64(len(d.shell)), float32(0.5)
	if stripped {
		level = deepLevel
	}
	for _, i := range d.brain {
		if blank(int(i)) && d.Data[i] > level {
			blankBrain += voxelMM3
		}
	}
	if blankBrain < leastMM3 {
		return nil
	}

	// Dark fluid may have been rounded to 0, but it is enclosed.
	missing, seeds := reachedFromOutside(d.Grid, blank), volume.New(d.Grid)
	blankBrain = 0
	for i, depth := range d.Data {
		if depth > level && missing.Data[i] > 0 {
			seeds.Data[i], blankBrain = 1, blankBrain+voxelMM3
		}
	}
	if blankBrain < leastMM3 {
		return nil
	}
	if stripped {
		for i, near := range blurred(seeds, 2*depthSigmaMM).Data {
			if near < aroundSeeds {
				missing.Data[i] = 0
			}
		}
	}
	return missing
}

func blurred(v *volume.Volume, sigmaMM float64) *volume.Volume {
	return &volume.Volume{Grid: v.Grid, Data: filter.Blur(device.Host().Upload(v), sigmaMM).Host()}
}

// reachedFromOutside marks the open voxels that are joined to the grid's faces by others.
func reachedFromOutside(grid volume.Grid, open func(index int) bool) *volume.Volume {
	reached, strides := volume.New(grid), [3]int{1, grid.Size[0], grid.Size[0] * grid.Size[1]}
	var front []int
	visit := func(i int) {
		if reached.Data[i] == 0 && open(i) {
			reached.Data[i], front = 1, append(front, i)
		}
	}
	for i := range reached.Data {
		for axis, stride := range strides {
			if at := i / stride % grid.Size[axis]; at == 0 || at == grid.Size[axis]-1 {
				visit(i)
			}
		}
	}
	for len(front) > 0 {
		i := front[len(front)-1]
		front = front[:len(front)-1]
		for axis, stride := range strides {
			at := i / stride % grid.Size[axis]
			if at > 0 {
				visit(i - stride)
			}
			if at < grid.Size[axis]-1 {
				visit(i + stride)
			}
		}
	}
	return reached
}

// view is the part of the model that has a say in a fit.
type view struct {
	brain *outline
	// missing is [Result.Missing].
	missing *volume.Volume
	// shows reports whether the scan shows a point of the model.
	shows func(geom.Vec) bool
}

func (m *model) whole() view { return view{brain: m.brain, shows: func(geom.Vec) bool { return true }} }

// seenUnder returns a level of the scan on the grid of the model's depths, or nil once the run has failed.
func (r *run) seenUnder(l level, scanFromModel geom.Affine) *volume.Volume {
	scanFromAtlas := scanFromModel.Mul(geom.Translation(r.model.centre.Scale(-1)))
	seen, err := fetch(transform.Resample(r.levels.images[l], r.model.depths.Grid, transform.AffineMap(scanFromAtlas), transform.Linear))
	if r.err = cmp.Or(r.err, err); r.err != nil {
		return nil
	}
	return seen
}

// viewOf leaves out of the model what the scan lacks under a fit.
func (r *run) viewOf(scanFromModel geom.Affine) view {
	const fadeMM, nearlyNone, leastPoints = 4, 0.1, outlinePoints / 4
	whole, depths := r.model.whole(), r.model.depths
	scanFromAtlas := scanFromModel.Mul(geom.Translation(r.model.centre.Scale(-1)))
	seen := r.seenUnder(fine, scanFromModel)
	if seen == nil {
		return whole
	}
	missing := depths.missing(seen)
	if missing == nil {
		return whole
	}
	missing = blurred(missing, fadeMM)
	read := sample.Linear(missing)
	v := view{shows: func(p geom.Vec) bool { return read(p.Add(r.model.centre)) < nearlyNone }}
	if v.brain = r.model.brain.where(v.shows); len(v.brain.points) < leastPoints {
		return whole
	}
	v.missing = &volume.Volume{Grid: depths.Grid, Data: slices.Clone(missing.Data)}
	v.missing.WorldFromVoxel = scanFromAtlas.Mul(depths.WorldFromVoxel)
	for i, share := range missing.Data {
		v.missing.Data[i] = min(4*share, 1)
	}
	return v
}

// where returns the part of an outline whose points pass a test.
func (o *outline) where(keep func(geom.Vec) bool) *outline {
	part := &outline{centroid: o.centroid, clouds: map[cloudKey]*cloud{}}
	for i, p := range o.points {
		if keep(p) {
			part.points = append(part.points, p)
			for l := range o.values {
				part.values[l] = append(part.values[l], o.values[l][i])
			}
		}
	}
	return part
}
