package pipeline

import (
	"slices"

	"atlasd/device"
	"atlasd/pipeline/align"
	"atlasd/pipeline/verdict"
	"atlasd/transform"
	"atlasd/transform/filter"
	"atlasd/volume"
)

// images are a result's volumes and fields that come from the device. Any may be nil.
type images struct {
	aligned, jacobian, labels, preview *volume.Volume
	// brain and grey are the atlas's, for a scan whose own tissue is not known.
	brain, grey *volume.Volume
	inverse     *transform.Field
}

// downloads lists about how many voxels each large image has that a morph's result takes from the device.
func (e *Engine) downloads(scan *Scan) []int {
	atlas, onScan := e.atlas.Grid().Len(), scan.Volume.Len()
	warpsAndImages := slices.Repeat([]int{atlas}, 8)
	if e.aligner.Pairwise() {
		return warpsAndImages
	}
	coarse := filter.Coarser(e.atlas.Grid(), targetsWarpMM).Len()
	// The box around the brain lies askew in the scan, which makes it larger.
	brainsBox := min(int(1.5*float64(atlas)*e.atlas.Grid().VoxelMM3()/scan.VoxelMM3()), onScan)
	return slices.Concat([]int{brainsBox, coarse, coarse, coarse}, warpsAndImages, []int{onScan})
}

// resample carries the scan to the atlas and the atlas to the scan.
func (e *Engine) resample(f *align.Fit) (out images, err error) {
	if f.Route == "" {
		return out, nil
	}
	if _, err := f.Download(); err != nil {
		return out, err
	}
	var jacobian, preview, labels, brain, grey *device.Image
	atlasFromScan := f.ToAtlas()
	if f.DeviceWarp != nil {
		if out.inverse, err = atlasFromScan.Warp.Download(); err != nil {
			return out, err
		}
		jacobian = f.DeviceWarp.Jacobian()
	}
	aligned := transform.Resample(f.Image, e.atlas.Grid(), f.ScanFromAtlas(), transform.Linear)
	onScan := func(v *volume.Volume) *device.Image {
		if v == nil {
			return nil
		}
		return transform.Resample(e.aligner.Resident(v), f.Scan.Grid, atlasFromScan, transform.Nearest)
	}
	if !e.aligner.Pairwise() && f.Verdict != verdict.Failed {
		preview, labels = align.Overview(f.Image), onScan(e.atlas.Labels)
	}
	if labels != nil && f.Tissue == nil {
		brain, grey = onScan(e.atlas.Mask), onScan(e.atlas.Grey)
	}
	made := []*device.Image{aligned, jacobian, preview, labels, brain, grey}
	got, err := device.DownloadAll(made...)
	for _, image := range made {
		image.Free()
	}
	out.aligned, out.jacobian, out.preview, out.labels, out.brain, out.grey = got[0], got[1], got[2], got[3], got[4], got[5]
	return out, err
}
