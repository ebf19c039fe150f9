package pipeline

import (
	"image/color"

	"atlasd/geom"
	"atlasd/pipeline/align"
	"atlasd/pipeline/report"
	"atlasd/pipeline/verdict"
	"atlasd/transform/sample"
	"atlasd/volume"
)

// Figure shows the atlas's outlines on the scan, under the verdict.
func Figure(a *align.Alignment) report.Figure { return figure(a, sample.Undisplace(a.Warp)) }

// figure is given the inverse of the warp.
func figure(a *align.Alignment, unwarp func(geom.Vec) geom.Vec) report.Figure {
	f := report.Figure{
		Title: "Verdict: " + string(a.Verdict), Accent: accent(a.Verdict), Notes: a.Reasons,
		Image: a.Scan, Frame: geom.Translation(a.Scan.Centre()),
	}
	f.Pixels = report.PixelsFor(a.Scan.Grid, a.Atlas.Grid())
	if a.Route == "" {
		return f
	}
	// A little off the midline, the sagittal plane shows cortex and ventricle instead of the cleft.
	rotation, _ := a.AtlasFromScan.Inverse().Polar()
	f.Frame = geom.Translation(a.ScanPoints()(middle(a).Add(geom.Vec{-8, 0, 4}))).Mul(rotation)
	outline := func(label string, v *volume.Volume, level float32, ink color.NRGBA) {
		inAtlas := sample.Linear(v)
		onScan := func(p geom.Vec) float32 { return inAtlas(unwarp(a.AtlasFromScan.Apply(p))) }
		f.Layers = append(f.Layers, report.Outline(onScan, level, ink))
		f.Legend = append(f.Legend, report.Key{Label: label, Colour: ink})
	}
	blue, orange := color.NRGBA{70, 200, 255, 200}, color.NRGBA{255, 150, 30, 255}
	if a.Atlas.White != nil {
		outline("atlas's white matter", a.Atlas.White, 0.5, blue)
	} else {
		outline("reference's bright tissue", a.Atlas.Template, meanWithin(a.Atlas.Template, a.Atlas.Mask), blue)
	}
	outline("its outer edge", a.Atlas.Mask, 0.5, orange)
	return f
}

func accent(v verdict.Verdict) color.Color {
	switch v {
	case verdict.OK:
		return color.NRGBA{110, 220, 130, 255}
	case verdict.Doubtful:
		return color.NRGBA{255, 200, 60, 255}
	}
	return color.NRGBA{255, 100, 90, 255}
}

// glance is the step between the voxels that suffice to lay out a picture. It is prime, so as not to follow rows.
const glance = 101

// middle returns the centroid of the part of the atlas's mask that the scan covers.
func middle(a *align.Alignment) geom.Vec {
	mask, scanFromAtlas, scanned := a.Atlas.Mask, a.AtlasFromScan.Inverse(), sample.Covers(a.Scan.Grid)
	sum, n := a.AtlasFromScan.Apply(a.Scan.Centre()), 1.0
	for i := 0; i < mask.Len(); i += glance {
		p := mask.WorldAt(i)
		if mask.Data[i] != 0 && scanned(scanFromAtlas.Apply(p)) {
			sum, n = sum.Add(p), n+1
		}
	}
	return sum.Scale(1 / n)
}

func meanWithin(v, mask *volume.Volume) float32 {
	var sum, n float32
	for i := 0; i < mask.Len(); i += glance {
		sum, n = sum+v.Data[i]*mask.Data[i], n+mask.Data[i]
	}
	return sum / max(n, 1)
}
