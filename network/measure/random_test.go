package measure

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"atlasd/device"
	"atlasd/network/graph"
	"atlasd/network/internal/graphtest"
	"atlasd/testkit/devicetest"
	"atlasd/testkit/testenv"
)

func TestRewiringKeepsTheDegrees(t *testing.T) {
	graphs := shapes()
	graphs["too large for a bit matrix"] = graphtest.Spread(graphtest.Uneven(100, 1), 2000)
	eachGraph(t, graphs, func(t *testing.T, dev *device.Device, g *graph.Graph) {
		random := must(Rewire(t.Context(), dev, g, 1))
		if err := random.Validate(); err != nil || !slices.Equal(random.Offsets, g.Offsets) {
			t.Errorf("the degrees have changed, or: %v", err)
		}
	})
}

func TestRewiringForgetsTheLattice(t *testing.T) {
	const nodes, side = 600, 10
	for _, step := range []int{1, 250} {
		g := graphtest.Spread(graphtest.Ring(nodes, side), step)
		devicetest.Each(t, func(t *testing.T, dev *device.Device) {
			random, kept := must(Rewire(t.Context(), dev, g, 1)), 0
			for e := range random.All() {
				if slices.Contains(g.Row(int(e.U)), e.V) {
					kept++
				}
			}
			checkNear(t, "the share of edges kept", float64(kept)/float64(g.Edges()), 2.0*side/nodes, 0.01)
			if slices.Equal(random.Neighbours, must(Rewire(t.Context(), dev, g, 2)).Neighbours) {
				t.Error("two seeds give the same graph")
			}
		})
	}
}

// Six nodes of degree 2 can be joined in 70 ways: as 60 rings, or as 10 pairs of triangles.
func TestRewiringDrawsEachGraphEquallyOften(t *testing.T) {
	testenv.Slow(t) // under the sanitizer, 1,400 rewirings take minutes
	const ways, each = 70, 20
	g := graphtest.Ring(6, 1)
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		counts := map[string]float64{}
		for seed := range uint64(ways * each) {
			counts[fmt.Sprint(must(Rewire(t.Context(), dev, g, seed)).Neighbours)]++
		}
		chiSquared := 0.0
		for _, count := range counts {
			chiSquared += (count - each) * (count - each) / each
		}
		if p := (distuv.ChiSquared{K: ways - 1}).Survival(chiSquared); len(counts) != ways || p < 1e-4 {
			t.Errorf("%d graphs were drawn, with p = %g", len(counts), p)
		}
	})
}

// A GPU measures its random networks where they lie, without knowing their components.
func TestSmallWorldMeasuresWhatRewireGives(t *testing.T) {
	eachGraph(t, shapes(), func(t *testing.T, dev *device.Device, g *graph.Graph) {
		got := must(SmallWorld(t.Context(), dev, g, 1, 7))
		want := must(traitsOf(t.Context(), device.Host(), must(Rewire(t.Context(), dev, g, rand.NewPCG(7, 0).Uint64()))))
		checkAllNear(t, "the traits", []float64{got.RandomClustering, got.RandomLength, got.RandomHarmonicLength}, []float64{want.clustering, want.length, want.harmonic}, 1e-12)
	})
}

func TestDevicesDrawAlikeRandomNetworks(t *testing.T) {
	const networks = 8
	gpu, g := devicetest.GPU(t), graphtest.Uneven(3000, 4)
	got, want := must(SmallWorld(t.Context(), gpu, g, networks, 1)), must(SmallWorld(t.Context(), device.Host(), g, networks, 1))
	// Five standard errors of the difference of two means.
	checkNear(t, "random clustering", got.RandomClustering, want.RandomClustering, 2.5*want.RandomClusteringSD)
	checkNear(t, "random length", got.RandomLength, want.RandomLength, 2.5*want.RandomLengthSD)
}

func TestSmallWorldNeedsANetwork(t *testing.T) {
	if _, err := SmallWorld(t.Context(), device.Host(), graphtest.Star(3), 0, 1); err == nil {
		t.Error("0 networks were accepted")
	}
}
