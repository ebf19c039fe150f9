package morph

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/geom"
	"atlasd/testkit/devicetest"
	"atlasd/testkit/score"
	"atlasd/transform"
	"atlasd/transform/sample"
	"atlasd/volume"
)

// render draws a function on a small grid that is mirrored and not a multiple of any tile.
func render(value func(geom.Vec) float64) *volume.Volume {
	v := volume.New(volume.Grid{Size: [3]int{37, 34, 30}, WorldFromVoxel: geom.Translation(geom.Vec{36, -33, -29}).Mul(geom.Scaling(geom.Vec{-2, 2, 2}))})
	for i := range v.Data {
		v.Data[i] = float32(value(v.WorldAt(i)))
	}
	return v
}

// ball has a texture that fixes every direction.
func ball(p geom.Vec) float64 {
	return min(max(25-p.Norm(), 0)/2, 1) * (100 + 15*math.Sin(p[0]/2.2) + 15*math.Sin(p[1]/2.5+1) + 15*math.Sin(p[2]/2.1+2))
}

// sway moves points by up to 4 mm.
func sway(p geom.Vec) geom.Vec {
	return p.Add(geom.Vec{math.Sin(p[1] / 15), math.Cos(p[2] / 14), math.Sin(p[0] / 16)}.Scale(2.5))
}

// swayedPair returns an atlas that shows at p what the scan shows at sway(p).
func swayedPair() (*atlas.Atlas, *volume.Volume) {
	return atlas.FromImage(render(func(p geom.Vec) float64 { return ball(sway(p)) })), render(ball)
}

func quickOptions() Options {
	opts := DefaultOptions()
	opts.Levels = []Level{{4, 15}, {2, 20}}
	return opts
}

func run(t *testing.T, dev *device.Device, a *atlas.Atlas, scan *volume.Volume, opts Options) (*transform.Field, Quality) {
	t.Helper()
	m, err := New(dev, a)
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	image := dev.Upload(scan)
	defer image.Free()
	result, err := m.Run(t.Context(), image, geom.Identity(), opts)
	if err != nil {
		t.Fatal(err)
	}
	defer result.Warp.Free()
	field, err := result.Warp.Download()
	if err != nil {
		t.Fatal(err)
	}
	return field, result.Quality
}

func TestRecoversAKnownWarpAtAnyBrightness(t *testing.T) {
	a, scan := swayedPair()
	reference, _ := run(t, device.Host(), a, scan, quickOptions())
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		for _, gain := range []float64{1, 1e-12} {
			field, quality := run(t, dev, a, render(func(p geom.Vec) float64 { return gain * ball(p) }), quickOptions())
			if miss := score.ApartMM(a.Mask, sample.Displace(field), sway); miss > 0.5 || quality.Folds > 0 || quality.Correlation < 0.9 {
				t.Errorf("gain %g: %.2f mm from the truth, %+v", gain, miss, quality)
			}
			if apart := score.ApartMM(a.Mask, sample.Displace(field), sample.Displace(reference)); apart > 0.02 {
				t.Errorf("gain %g: %.3f mm from the CPU's warp", gain, apart)
			}
		}
	})
}

func TestBiasLeavesTheWarpAlone(t *testing.T) {
	a, scan := swayedPair()
	biased := render(func(p geom.Vec) float64 { return ball(p) * math.Exp(p[0]/60-p.Dot(p)/8000) })
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		plain, _ := run(t, dev, a, scan, quickOptions())
		field, _ := run(t, dev, a, biased, quickOptions())
		if apart := score.ApartMM(a.Mask, sample.Displace(field), sample.Displace(plain)); apart > 0.15 {
			t.Errorf("a bias moves the warp by %.2f mm", apart)
		}
	})
}

// hole is 1 in a part of the ball.
func hole(p geom.Vec) float64 { return min(max(12-p.Sub(geom.Vec{8, 0, 0}).Norm(), 0), 1) }

