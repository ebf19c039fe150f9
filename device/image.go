package device

import (
	"atlasd/internal/cuda"
	"atlasd/volume"
)

// Image is one frame of a volume in a device's memory.
//
// Work on a GPU is queued, so its failures show when a result is next fetched.
type Image struct {
	volume.Grid
	device *Device
	host   []float32
	buffer cuda.Buffer[float32]
	arena  *cuda.Arena
}

// NewImage returns an image with undefined voxels.
func (d *Device) NewImage(grid volume.Grid) *Image {
	image := &Image{Grid: grid, device: d}
	if d.stream == nil {
		image.host = make([]float32, grid.Len())
		return image
	}
	image.arena = d.stream.NewArena()
	image.buffer = cuda.Alloc[float32](image.arena, grid.Len())
	return image
}

// Upload places the first frame of a volume on the device. On the CPU the two share their voxels.
func (d *Device) Upload(v *volume.Volume) *Image {
	voxels := v.Frame(0).Data
	if d.stream == nil {
		return &Image{Grid: v.Grid, device: d, host: voxels}
	}
	image := d.NewImage(v.Grid)
	image.buffer.Upload(voxels)
	return image
}

// On lends the image to the other device of [Device.SideBySide]. Freeing the result leaves the image as it is. Nil gives nil.
func (im *Image) On(d *Device) *Image {
	if im == nil {
		return nil
	}
	return &Image{Grid: im.Grid, device: d, host: im.host, buffer: im.buffer.On(d.stream)}
}

// Device returns the device that holds the image.
func (im *Image) Device() *Device { return im.device }

// Host returns the voxels of an image on the CPU.
func (im *Image) Host() []float32 { return im.host }

// Buffer returns the voxels of an image on a GPU, for the packages that launch kernels.
func (im *Image) Buffer() cuda.Buffer[float32] { return im.buffer }

// Free releases the image's memory. It does nothing to a nil or freed image.
func (im *Image) Free() {
	if im == nil {
		return
	}
	if im.arena != nil {
		im.arena.Free()
	}
	im.host, im.buffer = nil, cuda.Buffer[float32]{}
}

// Clear sets every voxel to 0.
func (im *Image) Clear() {
	clear(im.host)
	im.buffer.Zero()
}
