package pipeline

import (
	"atlasd/atlas"
	"atlasd/geom"
	"atlasd/internal/sample"
	"atlasd/internal/segment"
	"atlasd/internal/target"
	"atlasd/internal/verdict"
	"atlasd/morph"
	"atlasd/register"
	"atlasd/transform"
	"atlasd/volume"
)

// Route says how a scan reached the atlas.
type Route string

const (
	// ByAffine is an affine alone, because no more was asked for or because it failed.
	ByAffine Route = "affine"
	// ByMorph is an affine and then a morph.
	ByMorph Route = "morph"
	// ViaT1 is a rigid alignment to the exam's T1, and from there the T1's own transforms.
	ViaT1 Route = "via_t1"
	// WithoutT1 is a contrast-free affine. For an atlas it is worth redoing once the exam has a T1.
	WithoutT1 Route = "no_t1"
)

// Quality holds the figures that a verdict rests on.
type Quality struct {
	// Affine and Morph are of the fit to the atlas, which for [ViaT1] is the T1's.
	Affine *register.Quality `json:"affine,omitempty"`
	Morph  *morph.Quality    `json:"morph,omitempty"`
	// ToT1 is of the rigid fit to the T1.
	ToT1 *register.Quality `json:"to_t1,omitempty"`
}

// Alignment is how a scan lies in an atlas. It is on the host, and may be shared but not changed.
type Alignment struct {
	verdict.Judgement
	// Route is "" if the scan could not be aligned at all. The transforms then mean nothing.
	Route   Route
	Quality Quality
	// Scan has one frame.
	Scan  *volume.Volume
	Atlas *atlas.Atlas
	// The atlas's point p matches the scan's point that AtlasFromScan takes to p + Warp(p).
	AtlasFromScan geom.Affine
	// Warp is nil for an affine alone.
	Warp *transform.Field
	// T1FromScan is set for [ViaT1].
	T1FromScan *geom.Affine
}

// about returns a judgement of another scan, with reasons that name it.
func about(other string, j verdict.Judgement) verdict.Judgement {
	named := verdict.New()
	for _, reason := range j.Reasons {
		named.Add(j.Verdict, "%s: %s", other, reason)
	}
	return named
}

// ScanPoints returns the map from points of the atlas to points of the scan.
func (a *Alignment) ScanPoints() func(atlasPoint geom.Vec) geom.Vec {
	displace, scanFromAtlas := sample.Displace(a.Warp), a.AtlasFromScan.Inverse()
	return func(p geom.Vec) geom.Vec { return scanFromAtlas.Apply(displace(p)) }
}

// fitTissue models the scan's tissues. That takes the atlas's tissue maps, and anatomy
// that a morph has placed well; without them it returns nil and no error.
func (a *Alignment) fitTissue(contrast Contrast) (*segment.Tissue, error) {
	if a.Atlas.Grey == nil || a.Atlas.White == nil || a.Warp == nil || contrast == EPI {
		return nil, nil
	}
	return segment.FitTissue(a.Atlas, a.Scan, a.ScanPoints())
}

// subject returns what is needed to put targets on the scan. tissue may be nil.
func (a *Alignment) subject(exam target.Exam, tissue *segment.Tissue) target.Subject {
	s := target.Subject{
		Judgement: a.Judgement, Atlas: a.Atlas, Scan: a.Scan, Exam: exam,
		ScanFromAtlas: a.AtlasFromScan.Inverse(), Warp: a.Warp,
	}
	if tissue != nil {
		s.Tissue = func(p geom.Vec, intensity float32) (grey, white float32) {
			grey, white, _ = tissue.At(p, intensity)
			return grey, white
		}
	}
	return s
}
