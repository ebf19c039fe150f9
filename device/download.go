package device

import (
	"slices"

	"atlasd/internal/hostmemory"
	"atlasd/internal/parallel"
	"atlasd/volume"
)

// Download returns the image as a volume. On the CPU the two share their voxels.
func (im *Image) Download() (*volume.Volume, error) {
	volumes, err := DownloadAll(im)
	return volumes[0], err
}

// DownloadAll is [Image.Download] for several images, and gives nil for one that is nil. It is faster than
// a call for each, since one core takes longer to clear the host's memory than the GPU does to fill it.
func DownloadAll(images ...*Image) ([]*volume.Volume, error) {
	rooms := make([]func() []float32, len(images))
	for i, im := range images {
		if im != nil {
			rooms[i] = im.room()
		}
	}
	volumes := make([]*volume.Volume, len(images))
	parallel.For(len(images), func(_, i int) {
		if im := images[i]; im != nil {
			volumes[i] = &volume.Volume{Grid: im.Grid, Data: rooms[i]()}
		}
	})
	for i, im := range images {
		if im != nil && im.device.stream != nil {
			if err := im.buffer.Download(volumes[i].Data); err != nil {
				return make([]*volume.Volume, len(images)), err
			}
		}
	}
	return volumes, nil
}

// room returns what gives the image's memory on the host.
func (im *Image) room() func() []float32 {
	d, voxels := im.device, im.Len()
	if d.stream == nil {
		return im.Host
	}
	i := slices.IndexFunc(d.expected, func(r hostmemory.Room) bool { return voxels <= r.Len && r.Len <= 2*voxels })
	if i < 0 {
		return func() []float32 { return make([]float32, voxels) }
	}
	found := d.expected[i]
	d.expected = slices.Delete(d.expected, i, i+1)
	return func() []float32 { return found.Values()[:voxels:voxels] }
}

// Expect says that images of about these numbers of voxels will be downloaded, in this order.
// Their memory on the host is then cleared while the GPU works. done drops what was not needed.
func (d *Device) Expect(voxels ...int) (done func()) {
	const helpers = 2 // more would slow the work in hand
	if d.stream == nil {
		return func() {}
	}
	uncleared := make(chan hostmemory.Room, len(voxels))
	for _, n := range voxels {
		r := hostmemory.NewRoom(n)
		d.expected = append(d.expected, r)
		uncleared <- r
	}
	close(uncleared)
	for range min(helpers, parallel.Workers()-1) {
		go func() {
			for r := range uncleared {
				r.Values()
			}
		}()
	}
	return func() {
		for range uncleared {
		}
		d.expected = nil
	}
}

// Fetcher brings images to the host and frees them on the device. It keeps its first error.
type Fetcher struct{ Err error }

// Fetch returns nil once there has been an error.
func (f *Fetcher) Fetch(image *Image) (v *volume.Volume) {
	defer image.Free()
	if f.Err == nil {
		v, f.Err = image.Download()
	}
	return v
}