func TestWhatIsIgnoredDoesNotPull(t *testing.T) {
	a, _ := swayedPair()
	hollow := render(func(p geom.Vec) float64 { return ball(p) * (1 - hole(p.Add(geom.Vec{-2, 0, 0}).Scale(1.2))) })
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		opts := quickOptions()
		pulled, _ := run(t, dev, a, hollow, opts)
		opts.Ignore = dev.Upload(render(hole))
		defer opts.Ignore.Free()
		field, _ := run(t, dev, a, hollow, opts)
		around := render(func(p geom.Vec) float64 { return math.Ceil(hole(p.Scale(0.8))) })
		with, without := score.ApartMM(around, sample.Displace(pulled), sway), score.ApartMM(around, sample.Displace(field), sway)
		if without > 0.6*with {
			t.Errorf("around the hole the warp is %.2f mm off, and %.2f mm if the hole has a say", without, with)
		}
	})
}

// A texture fixes the warp. Within a blank, pushed warps have nothing to come back to.
func TestEvidenceIsWeakWhereTheScanIsBlank(t *testing.T) {
	a, scan := swayedPair()
	blank := render(func(p geom.Vec) float64 { return min(max(25-p.Norm(), 0)/2, 1) * 100 })
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		m, err := New(dev, a)
		if err != nil {
			t.Fatal(err)
		}
		defer m.Close()
		spreadMM := func(v *volume.Volume) float32 {
			image := dev.Upload(v)
			defer image.Free()
			opts := Options{Levels: []Level{{2, 20}}, Weights: DefaultOptions().Weights}
			evidence, err := m.RunExamined(t.Context(), image, geom.Identity(), opts, func(result Result) error {
				result.Warp.Free()
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
			return sample.Linear(evidence.SpreadMM)(geom.Vec{})
		}
		if textured, flat := spreadMM(scan), spreadMM(blank); flat < 2 || textured > flat/2 {
			t.Errorf("the spread is %.1f mm with a texture, and %.1f mm without", textured, flat)
		}
	})
}

func TestGivesTheSameBitsTwice(t *testing.T) {
	a, scan := swayedPair()
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		opts := Options{Levels: []Level{{2, 3}}, Weights: DefaultOptions().Weights}
		first, _ := run(t, dev, a, scan, opts)
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(7))
		second, _ := run(t, dev, a, scan, opts)
		if !slices.EqualFunc(first.MM[:], second.MM[:], slices.Equal) {
			t.Error("the warps differ")
		}
	})
}

func likeliestOf(a *atlas.Atlas) *atlas.Likeliest {
	constant := func(value float64) *volume.Volume { return render(func(geom.Vec) float64 { return value }) }
	return &atlas.Likeliest{Prior: constant(1), Mean: a.Template, Variance: constant(25)}
}

func TestLikelihoodAloneAligns(t *testing.T) {
	a, scan := swayedPair()
	a.Likeliest = likeliestOf(a)
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		opts := quickOptions()
		opts.Weights.Correlation, opts.Weights.Difference, opts.Weights.Likelihood = 0, 0, 0.3
		field, _ := run(t, dev, a, scan, opts)
		if miss := score.ApartMM(a.Mask, sample.Displace(field), sway); miss > 0.7 {
			t.Errorf("%.2f mm from the truth", miss)
		}
	})
}

func TestUnfoldsAFoldedStart(t *testing.T) {
	a, scan := swayedPair()
	crease := render(func(p geom.Vec) float64 { return -2.5 * p[0] * math.Exp(-p.Dot(p)/30) })
	zeros := make([]float32, crease.Len())
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		start := transform.UploadField(dev, &transform.Field{Grid: crease.Grid, MM: [3][]float32{crease.Data, zeros, zeros}})
		defer start.Free()
		field, quality := run(t, dev, a, scan, Options{Levels: []Level{{2, 1}}, Start: start})
		least := slices.Min(transform.UploadField(device.Host(), field).Jacobian().Host())
		if least <= 0 || quality.Folds != 0 || math.Abs(quality.MinJacobian-float64(least)) > 1e-3 || least > 0.9 {
			t.Errorf("the least Jacobian is %g, and the quality %+v", least, quality)
		}
	})
}

