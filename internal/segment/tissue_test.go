package segment_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"atlasd/atlas"
	"atlasd/geom"
	"atlasd/internal/segment"
	"atlasd/transform"
	"atlasd/volume"
)

// cube returns a grid of n³ voxels around the origin.
func cube(n int, spacingMM float64) volume.Grid {
	corner := -float64(n/2) * spacingMM
	return volume.Grid{Size: [3]int{n, n, n}, WorldFromVoxel: geom.Translation(geom.Vec{corner, corner, corner}).Mul(geom.Scaling(geom.Vec{spacingMM, spacingMM, spacingMM}))}
}

func draw(grid volume.Grid, at func(geom.Vec) float64) *volume.Volume {
	v := volume.New(grid)
	for i := range v.Data {
		v.Data[i] = float32(at(grid.WorldAt(i)))
	}
	return v
}

// The shells of a spherical brain, from the outside in.
const (
	outside = iota
	fluid
	cortex
	core
)

// shell says where a point lies in a brain whose core has the given radius.
func shell(p geom.Vec, coreMM float64) int {
	inside := 0
	for _, radius := range []float64{44, 38, coreMM} {
		if p.Norm() < radius {
			inside++
		}
	}
	return inside
}

// sphericalScan has a core 2 mm larger than the atlas's, a bias of ±25% and
// noise. It lies turned and shifted, and al undoes that with an affine and a field.
func sphericalScan(brightness [4]float64) (scan, truth *volume.Volume, al segment.Alignment) {
	shiftMM, grid, random := geom.Vec{3, -4, 5}, cube(60, 2), rand.New(rand.NewPCG(1, 1))
	al = segment.Alignment{AtlasFromScan: geom.Translation(geom.Vec{-5, 2, 0}).Mul(geom.Rotation(geom.Vec{0.3, 0.1, -0.2})), Inverse: &transform.Field{Grid: cube(40, 4)}}
	for axis, mm := range shiftMM {
		al.Inverse.MM[axis] = slices.Repeat([]float32{float32(mm)}, al.Inverse.Len())
	}
	shellAt := func(p geom.Vec) int { return shell(al.AtlasFromScan.Apply(p).Add(shiftMM), 28) }
	scan = draw(grid, func(p geom.Vec) float64 {
		return 7 * (1 + p[0]/180) * brightness[shellAt(p)] * (1 + 0.03*random.NormFloat64())
	})
	return scan, draw(grid, func(p geom.Vec) float64 { return float64(shellAt(p)) }), al
}

func scanPointOf(al segment.Alignment) func(geom.Vec) geom.Vec {
	shift := geom.Vec{float64(al.Inverse.MM[0][0]), float64(al.Inverse.MM[1][0]), float64(al.Inverse.MM[2][0])}
	return al.AtlasFromScan.Inverse().Mul(geom.Translation(shift.Scale(-1))).Apply
}

func sphericalAtlas() *atlas.Atlas {
	within := func(radius float64, p geom.Vec) float64 { return 1 / (1 + math.Exp((p.Norm()-radius)/1.5)) }
	grid := cube(64, 1.5)
	a := atlas.FromImage(draw(grid, func(p geom.Vec) float64 { return float64(shell(p, 26)) }))
	a.White = draw(grid, func(p geom.Vec) float64 { return within(26, p) })
	a.Grey = draw(grid, func(p geom.Vec) float64 { return within(38, p) - within(26, p) })
	return a
}

func TestTissueFollowsTheScanInAnyContrast(t *testing.T) {
	a := sphericalAtlas()
	for contrast, brightness := range map[string][4]float64{"T1": {0, 30, 75, 110}, "T2": {0, 200, 100, 70}} {
		scan, truth, al := sphericalScan(brightness)
		model, err := segment.FitTissue(a, scan, scanPointOf(al))
		if err != nil {
			t.Fatal(err)
		}
		maps := model.Maps(scan, al)
		for class, found := range map[float32]*volume.Volume{fluid: maps.CSF, cortex: maps.Grey, core: maps.White} {
			var overlap, total float32
			for i, share := range found.Data {
				if total += share; truth.Data[i] == class {
					overlap, total = overlap+2*share, total+1
				}
			}
			if overlap/total < 0.97 {
				t.Errorf("%s: shell %v has the Dice %.3f", contrast, class, overlap/total)
			}
		}
		for i, g := range maps.Grey.Data {
			if sum := g + maps.White.Data[i] + maps.CSF.Data[i]; sum != 0 && sum != 1 {
				t.Fatalf("%s: voxel %d sums to %v", contrast, i, sum)
			}
		}
		if _, white, _ := model.At(geom.Vec{0, 27, 0}, float32(7*brightness[core])); white < 0.9 {
			t.Errorf("%s: white matter beyond the atlas's has the probability %.2f", contrast, white)
		}
	}
}

func TestTissueIsTheSameOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	a := sphericalAtlas()
	scan, _, al := sphericalScan([4]float64{0, 30, 75, 110})
	var models []*segment.Tissue
	for _, cores := range []int{1, 7} {
		runtime.GOMAXPROCS(cores)
		model, err := segment.FitTissue(a, scan, scanPointOf(al))
		if err != nil {
			t.Fatal(err)
		}
		models = append(models, model)
	}
	if *models[0] != *models[1] {
		t.Errorf("%v and %v", models[0], models[1])
	}
}

func TestTissueOfAnEmptyOrFlatScan(t *testing.T) {
	a := sphericalAtlas()
	if _, err := segment.FitTissue(a, volume.New(a.Grid()), geom.Identity().Apply); !errors.Is(err, segment.ErrNoBrain) {
		t.Errorf("empty: %v", err)
	}
	model, err := segment.FitTissue(a, a.Mask, geom.Identity().Apply)
	if err != nil {
		t.Fatal(err)
	}
	if grey, white, csf := model.At(geom.Vec{}, 1); !(white > grey+csf) {
		t.Errorf("flat: the priors should decide, not %v %v %v", grey, white, csf)
	}
}

func BenchmarkTissue(b *testing.B) {
	a, errAtlas := atlas.Embedded()
	scan, errScan := volume.Decode(atlas.DemoScan())
	if err := errors.Join(errAtlas, errScan); err != nil {
		b.Fatal(err)
	}
	still := make([]float32, a.Grid().Len())
	al := segment.Alignment{AtlasFromScan: geom.Identity(), Inverse: &transform.Field{Grid: a.Grid(), MM: [3][]float32{still, still, still}}}
	model, _ := segment.FitTissue(a, scan, scanPointOf(al))
	b.Run("fit", func(b *testing.B) {
		for b.Loop() {
			segment.FitTissue(a, scan, scanPointOf(al))
		}
	})
	b.Run("maps", func(b *testing.B) {
		for b.Loop() {
			model.Maps(scan, al)
		}
	})
}
