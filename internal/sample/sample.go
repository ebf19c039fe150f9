// Package sample reads volumes and fields at single world points, on the host.
// Whole images go through [transform.Resample] instead.
package sample

import (
	"atlasd/geom"
	"atlasd/transform"
	"atlasd/volume"
)

// Func gives a value at a point in RAS millimetres.
type Func func(geom.Vec) float32

// Linear interpolates the first frame of v. Outside the grid it gives 0.
func Linear(v *volume.Volume) Func {
	voxelFromWorld := v.VoxelFromWorld()
	return func(p geom.Vec) float32 {
		var c cell
		if !c.locate(&v.Size, voxelFromWorld.Apply(p)) {
			return 0
		}
		return c.blend(v.Data)
	}
}

// Nearest gives the nearest voxel of the first frame of v. Outside the grid it gives 0.
func Nearest(v *volume.Volume) Func {
	voxelFromWorld := v.VoxelFromWorld()
	return func(p geom.Vec) float32 {
		at := voxelFromWorld.Apply(p)
		if !inside(&v.Size, at) {
			return 0
		}
		return v.Data[v.Index(int(at[0]+0.5), int(at[1]+0.5), int(at[2]+0.5))]
	}
}

// Displace returns the map from p to p + u(p). A nil field moves nothing, nor does any field outside its grid.
func Displace(u *transform.Field) func(geom.Vec) geom.Vec {
	if u == nil {
		return func(p geom.Vec) geom.Vec { return p }
	}
	voxelFromWorld := u.VoxelFromWorld()
	return func(p geom.Vec) geom.Vec {
		var c cell
		if !c.locate(&u.Size, voxelFromWorld.Apply(p)) {
			return p
		}
		return p.Add(geom.Vec{float64(c.blend(u.MM[0])), float64(c.blend(u.MM[1])), float64(c.blend(u.MM[2]))})
	}
}

// Undisplace returns the inverse of [Displace], for a field without folds.
func Undisplace(u *transform.Field) func(geom.Vec) geom.Vec {
	const toleranceMM, maxSteps = 0.02, 60
	displace := Displace(u)
	return func(goal geom.Vec) geom.Vec {
		p, miss, gain := goal, displace(goal).Sub(goal), 1.0
		for step := 0; step < maxSteps && miss.Norm() > toleranceMM; step++ {
			p = p.Sub(miss.Scale(gain))
			next := displace(p).Sub(goal)
			// Where the field stretches space, full steps overshoot.
			if next.Dot(miss) < -0.5*miss.Dot(miss) {
				gain /= 2
			}
			miss = next
		}
		return p
	}
}

// Covers returns a test of whether a point lies in a voxel of the grid.
func Covers(grid volume.Grid) func(geom.Vec) bool {
	voxelFromWorld := grid.VoxelFromWorld()
	return func(p geom.Vec) bool { return inside(&grid.Size, voxelFromWorld.Apply(p)) }
}

func inside(size *[3]int, at geom.Vec) bool {
	return at[0] >= -0.5 && at[0] < float64(size[0])-0.5 &&
		at[1] >= -0.5 && at[1] < float64(size[1])-0.5 &&
		at[2] >= -0.5 && at[2] < float64(size[2])-0.5
}

// cell is the eight voxels around a point.
type cell struct {
	first  int
	step   [3]int // to the next voxel along each axis; 0 at the grid's edge
	weight [3]float32
}

func (c *cell) locate(size *[3]int, at geom.Vec) bool {
	if !inside(size, at) {
		return false
	}
	stride := 1
	for axis, n := range size {
		i := int(at[axis])
		c.first += i * stride
		if at[axis] > 0 && i < n-1 {
			c.step[axis], c.weight[axis] = stride, float32(at[axis]-float64(i))
		}
		stride *= n
	}
	return true
}

func (c *cell) blend(data []float32) float32 {
	row := func(i int) float32 { return mix(data[i], data[i+c.step[0]], c.weight[0]) }
	near, far := c.first, c.first+c.step[2]
	return mix(mix(row(near), row(near+c.step[1]), c.weight[1]), mix(row(far), row(far+c.step[1]), c.weight[1]), c.weight[2])
}

func mix(a, b, t float32) float32 { return a + t*(b-a) }