// The slope must be the derivative of the summed local correlation by a voxel of the warped scan.
func TestSlopeIsTheDerivativeOfTheCorrelation(t *testing.T) {
	a, scan := swayedPair()
	host := device.Host()
	m, err := New(host, a)
	if err != nil {
		t.Fatal(err)
	}
	s := newSubject(host.Upload(scan), geom.Identity(), nil)
	if err := s.evenOut(m.brightness, nil); err != nil {
		t.Fatal(err)
	}
	d := m.newDescent(2, s, nil)
	d.sampleScan()
	energy := func() float64 {
		d.steps.correlate(d)
		sum, _ := d.steps.tally(d.scalar, d.weight)
		return sum.magnitude
	}
	energy()
	d.steps.differentiate(d, Weights{Correlation: 1})
	slopes := slices.Clone(d.scalar.Host())
	for _, x := range []int{9, 13, 17, 20} {
		const nudge = 0.02
		voxel := &d.warped.Host()[d.Index(x, 14, 15)]
		*voxel += nudge
		above := energy()
		*voxel -= 2 * nudge
		want := (above - energy()) / (2 * nudge)
		*voxel += nudge
		if got := float64(slopes[d.Index(x, 14, 15)]); math.Abs(got-want) > 0.02*math.Abs(want)+2e-3 {
			t.Errorf("at x = %d the slope is %g, and a difference gives %g", x, got, want)
		}
	}
}

func TestRefusesWhatItCannotDo(t *testing.T) {
	a, scan := swayedPair()
	m, err := New(device.Host(), a)
	if err != nil {
		t.Fatal(err)
	}
	image := device.Host().Upload(scan)
	for want, opts := range map[string]Options{
		"at least one level": {},
		"positive spacing":   {Levels: []Level{{0, 1}}},
		"not negative":       {Levels: []Level{{2, 1}}, Weights: Weights{Smoothness: math.NaN()}},
		"probabilistic":      {Levels: []Level{{2, 1}}, Weights: Weights{Likelihood: 1}},
	} {
		if _, err := m.Run(t.Context(), image, geom.Identity(), opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %q", opts, err, want)
		}
	}
	stopped, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := m.Run(stopped, image, geom.Identity(), quickOptions()); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled morph gives %v", err)
	}
	if _, err := New(device.Host(), atlas.FromImage(volume.New(scan.Grid))); err == nil {
		t.Error("an empty atlas was taken")
	}
}

func TestIterationsCopyNothingAndAWarmMorphAllocatesNothing(t *testing.T) {
	t.Setenv("ATLASD_CUDA_DEBUG", "") // which turns the pool off
	a, scan := swayedPair()
	dev, driver := devicetest.Fake(t)
	m, err := New(dev, a)
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	image := dev.Upload(scan)
	defer image.Free()
	calls := func(iterations int) (copies, allocations int) {
		count := func() (int, int) { return driver.Count("Upload") + driver.Count("Download"), driver.Count("Alloc") }
		copiesBefore, allocationsBefore := count()
		result, err := m.Run(t.Context(), image, geom.Identity(), Options{Levels: []Level{{2, iterations}}})
		if err != nil {
			t.Fatal(err)
		}
		result.Warp.Free()
		copies, allocations = count()
		return copies - copiesBefore, allocations - allocationsBefore
	}
	few, _ := calls(2)
	if many, allocations := calls(20); few == 0 || many != few || allocations > 0 {
		t.Errorf("%d copies for 2 iterations; %d copies and %d allocations for 20", few, many, allocations)
	}
}
