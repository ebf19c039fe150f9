package mic

import (
	"math"
	"math/rand/v2"
	"testing"

	"atlasd/device"
)

func normal(random *rand.Rand, variables, samples int) [][]float64 {
	return draw(variables, samples, random.NormFloat64)
}

// ratings are whole numbers from 1 to 5 among 85% of zeros.
func ratings(random *rand.Rand, variables, samples int) [][]float64 {
	return draw(variables, samples, func() float64 {
		if random.Float64() < 0.85 {
			return 0
		}
		return float64(1 + random.IntN(5))
	})
}

func draw(variables, samples int, next func() float64) [][]float64 {
	all := make([][]float64, variables)
	for v := range all {
		for range samples {
			all[v] = append(all[v], next())
		}
	}
	return all
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func allScores(t testing.TB, dev *device.Device, variables [][]float64, opts Options) []Scores {
	t.Helper()
	var all []Scores
	err := AllPairs(t.Context(), dev, variables, opts, func(_, _ int, s Scores) error {
		all = append(all, s)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// matrix returns the characteristic matrix of a pair, row after row. adjust may change a GPU's limits.
func matrix(t testing.TB, dev *device.Device, x, y []float64, opts Options, adjust ...func(*gpu)) []float64 {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	plan, err := planFor([][]float64{x, y}, opts)
	must(err)
	ranks, err := rank(plan, [][]float64{x, y})
	must(err)
	scorer, err := newScorer(dev, plan, ranks)
	must(err)
	defer scorer.close()

	var results, cells []float64
	switch scorer := scorer.(type) {
	case *cpu:
		results = scorer.fillTogether(t.Context(), pair{0, 1})
	case *gpu:
		for _, change := range adjust {
			change(scorer)
		}
		results, err = scorer.fill([]pair{{0, 1}}).Read()
		must(err)
	}
	for _, c := range plan.cells {
		cells = append(cells, c.value(results))
	}
	return cells
}

func (s Scores) list() []float64 {
	return []float64{s.MIC, s.MAS, s.MEV, s.MCN, s.GeneralMCN, s.TIC, s.MeanTIC}
}

// gap returns the largest difference between two lists, or infinity if they cannot be compared.
func gap(a, b []float64) float64 {
	if len(a) != len(b) {
		return math.Inf(1)
	}
	largest := 0.0
	for i := range a {
		if math.IsNaN(a[i] - b[i]) {
			return math.Inf(1)
		}
		largest = max(largest, math.Abs(a[i]-b[i]))
	}
	return largest
}

func restScores(t testing.TB, dev *device.Device, variables [][]float64, seed int, opts Options) []Scores {
	t.Helper()
	var all []Scores
	err := OneAgainstRest(t.Context(), dev, variables, seed, opts, func(x, y int, s Scores) error {
		want := len(all)
		if want >= seed {
			want++
		}
		if x != seed || y != want {
			t.Fatalf("visited (%d, %d), want (%d, %d)", x, y, seed, want)
		}
		all = append(all, s)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}
