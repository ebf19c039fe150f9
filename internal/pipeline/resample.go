package pipeline

import (
	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/filter"
	"atlasd/internal/verdict"
	"atlasd/transform"
	"atlasd/volume"
)

// images are a result's volumes and fields that come from the device. Any may be nil.
type images struct {
	aligned, jacobian, labels, brain, preview *volume.Volume
	inverse                                   *transform.Field
}

// resample carries the scan to the atlas and the atlas to the scan.
func (e *Engine) resample(f *fit) (out images, _ error) {
	if f.Route == "" {
		return out, nil
	}
	if f.warp == nil && f.Warp != nil {
		f.warp = transform.UploadField(e.dev, f.Warp)
	}
	var from fetcher
	scanFromAtlas := transform.Map{Before: geom.Identity(), Warp: f.warp, After: f.AtlasFromScan.Inverse()}
	atlasFromScan := transform.Map{Before: f.AtlasFromScan, After: geom.Identity()}
	if f.warp != nil {
		atlasFromScan.Warp = f.warp.Invert()
		defer atlasFromScan.Warp.Free()
		out.inverse, from.err = atlasFromScan.Warp.Download()
		out.jacobian = from.fetch(f.warp.Jacobian())
	}
	out.aligned = from.fetch(transform.Resample(f.image, e.atlas.Grid(), scanFromAtlas, transform.Linear))
	if e.pairwise || f.Verdict == verdict.Failed {
		return out, from.err
	}
	out.preview = from.fetch(shrink(f.image))
	if e.atlas.Labels != nil {
		out.labels = from.fetch(transform.Resample(e.resident(e.atlas.Labels), f.Scan.Grid, atlasFromScan, transform.Nearest))
		out.brain = from.fetch(transform.Resample(e.resident(e.atlas.Mask), f.Scan.Grid, atlasFromScan, transform.Nearest))
	}
	return out, from.err
}

// shrink returns a copy of a scan that is quick to move about and still shows the gyri.
func shrink(scan *device.Image) *device.Image {
	const spacingMM = 1.5
	return filter.Shrink(scan, spacingMM, spacingMM/3)
}

// fetcher brings images to the host and frees them on the device. It keeps its first error.
type fetcher struct{ err error }

func (f *fetcher) fetch(image *device.Image) (v *volume.Volume) {
	defer image.Free()
	if f.err == nil {
		v, f.err = image.Download()
	}
	return v
}
