package align

import (
	"time"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/geom"
	"atlasd/pipeline/tissue"
	"atlasd/pipeline/verdict"
	"atlasd/transform"
	"atlasd/volume"
)

// Fit is an alignment whose scan and warp are still on the device. Its Warp is set by [Fit.Download].
type Fit struct {
	*Alignment
	// Image is the scan, and Levelled the same without offset or spikes. Both are nil if it failed before any search.
	Image, Levelled *device.Image
	// DeviceWarp is nil for an affine alone.
	DeviceWarp *transform.Warp
	// Tissue is nil without a warp, for EPI, for a fit that failed, and if the atlas has no priors.
	Tissue  *tissue.Fit
	Timings Timings

	contrast Contrast
	onMorph  func()          // may be nil
	inverse  *transform.Warp // of DeviceWarp, once it has been needed
}

// Timings say how long the stages took, over all the ways that were tried.
type Timings struct{ Affine, Morph, Tissue time.Duration }

func addSince(total *time.Duration, start time.Time) { *total += time.Since(start) }

func newFit(scan *volume.Volume, contrast Contrast, a *atlas.Atlas) *Fit {
	return &Fit{Alignment: &Alignment{Judgement: verdict.New(), Scan: scan, Atlas: a, AtlasFromScan: geom.Identity()}, contrast: contrast}
}

// Free releases the fit's memory on the device. Its [Alignment] stays usable.
func (f *Fit) Free() {
	f.Image.Free()
	f.Levelled.Free()
	f.dropWarp()
}

// dropWarp frees the warp and all that follows from it.
func (f *Fit) dropWarp() {
	f.DeviceWarp.Free()
	f.inverse.Free()
	f.Tissue.Free()
	f.DeviceWarp, f.inverse, f.Tissue = nil, nil, nil
}

// Download brings the warp to the host, which makes the alignment whole.
func (f *Fit) Download() (_ *Alignment, err error) {
	if f.Warp == nil && f.DeviceWarp != nil {
		f.Warp, err = f.DeviceWarp.Download()
	}
	return f.Alignment, err
}

// ScanFromAtlas returns the map through which the scan is resampled onto the atlas.
func (f *Fit) ScanFromAtlas() transform.Map {
	return transform.Map{Before: geom.Identity(), Warp: f.DeviceWarp, After: f.AtlasFromScan.Inverse()}
}

// ToAtlas returns the inverse of [Fit.ScanFromAtlas]. The fit frees its warp.
func (f *Fit) ToAtlas() transform.Map {
	if f.inverse == nil && f.DeviceWarp != nil {
		f.inverse = f.DeviceWarp.Invert()
	}
	return transform.Map{Before: f.AtlasFromScan, Warp: f.inverse, After: geom.Identity()}
}
