package bold

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"atlasd/network"
	"atlasd/register"
)

const (
	testFrames  = 300
	testSeconds = 2.0
)

func over(value func(t int) float64) []float64 {
	values := make([]float64, testFrames)
	for t := range values {
		values[t] = value(t)
	}
	return values
}

func wave(hz float64) []float64 {
	return over(func(t int) float64 { return math.Sin(2*math.Pi*hz*testSeconds*float64(t) + 1) })
}

func cleanOne(c *Cleaner, series []float64) []float64 {
	return c.Clean(network.Series{Nodes: 1, Samples: len(series), Values: series}).Values
}

// restless has random motion, two tissue signals, and jerks that take some frames singly and ten in a row.
func restless(random *rand.Rand) Confounds {
	noise := func() []float64 { return over(func(int) float64 { return random.NormFloat64() }) }
	c := Confounds{DisplacementMM: make([]float64, testFrames), Others: [][]float64{noise(), noise()}}
	floats.AddConst(10000, c.Others[0])
	for range 6 {
		c.Motion = append(c.Motion, floats.CumSum(make([]float64, testFrames), noise()))
	}
	for _, t := range []int{4, 50, 120, 121, 122, 123, 124, 125, 126, 127, 128, 129, 200, testFrames - 1} {
		c.DisplacementMM[t] = 2
	}
	return c
}

func TestScrubbingAndFilteringLeaveNoConfounds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	confounds, open := restless(random), DefaultCleaning()
	open.LowPassHz = 0
	for _, settings := range []Cleaning{DefaultCleaning(), open} {
		cleaner := NewCleaner(settings, testFrames, testSeconds, confounds)
		if len(cleaner.Kept) != testFrames-4-14 {
			t.Fatalf("%d frames were kept", len(cleaner.Kept))
		}
		signal := over(func(int) float64 { return random.NormFloat64() })
		spoilt := over(func(t int) float64 {
			change := confounds.Motion[2][t] - confounds.Motion[2][max(t-1, 0)]
			return signal[t] + 5000 + 3*float64(t) + 40*confounds.Others[0][t] + 9*change*change + 7*confounds.Motion[4][t] + 1e4*confounds.DisplacementMM[t]
		})
		got, want := cleanOne(cleaner, spoilt), cleanOne(cleaner, signal)
		if !floats.EqualApprox(got, want, 1e-5) || floats.Norm(want, 2) < 5 {
			t.Errorf("%+v: confounds change the clean series by %g of %g", settings, floats.Distance(got, want, 2), floats.Norm(want, 2))
		}
		tissue := cleaner.atKept(func(t int) float64 { return confounds.Others[1][t] })
		if r := stat.Correlation(got, tissue, nil); math.Abs(r) > 1e-8 {
			t.Errorf("%+v: the clean series correlates %g with a confound", settings, r)
		}
	}
}

func TestOnlyTheBandPasses(t *testing.T) {
	jerks := Confounds{DisplacementMM: restless(rand.New(rand.NewPCG(2, 2))).DisplacementMM}
	for _, confounds := range []Confounds{{}, jerks} {
		cleaner := NewCleaner(DefaultCleaning(), testFrames, testSeconds, confounds)
		for hz, passes := range map[float64]bool{0.003: false, 0.02: true, 0.08: true, 0.14: false, 0.23: false} {
			clean := cleanOne(cleaner, wave(hz))
			if power := 2 * stat.Variance(clean, nil); passes && math.Abs(power-1) > 0.1 || !passes && power > 0.05 {
				t.Errorf("%d frames keep %.3f of the power at %v Hz", len(cleaner.Kept), power, hz)
			}
		}
	}
}

func TestFreedomCountsTheBandLessTheConfounds(t *testing.T) {
	confounds := restless(rand.New(rand.NewPCG(3, 3)))
	confounds.DisplacementMM = nil
	confounds.Others = append(confounds.Others, confounds.Others[0], make([]float64, testFrames)) // these add nothing
	// 296 frames of 2 s hold the cosines 12 to 118; less the trend, 24 motion terms and two tissues.
	if got := NewCleaner(DefaultCleaning(), testFrames, testSeconds, confounds).Freedom; got != 107-1-24-2 {
		t.Errorf("got %d", got)
	}
}

func TestWhatIsOnlyConfoundBecomesZero(t *testing.T) {
	confounds := restless(rand.New(rand.NewPCG(4, 4)))
	cleaner := NewCleaner(DefaultCleaning(), testFrames, testSeconds, confounds)
	for _, series := range [][]float64{over(func(int) float64 { return 10000.1 }), over(func(t int) float64 { return float64(t) }), confounds.Others[0]} {
		if got := cleanOne(cleaner, series); floats.Norm(got, 2) != 0 {
			t.Errorf("%g is left", floats.Norm(got, 2))
		}
	}
}

func TestScrubbingEverythingLeavesNoFreedom(t *testing.T) {
	for kept := range 3 {
		moved := over(func(t int) float64 { return float64(max(testFrames-kept-t, 0)) })
		cleaner := NewCleaner(DefaultCleaning(), testFrames, testSeconds, Confounds{DisplacementMM: moved})
		if got := cleanOne(cleaner, wave(0.05)); cleaner.Freedom != 0 || len(got) != kept {
			t.Errorf("%d frames gave %v with a freedom of %d", kept, got, cleaner.Freedom)
		}
	}
}

func TestAFrameThatFitsBadlyIsSpoilt(t *testing.T) {
	movements := []register.Movement{{Match: 1}, {Match: 0.99}, {}, {Match: 0.98, ShiftMM: [3]float64{1: 0.7}}, {Match: 0.8}, {Match: 0.99}}
	got := MotionConfounds(movements)
	if !slices.Equal(got.Spoilt, []bool{2: true, 4: true, 5: false}) || !slices.Equal(got.DisplacementMM, []float64{3: 0.7, 4: 0.7, 5: 0}) {
		t.Errorf("got %+v", got)
	}
}
