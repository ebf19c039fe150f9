package decode

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"atlasd/geom"
	"atlasd/volume"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func noise(seed uint64, n int) []float32 {
	random, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, n)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

func wholeMask(size [3]int, spacingMM geom.Vec) Mask {
	mask := Mask{Grid: volume.Grid{Size: size, WorldFromVoxel: geom.Scaling(spacingMM)}}
	for place := range int32(mask.Len()) {
		mask.Voxels = append(mask.Voxels, place)
	}
	return mask
}

// madeUp returns runs of 24 voxels with a baseline, a drift and noise. In blocks
// of four volumes, "a" raises the first 8 voxels by strength, "b" the next, and "c" the last.
func madeUp(runs int, strength float32) Data {
	mask := wholeMask([3]int{4, 3, 2}, geom.Vec{3, 3, 3})
	data := Data{Mask: mask, Reference: noise(0, mask.Len())}
	for r := range runs {
		var run Run
		for block := range 12 {
			run.Labels = append(run.Labels, slices.Repeat([]string{"a", "b", "", "c"}[(block+r)%4:][:1], 4)...)
		}
		run.Values = noise(uint64(r+1), len(run.Labels)*mask.Len())
		for i := range run.Values {
			t, voxel := i/mask.Len(), i%mask.Len()
			run.Values[i] += 1000 + float32(t*voxel)/20
			if run.Labels[t] == string(rune('a'+voxel/8)) {
				run.Values[i] += strength
			}
		}
		data.Runs = append(data.Runs, run)
	}
	return data
}

func method(features Features, unit Unit, classifier Classifier) Method {
	m := DefaultMethod()
	m.Features, m.Unit, m.Classifier = features, unit, classifier
	return m
}

// gap returns the largest difference between two lists, or infinity if they cannot be compared.
func gap[A, B float32 | float64](a []A, b []B) float64 {
	if len(a) != len(b) {
		return math.Inf(1)
	}
	largest := 0.0
	for i := range a {
		difference := math.Abs(float64(a[i]) - float64(b[i]))
		if math.IsNaN(difference) {
			return math.Inf(1)
		}
		largest = max(largest, difference)
	}
	return largest
}
