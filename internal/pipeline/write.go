package pipeline

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"time"

	"atlasd/internal/format/raster"
	"atlasd/internal/report"
	"atlasd/internal/resultdir"
	"atlasd/internal/sample"
	"atlasd/internal/segment"
	"atlasd/internal/verdict"
	"atlasd/transform"
	"atlasd/volume"
)

// Write publishes the result folder, result.json last, in place of any earlier result.
// After an error, such as a full disk, nothing is half written and Write may be called again.
func (o *Output) Write(ctx context.Context) (*Result, error) {
	started, result := time.Now(), o.result
	var changed error
	err := o.writer.Publish(
		func(staging string) error { return o.fill(ctx, staging, &result) },
		func(header resultdir.Header) (any, error) {
			result.Header = header
			result.TimingsMS.Write.addSince(started)
			result.TimingsMS.Total.addSince(o.job.Started)
			changed = o.checkInput()
			return result, changed
		})
	if changed != nil {
		return nil, o.retract(changed)
	}
	if err != nil {
		return nil, err
	}
	return &result, nil
}

// fill writes the files, and adds to the result what is learnt on the way.
func (o *Output) fill(ctx context.Context, dir string, result *Result) error {
	a := o.alignment
	if a == nil {
		return nil
	}
	files := batch{dir: dir}
	files.field(WarpFile, a.Warp)
	files.field(InverseWarpFile, o.inverse)
	files.image(AlignedFile, o.aligned, volume.Float32)
	files.image(JacobianFile, o.jacobian, volume.Float32)
	files.stream(ReportFile, func(w io.Writer) error { return a.figure(sample.Displace(o.inverse)).WritePNG(w) })
	files.add(func() error { return result.Scan.hash(a.Scan) })
	if o.brain != nil {
		if err := o.addAnatomy(&files, &result.VolumesMM3); err != nil {
			return err
		}
	}
	if a.Route != "" {
		affine := &transform.Registration{FixedFromMoving: a.AtlasFromScan}
		affine.Moving.Grid, affine.Fixed.Grid = a.Scan.Grid, a.Atlas.Grid()
		files.affine(LTAFile, affine)
		files.affine(ITKFile, affine)
	}
	if o.preview != nil {
		files.file(PreviewFile, func(path string) error { return volume.Write(path, report.Greys(o.preview), volume.Compact) })
	}
	if o.sheet != nil {
		files.targets(o.sheet, a.Scan)
	}
	if err := files.write(ctx); err != nil || o.job.Extra == nil || a.Verdict == verdict.Failed {
		return err
	}
	judgement, err := o.job.Extra(ctx, dir, a)
	result.Merge(judgement)
	return err
}

// addAnatomy adds the brain, its regions and its tissues on the scan's grid, and their sizes.
func (o *Output) addAnatomy(files *batch, sizes *Volumes) (err error) {
	a, labels := o.alignment, o.labels
	at := segment.Alignment{AtlasFromScan: a.AtlasFromScan, Inverse: o.inverse}
	// A probabilistic atlas knows intensities only for its own contrast.
	if a.Atlas.Priors != nil && (a.Route == ByMorph || a.Route == ByAffine) {
		if labels, err = segment.Labels(a.Atlas, a.Scan, at); err != nil {
			return err
		}
	}
	var tissues segment.Maps
	if o.tissue != nil {
		tissues = *o.tissue.Maps(a.Scan, at)
	}
	files.image(GreyFile, tissues.Grey, volume.Float32)
	files.image(WhiteFile, tissues.White, volume.Float32)
	files.image(CSFFile, tissues.CSF, volume.Float32)
	files.image(LabelsFile, labels, volume.Compact)
	files.image(BrainMaskFile, o.brain, volume.Compact)
	files.stream(VolumesFile, func(w io.Writer) error {
		*sizes = Volumes{totalMM3(o.brain), totalMM3(tissues.Grey), totalMM3(tissues.White), totalMM3(tissues.CSF)}
		return writeVolumes(w, a.Atlas.Regions, labels, *sizes)
	})
	return nil
}

func (r *ScanRecord) hash(scan *volume.Volume) error {
	sum := sha256.New()
	err := raster.Encoding{Type: raster.Float32}.Write(sum, scan.Data)
	r.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return err
}
