package pipeline

import (
	"math"
	"strings"
	"testing"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/devicetest"
	"atlasd/internal/phantom"
	"atlasd/internal/score"
	"atlasd/internal/testenv"
	"atlasd/internal/verdict"
	"atlasd/volume"
)

func TestAnotherContrastReachesTheAtlasThroughItsT1(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		e := coarseEngine(t, dev)
		t1 := must(e.Align(t.Context(), headScan(1), Options{}))(t)
		moved := phantom.Pose(2).Mul(phantom.Pose(1).Inverse())
		align := func(contrast Contrast, given *Alignment, route Route, want verdict.Verdict, withinMM float64) {
			t.Helper()
			a := must(e.Align(t.Context(), &Scan{Volume: phantom.T2(2), Contrast: contrast}, Options{T1: given}))(t)
			truth := &Alignment{AtlasFromScan: t1.AtlasFromScan.Mul(moved.Inverse())}
			if given != nil {
				truth.Warp = t1.Warp
			}
			if mm := score.ApartMM(a.Atlas.Mask, a.ScanPoints(), truth.ScanPoints()); a.Route != route || a.Verdict != want || mm > withinMM {
				t.Errorf("contrast %q: route %s, %+v, %.2f mm off", contrast, a.Route, a.Judgement, mm)
			}
		}
		align(Unknown, t1, ViaT1, verdict.OK, 0.5)
		align(Other, nil, WithoutT1, verdict.Doubtful, 3)
		t1.Add(verdict.Doubtful, "poor")
		align(Other, t1, ViaT1, verdict.Doubtful, 0.5)
	})
}

func sharedScan(t testing.TB, name string) *Scan {
	return must(ReadScan(testenv.Shared(t, "data/"+name)))(t)
}

func TestABOLDRunFindsItsOwnT1AndNoOther(t *testing.T) {
	e, run := coarseEngine(t, device.Host()), sharedScan(t, "fmri/studyforrest/sub-02_task-oneback_bold.nii.gz")
	via := func(t1 *Alignment, header geom.Affine) *Alignment {
		turned := &volume.Volume{Grid: volume.Grid{Size: run.Size, WorldFromVoxel: header.Mul(run.WorldFromVoxel)}, Data: run.Data}
		return must(e.Align(t.Context(), &Scan{Volume: turned, Contrast: run.Contrast}, Options{T1: t1}))(t)
	}
	own := must(e.Align(t.Context(), sharedScan(t, "fmri/studyforrest/sub-02_T1w.nii.gz"), Options{AffineOnly: true}))(t)
	turn := geom.Rotation(geom.Vec{0: 20 * math.Pi / 180})
	straight, turned := via(own, geom.Identity()), via(own, turn)
	apartMM := score.ApartMM(e.atlas.Mask, turn.Mul(straight.AtlasFromScan.Inverse()).Apply, turned.ScanPoints())
	if straight.Verdict != verdict.OK || turned.Verdict != verdict.OK || apartMM > 0.2 {
		t.Errorf("%+v and %+v, %.2f mm apart", straight.Judgement, turned.Judgement, apartMM)
	}

	stranger := via(must(e.Align(t.Context(), headScan(1), Options{AffineOnly: true}))(t), geom.Identity())
	if stranger.Verdict == verdict.OK || !strings.Contains(stranger.Reasons[0], "same head") {
		t.Errorf("with another person's T1: %+v", stranger.Judgement)
	}
}
