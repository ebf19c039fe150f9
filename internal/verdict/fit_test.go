package verdict

import (
	"math"
	"strings"
	"testing"

	"atlasd/geom"
	"atlasd/morph"
	"atlasd/register"
)

func TestEachFlawOfAnAffineIsNamed(t *testing.T) {
	for _, c := range []struct {
		spoil  func(*register.Result)
		want   Verdict
		reason string
	}{
		{func(*register.Result) {}, OK, ""},
		{func(r *register.Result) { r.Quality.Correlation = 0.3 }, Doubtful, "correlation 0.30"},
		{func(r *register.Result) { r.Quality.Correlation = math.NaN() }, Failed, "correlation NaN"},
		{func(r *register.Result) { r.Quality.PatchMatch = 0.14 }, Failed, "details"},
		{func(r *register.Result) { r.Quality.PatchShift = 3.2 }, Failed, "disagree"},
		{func(r *register.Result) { r.Quality.Coverage = 0.85 }, Doubtful, "85%"},
		{func(r *register.Result) { r.AtlasFromScan = geom.Scaling(geom.Vec{1.6, 1.6, 1.6}) }, Doubtful, "voxel sizes"},
		{func(r *register.Result) { r.AtlasFromScan = geom.Scaling(geom.Vec{0.9, 1, 1.3}) }, Doubtful, "voxel sizes"},
		{func(r *register.Result) { r.Energy, r.Quality.Correlation = register.MutualInformation, -0.2 }, OK, ""},
		{func(r *register.Result) { r.Energy, r.Quality.PatchMatch = register.MutualInformation, 0.2 }, Failed, "details"},
	} {
		fit := register.Result{AtlasFromScan: geom.Identity(), Quality: register.Quality{Correlation: 0.6, PatchMatch: 0.3, PatchShift: 2.4, Coverage: 1}}
		c.spoil(&fit)
		if got := OfAffine(fit); got.Verdict != c.want || !strings.Contains(strings.Join(got.Reasons, ";"), c.reason) {
			t.Errorf("%+v is %+v, want %s with %q", fit, got, c.want, c.reason)
		}
	}
}

func TestTheWorstVerdictStands(t *testing.T) {
	j := OfMorph(morph.Quality{Correlation: 0.4, Folds: 3})
	if j.Merge(OfMorph(morph.Quality{Correlation: 0.8})); j.Verdict != Failed || len(j.Reasons) != 2 {
		t.Errorf("got %+v", j)
	}
}
