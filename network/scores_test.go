package network

import (
	"math"
	"slices"
	"testing"

	"atlasd/device"
	"atlasd/internal/devicetest"
	"atlasd/network/mic"
)

func networkOf(t *testing.T, s *Scores, rule Rule) *Network {
	t.Helper()
	got, err := s.Network(t.Context(), rule)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestMICFindsAnEdgeThatPearsonMisses(t *testing.T) {
	s := scannerSeries(1, 5, 101)
	for i := range s.Samples {
		x := float64(i - 50)
		s.Node(1)[i], s.Node(3)[i] = x, x*x
	}
	if r, err := SeedPearson([]Series{s}, 3, Plain); err != nil || math.Abs(r[1]) > 1e-12 {
		t.Fatalf("Pearson gave %v, %v", r, err)
	}
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		scores, err := MIC(t.Context(), dev, []Series{s, s}, mic.Options{})
		if err != nil {
			t.Fatal(err)
		}
		seeded, err := SeedMIC(t.Context(), dev, []Series{s}, 3, mic.Options{})
		if err != nil {
			t.Fatal(err)
		}
		for _, got := range []*Network{networkOf(t, scores, Rule{Density: 0.1}), networkOf(t, Star(seeded, 3), Rule{Density: 0.25})} {
			if got.Edges() != 1 || !slices.Equal(got.Row(3), []int32{1}) || math.Abs(got.Cutoff-1) > 1e-3 {
				t.Errorf("got %+v at %v", got.Graph, got.Cutoff)
			}
		}
	})
}

func TestMatricesGiveTheNetworkOfTheirSeries(t *testing.T) {
	runs := []Series{scannerSeries(2, 40, 20), scannerSeries(3, 40, 30)}
	var matrices []Series
	for _, run := range runs {
		m := NewSeries(run.Nodes, run.Nodes)
		for i := range m.Values {
			m.Values[i] = plainCorrelation([]Series{run}, Plain, i/run.Nodes, i%run.Nodes)
		}
		matrices = append(matrices, m)
	}
	for _, average := range []Average{Plain, Fisher} {
		scores, err := FromMatrices(matrices, average)
		if err != nil {
			t.Fatal(err)
		}
		for _, rule := range []Rule{{Threshold: 0.2, Weighted: true}, {Density: 0.1}, {Density: 1}, {Density: 1e-9}} {
			checkNetwork(t, networkOf(t, scores, rule), rankedPairs(runs, average), rule)
		}
	}
}
