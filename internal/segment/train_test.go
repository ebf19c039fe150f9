package segment_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/phantom"
	"atlasd/internal/score"
	"atlasd/internal/segment"
	"atlasd/transform"
	"atlasd/volume"
)

func example(scan, labels *volume.Volume) segment.Example {
	return segment.Example{Name: "example", Read: func() (_, _ *volume.Volume, _ error) { return scan, labels, nil }}
}

// sphericalExample has its labels on another grid than its scan.
func sphericalExample(coreMM, gain float64) segment.Example {
	return example(
		draw(cube(64, 1.5), func(p geom.Vec) float64 { return gain * [4]float64{0, 30, 75, 110}[shell(p, coreMM)] }),
		draw(cube(92, 1), func(p geom.Vec) float64 { return float64(shell(p, coreMM)) }))
}

func TestLabelsFollowTheScanWhereThePriorsAreUnsure(t *testing.T) {
	examples := []segment.Example{sphericalExample(24, 1), sphericalExample(25, 0.01), sphericalExample(30, 40)}
	a, _, err := segment.Training{Names: map[int]string{core: "core"}}.Run(t.Context(), device.Host(), examples)
	if err != nil {
		t.Fatal(err)
	}
	if want := (atlas.Region{ID: core, Name: "core"}); len(a.Regions) != 3 || a.Regions[2] != want {
		t.Errorf("the regions are %v", a.Regions)
	}
	cell := a.Priors.CellGrid().VoxelFromWorld().Apply(geom.Vec{0, 28, 0})
	for _, c := range a.Priors.At(nil, float32(cell[0]), float32(cell[1]), float32(cell[2])) {
		want := map[int32]atlas.Candidate{cortex: {Prior: 2.0 / 3, Mean: 75}, core: {Prior: 1.0 / 3, Mean: 110}}[c.Label]
		if off := (geom.Vec{100 * float64(c.Prior-want.Prior), float64(c.Mean - want.Mean)}); off.Norm() > 3 {
			t.Errorf("between the cores: %+v, want %+v", c, want)
		}
	}

	scan, truth, al := sphericalScan([4]float64{0, 30, 75, 110})
	labels, err := segment.Labels(a, scan, al)
	if err != nil {
		t.Fatal(err)
	}
	dev := device.Host()
	atlasFromScan := transform.Map{Before: al.AtlasFromScan, Warp: transform.UploadField(dev, al.Inverse), After: geom.Identity()}
	carried, _ := transform.Resample(dev.Upload(a.Labels), scan.Grid, atlasFromScan, transform.Nearest).Download()
	if ours, priors := score.Dice(labels, truth), score.Dice(carried, truth); ours < 0.97 || priors > 0.93 {
		t.Errorf("the Dice is %.3f, and %.3f from the priors alone", ours, priors)
	}
}

func TestBadExamplesStopTheTraining(t *testing.T) {
	scan, labels, _ := sphericalExample(26, 1).Read()
	random := rand.New(rand.NewPCG(1, 1))
	noise := draw(cube(60, 3), func(geom.Vec) float64 { return float64(random.IntN(200)) })
	elsewhere := *labels
	elsewhere.WorldFromVoxel = geom.Translation(geom.Vec{50, 0, 0}).Mul(labels.WorldFromVoxel)
	for cause, test := range map[string]struct {
		segment.Example
		reference *atlas.Atlas
	}{
		"whole numbers":        {Example: example(scan, draw(cube(4, 1), func(geom.Vec) float64 { return 0.5 }))},
		"the limit is 65535":   {Example: example(scan, draw(cube(4, 1), func(geom.Vec) float64 { return 70000 }))},
		"each scan first":      {Example: example(labels, noise)},
		"do not lie on":        {Example: example(scan, &elsewhere)},
		"could not be aligned": {example(noise, labels), phantom.Atlas()},
	} {
		_, _, err := segment.Training{Reference: test.reference}.Run(t.Context(), device.Host(), []segment.Example{test.Example})
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.HasPrefix(err.Error(), "example: ") {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}
