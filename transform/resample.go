package transform

import (
	"atlasd/device"
	"atlasd/geom"
	"atlasd/volume"
)

// Map takes the point p to After(q + u(q)), where q is Before(p) and u is the
// warp. u is 0 outside the warp's grid, and everywhere if Warp is nil.
type Map struct {
	Before geom.Affine
	Warp   *Warp
	After  geom.Affine
}

// AffineMap returns the map with no warp.
func AffineMap(a geom.Affine) Map { return Map{Before: geom.Identity(), After: a} }

// Interpolation says how to read an image between its voxels.
type Interpolation int

const (
	Linear  Interpolation = iota
	Nearest               // for labels
)

// Resample returns src as seen from another grid, on src's device. As in ITK,
// src ends half a voxel beyond its outer centres, and past that lies 0.
func Resample(src *device.Image, onto volume.Grid, srcFromOnto Map, how Interpolation) *device.Image {
	dst := src.Device().NewImage(onto)
	ResampleInto(dst, src, srcFromOnto, how)
	return dst
}

// ResampleInto is [Resample] onto the grid and into the memory of dst.
func ResampleInto(dst, src *device.Image, srcFromDst Map, how Interpolation) {
	srcFromWarped := src.VoxelFromWorld().Mul(srcFromDst.After)
	warpedFromDst := srcFromDst.Before.Mul(dst.WorldFromVoxel)
	r := route{srcFromDst: srcFromWarped.Mul(warpedFromDst), srcFromShift: srcFromWarped.Linear(), warp: srcFromDst.Warp}
	if r.warp != nil {
		r.warpFromDst = r.warp.VoxelFromWorld().Mul(warpedFromDst)
		r.sameGrid = r.warp.Size == dst.Size && r.warp.WorldFromVoxel == warpedFromDst
	}
	stepsOf(src.Device()).resample(dst, src, r, how)
}

// route is a [Map] in voxel coordinates: the voxel v of dst reads src at
// srcFromDst(v) + srcFromShift(u), with u read from the warp at warpFromDst(v).
type route struct {
	srcFromDst, srcFromShift, warpFromDst geom.Affine
	warp                                  *Warp
	sameGrid                              bool // u needs no interpolation
}
