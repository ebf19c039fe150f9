package pipeline

import (
	"context"
	"errors"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/format"
	"atlasd/pipeline/align"
	"atlasd/pipeline/bold"
	"atlasd/pipeline/target"
	"atlasd/pipeline/tissue"
	"atlasd/transform"
	"atlasd/transform/filter"
	"atlasd/volume"
)

// TissueOf gives a T1's own tissue at the points of the atlas, as finely as a run needs it.
// It returns nil without a T1, or if that has no model.
func TissueOf(ctx context.Context, dev *device.Device, t1 *align.Alignment) (bold.TissueFunc, error) {
	if t1 == nil || t1.Warp == nil || !tissue.Suits(t1.Atlas) {
		return nil, nil
	}
	model, scan, warp := tissue.New(dev, t1.Atlas), dev.Upload(t1.Scan), transform.UploadField(dev, t1.Warp)
	defer model.Close()
	defer scan.Free()
	defer warp.Free()
	// The aligned scan is all that a T1's result folder keeps, so both give one answer.
	scanFromAtlas := transform.Map{Before: geom.Identity(), Warp: warp, After: t1.AtlasFromScan.Inverse()}
	aligned := transform.Resample(scan, t1.Atlas.Grid(), scanFromAtlas, transform.Linear)
	defer aligned.Free()
	fit, err := model.Fit(ctx, aligned, transform.AffineMap(geom.Identity()), tissue.Options{Coarse: true})
	if errors.Is(err, tissue.ErrNoBrain) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer fit.Free()
	maps, err := fit.Maps(fit.Grid)
	if err != nil {
		return nil, err
	}
	voxelAt := maps.Nearest()
	return func(p geom.Vec) (grey, white float32) {
		v := voxelAt(p)
		return v.Grey, v.White
	}, nil
}

// Tissue reads the result's maps of tissue. It returns nil and no error if there are none.
func (f *Folder) Tissue() (*tissue.Maps, error) {
	var maps [3]*volume.Volume
	for i, name := range [...]string{GreyFile, WhiteFile, CSFFile} {
		if !f.Has(name) {
			return nil, nil
		}
		var err error
		if maps[i], err = volume.Read(f.Path(name)); err != nil {
			return nil, err
		}
		if !maps[i].Matches(volume.Grid(f.Scan.Grid)) {
			return nil, format.InFile(f.Path(name), errors.New("it is not on the grid of the result's scan"))
		}
	}
	return tissue.MapsOf(maps[0], maps[1], maps[2]), nil
}

// subjectOf returns what is needed to put targets on the scan. maps may be nil.
func subjectOf(a *align.Alignment, exam target.Exam, maps *tissue.Maps) target.Subject {
	s := target.Subject{
		Judgement: a.Judgement, Atlas: a.Atlas, Scan: a.Scan, Exam: exam, Tissue: maps, Warning: a.Quality.Warning(),
		ScanFromAtlas: a.AtlasFromScan.Inverse(), Evidence: a.Evidence,
	}
	if a.Warp != nil {
		s.Warp, _ = coarseWarp(transform.UploadField(device.Host(), a.Warp)) // the host cannot fail
	}
	if q := a.Quality.ToT1; q != nil {
		s.T1FromScan, s.Coverage = a.T1FromScan, q.Coverage
	}
	return s
}

// targetsWarpMM is the spacing of a warp as targets need it. They follow whole regions, so an eighth
// of the voxels tell as much, and the operator need not wait for the rest to leave the device.
const targetsWarpMM = 2

func coarseWarp(w *transform.Warp) (*transform.Field, error) {
	coarse := w.Onto(filter.Coarser(w.Grid, targetsWarpMM))
	defer coarse.Free()
	return coarse.Download()
}
