package register

import (
	"slices"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/radix"
	"atlasd/transform"
	"atlasd/transform/filter"
	"atlasd/volume"
)

// A flattened image has its coil bias divided out, and white matter near 1.
const (
	// flatFloor lies above 0, which thus marks a point outside the scan.
	flatFloor = 1.0 / 256
	// flatCeiling keeps fat and vessels from outweighing the brain.
	flatCeiling = 1.3
)

// level names a resolution of the pyramid.
type level int

const (
	fine level = iota
	medium
	coarse
)

// resolutions gives each level's spacing, and the blur that it adds to the one before.
var resolutions = [...]struct{ spacingMM, sigmaMM float64 }{fine: {2, 1}, medium: {3, 2.3}, coarse: {4, 4.3}}

// pyramid holds a flattened image at each level.
type pyramid struct {
	images   [len(resolutions)]*device.Image
	centroid geom.Vec // of the foreground
}

func (p *pyramid) free() {
	for _, image := range p.images {
		image.Free()
	}
}

func (l level) shrink(im *device.Image) *device.Image {
	return filter.Shrink(im, resolutions[l].spacingMM, resolutions[l].sigmaMM)
}

func (s *Search) flatten(im *device.Image) (*pyramid, error) {
	flat := fine.shrink(im)
	overview, err := fetch(filter.Shrink(flat, 10, 3.5))
	var bias coilBias
	if err == nil {
		bias, err = estimateBias(overview)
	}
	if err != nil {
		flat.Free()
		return nil, err
	}

	small := s.dev.Upload(bias.gain)
	defer small.Free()
	gain := transform.Resample(small, flat.Grid, transform.AffineMap(geom.Identity()), transform.Linear)
	defer gain.Free()
	filter.Rescale(flat, flat, gain, filter.Mapping{Offset: bias.offset, Factor: 1, Least: flatFloor, Most: flatCeiling})
	return pyramidOn(flat, bias.centroid), nil
}

// pyramidOn takes over the fine level.
func pyramidOn(image *device.Image, centroid geom.Vec) *pyramid {
	middle := medium.shrink(image)
	return &pyramid{[...]*device.Image{fine: image, medium: middle, coarse: coarse.shrink(middle)}, centroid}
}

// withoutBlank returns a pyramid in which a head's usual value is 0, as is all that is blank or outside the scan.
func (p *pyramid) withoutBlank() *pyramid {
	const usual, nearlyBlank = 0.6, 0.08
	flat := p.images[fine]
	image := flat.Device().NewImage(flat.Grid)
	filter.Rescale(image, flat, nil, filter.Mapping{Offset: flatFloor, Factor: 1 / nearlyBlank, Most: 1})
	filter.Rescale(image, flat, image, filter.Mapping{Offset: usual, Factor: 1, Least: -usual, Most: flatCeiling})
	return pyramidOn(image, p.centroid)
}

// fetch downloads an image and frees it.
func fetch(im *device.Image) (*volume.Volume, error) {
	defer im.Free()
	return im.Download()
}

// coilBias says how to flatten an image: (value - offset)·gain.
type coilBias struct {
	offset   float32
	gain     *volume.Volume
	centroid geom.Vec
}

// estimateBias takes the bias to be the local mean of the foreground. It overwrites the image.
func estimateBias(image *volume.Volume) (coilBias, error) {
	const (
		smoothnessMM = 15
		background   = 0.08 // of the bright level
		leastMean    = 0.05 // keeps dark regions dark
	)
	offset, bright := intensityRange(image.Data)
	if !(bright > 0) {
		return coilBias{}, ErrEmpty
	}
	foreground, masked := volume.New(image.Grid), volume.New(image.Grid)
	for i, value := range image.Data {
		image.Data[i] = min((value-offset)/bright, 2)
		// A ramp in place of a threshold, so that rounding cannot part the devices.
		foreground.Data[i] = min(max(image.Data[i]/background-1, 0), 1)
		masked.Data[i] = foreground.Data[i] * image.Data[i]
	}
	host := device.Host()
	sum, weight := filter.Blur(host.Upload(masked), smoothnessMM).Host(), filter.Blur(host.Upload(foreground), smoothnessMM).Host()

	gain := volume.New(image.Grid)
	for i := range gain.Data {
		const prior = 1e-3 // far from the head, the mean tends to the bright level
		gain.Data[i] = 1 / ((sum[i]+prior)/(weight[i]+prior) + leastMean)
		image.Data[i] *= gain.Data[i]
	}
	_, flatBright := intensityRange(image.Data)
	for i := range gain.Data {
		gain.Data[i] /= bright * flatBright
	}
	return coilBias{offset, gain, centroidOf(foreground)}, nil
}

// intensityRange returns the level of the background, if that is negative, and how far above it
// the 90th percentile of the brighter voxels lies. A few wild voxels change neither.
func intensityRange(values []float32) (offset, bright float32) {
	sorted := slices.Clone(values)
	radix.Sort(sorted)
	offset = min(0, sorted[len(sorted)/50])
	first, _ := slices.BinarySearchFunc(sorted, offset, firstAbove)
	if sorted = sorted[first:]; len(sorted) == 0 {
		return offset, 0
	}
	var sum float64
	for _, value := range sorted {
		sum += float64(min(value, sorted[len(sorted)*49/50]) - offset)
	}
	first, _ = slices.BinarySearch(sorted, offset+float32(sum/float64(len(values))))
	return offset, sorted[min(first+(len(sorted)-first)*9/10, len(sorted)-1)] - offset
}

func firstAbove(value, threshold float32) int {
	if value > threshold {
		return 1
	}
	return -1
}

func centroidOf(weights *volume.Volume) geom.Vec {
	var sum geom.Vec
	var total float64
	for row := range weights.Size[1] * weights.Size[2] {
		y, z := float64(row%weights.Size[1]), float64(row/weights.Size[1])
		var ofRow, moment float64
		for x, weight := range weights.Data[row*weights.Size[0]:][:weights.Size[0]] {
			ofRow, moment = ofRow+float64(weight), moment+float64(x)*float64(weight)
		}
		sum, total = sum.Add(geom.Vec{moment, y * ofRow, z * ofRow}), total+ofRow
	}
	return weights.WorldFromVoxel.Apply(sum.Scale(1 / total))
}
