package transform

import (
	"math"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/volume"
)

// Warp is a [Field] in a device's memory.
type Warp struct {
	volume.Grid
	// MM holds the R, A and S components in millimetres.
	MM [3]*device.Image
}

// stepsPerMM sets the precision of the warps made here: a power of two, with about 32 steps to
// a voxel and none over 1/32 mm. That is far below their accuracy, and leaves a sixth of a file.
func stepsPerMM(grid volume.Grid) float32 {
	spacing := grid.SpacingMM()
	return float32(32 / math.Exp2(math.Round(math.Log2(min(spacing[0], spacing[1], spacing[2], 1)))))
}

// The inverse is found by Newton's method, for each voxel.
const (
	inverseSteps = 30
	// inverseCloseMM is the miss from which one more step, unchecked, ends the search.
	inverseCloseMM = 0.02
)

// An inverse is read between its voxels, where interpolation adds on average 1/12
// of its Laplacian. Taking that off beforehand makes it as close between the voxels as it then is at them.
const inverseSharpening = 0.085

// NewWarp returns a warp with undefined displacements.
func NewWarp(dev *device.Device, grid volume.Grid) *Warp {
	return &Warp{grid, [3]*device.Image{dev.NewImage(grid), dev.NewImage(grid), dev.NewImage(grid)}}
}

// UploadField places a field on a device. On the CPU the two share their voxels.
func UploadField(dev *device.Device, f *Field) *Warp {
	w := &Warp{Grid: f.Grid}
	for c := range w.MM {
		w.MM[c] = dev.Upload(&volume.Volume{Grid: f.Grid, Data: f.MM[c]})
	}
	return w
}

// Download returns the warp as a field. On the CPU the two share their voxels.
func (w *Warp) Download() (*Field, error) {
	mm, err := device.DownloadAll(w.MM[:]...)
	if err != nil {
		return nil, err
	}
	return &Field{w.Grid, [3][]float32{mm[0].Data, mm[1].Data, mm[2].Data}}, nil
}

// On is [device.Image.On] for a warp.
func (w *Warp) On(dev *device.Device) *Warp {
	return &Warp{w.Grid, [3]*device.Image{w.MM[0].On(dev), w.MM[1].On(dev), w.MM[2].On(dev)}}
}

// Free releases the warp's memory. It does nothing to a nil or freed warp.
func (w *Warp) Free() {
	if w == nil {
		return
	}
	for _, component := range w.MM {
		component.Free()
	}
}

// Onto interpolates the warp on another grid. Beyond its own it keeps the value at its edge.
func (w *Warp) Onto(grid volume.Grid) *Warp {
	dev := w.MM[0].Device()
	dst := NewWarp(dev, grid)
	stepsOf(dev).regrid(dst, w, w.VoxelFromWorld().Mul(grid.WorldFromVoxel))
	return dst
}

// Invert returns the warp, on the same grid, that undoes w, which must be free of folds.
func (w *Warp) Invert() *Warp {
	dev := w.MM[0].Device()
	exact, dst := NewWarp(dev, w.Grid), NewWarp(dev, w.Grid)
	defer exact.Free()
	stepsOf(dev).invert(exact, w)
	stepsOf(dev).sharpen(dst, exact)
	return dst
}

// Jacobian returns the factor by which the warp changes volumes at each voxel.
// It uses central differences, and one-sided ones at the edge of the grid.
func (w *Warp) Jacobian() *device.Image {
	dst := w.MM[0].Device().NewImage(w.Grid)
	w.JacobianInto(dst)
	return dst
}

// JacobianInto is [Warp.Jacobian] into an image on the warp's grid.
func (w *Warp) JacobianInto(dst *device.Image) { stepsOf(dst.Device()).jacobian(dst, w) }

// steps are the operations that each device has its own code for.
type steps interface {
	resample(dst, src *device.Image, route route, how Interpolation)
	regrid(dst, src *Warp, srcVoxelFromDst geom.Affine)
	invert(dst, src *Warp)
	sharpen(dst, src *Warp)
	jacobian(dst *device.Image, w *Warp)
}

func stepsOf(dev *device.Device) steps {
	if dev.Kind() == device.GPU {
		return gpuSteps{dev.Stream()}
	}
	return cpuSteps{}
}
