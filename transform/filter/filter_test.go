package filter

import (
	"math"
	"testing"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/testkit/devicetest"
	"atlasd/volume"
)

// A Gaussian under a Gaussian is a Gaussian whose variances add.
func TestShrinkWidensABlobInPlace(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		const blobMM, sigmaMM = 4.0, 3.0
		v := volume.New(volume.Grid{Size: [3]int{41, 30, 24}, WorldFromVoxel: geom.Rotation(geom.Vec{0.3, 0.2, 1}).Mul(geom.Scaling(geom.Vec{-1, 1.3, 1.7}))})
		centre := v.Centre().Add(geom.Vec{1, -2, 0.5})
		blob := func(g volume.Grid, i int, sigma float64) float64 {
			distance := g.WorldAt(i).Sub(centre).Norm() / sigma
			return math.Exp(-distance*distance/2) * math.Pow(blobMM/sigma, 3)
		}
		for i := range v.Data {
			v.Data[i] = float32(blob(v.Grid, i, blobMM))
		}
		im := dev.Upload(v)
		defer im.Free()

		for _, spacingMM := range []float64{0, 1.5, 4} {
			shrunk := Shrink(im, spacingMM, sigmaMM)
			got, err := shrunk.Download()
			shrunk.Free()
			if err != nil {
				t.Fatal(err)
			}
			if off := got.Centre().Sub(v.Centre()).Norm(); off > 1e-9 || math.Abs(got.SpacingMM()[0]-max(1, spacingMM)) > 1e-9 {
				t.Errorf("spacing %g: the centre moved by %g mm and the spacing is %v", spacingMM, off, got.SpacingMM())
			}
			for i, value := range got.Data {
				if want := blob(got.Grid, i, math.Hypot(blobMM, sigmaMM)); math.Abs(float64(value)-want) > 0.006 {
					t.Fatalf("spacing %g: voxel %d is %g, want %g", spacingMM, i, value, want)
				}
			}
		}
	})
}

func TestBlurOfNoWidthCopies(t *testing.T) {
	v := &volume.Volume{Grid: volume.Grid{Size: [3]int{3, 1, 2}, WorldFromVoxel: geom.Identity()}, Data: []float32{1, 2, 3, 4, 5, 6}}
	for i, got := range Blur(device.Host().Upload(v), 0).Host() {
		if got != v.Data[i] {
			t.Errorf("voxel %d is %g, want %g", i, got, v.Data[i])
		}
	}
}

// With voxels of a little over three sigmas, rounding decides whether the neighbours are in reach.
func TestEveryFilterKeepsAConstant(t *testing.T) {
	for _, sigma := range []float64{1.0 / 3, 1.0/3 - 1e-16, 1.0/3 - 1e-15, 2.0 / 3, 0.9, 1} {
		weights := gaussianTable(101, 101, 1, sigma)
		var sum float32
		for _, weight := range weights.weights[50*weights.taps:][:weights.taps] {
			sum += weight
		}
		if math.Abs(float64(sum)-1) > 1e-5 {
			t.Errorf("sigma %v: the weights add up to %g", sigma, sum)
		}
	}
}

// In these cases the reach is a hair under a whole number of voxels, which rounding may pass on one side only.
func TestBlurLeavesAPointInPlace(t *testing.T) {
	for _, c := range []struct {
		spacingMM, sigmaMM float64
		width              int
	}{{0.8, 2.4, 18}, {1.3, 9.1, 56}, {0.8, 11.2, 94}} {
		v := volume.New(volume.Grid{Size: [3]int{c.width, 1, 1}, WorldFromVoxel: geom.Scaling(geom.Vec{c.spacingMM, 1, 1})})
		v.Data[c.width/2] = 1
		blurred := Blur(device.Host().Upload(v), c.sigmaMM).Host()
		if left, right := blurred[c.width/2-1], blurred[c.width/2+1]; math.Abs(float64(left/right-1)) > 0.005 {
			t.Errorf("%+v: its neighbours get %v and %v", c, left, right)
		}
	}
}
