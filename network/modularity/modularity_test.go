package modularity

import (
	"context"
	"errors"
	"math"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	gonum "gonum.org/v1/gonum/graph"
	"gonum.org/v1/gonum/graph/community"
	"gonum.org/v1/gonum/graph/simple"

	"atlasd/device"
	"atlasd/network/graph"
	"atlasd/network/internal/graphtest"
	"atlasd/testkit/devicetest"
	"atlasd/testkit/testenv"
)

type method func(context.Context, *device.Device, *graph.Graph, Options) (Partition, error)

func (m method) run(t *testing.T, dev *device.Device, g *graph.Graph, opts Options) Partition {
	t.Helper()
	p, err := m(t.Context(), dev, g, opts)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func methods() map[string]method {
	return map[string]method{"plain": LeadingEigenvector, "refined": RefinedLeadingEigenvector, "leiden": Leiden}
}

// piecesOf counts the components that are left when the edges between labels are cut.
func piecesOf(g *graph.Graph, label []int32) int {
	inside := slices.DeleteFunc(slices.Collect(g.All()), func(e graph.Edge) bool { return label[e.U] != label[e.V] })
	_, sizes := graphtest.Binary(g.Nodes(), inside).Components()
	return len(sizes)
}

func eachMethod(t *testing.T, test func(*testing.T, *device.Device, method)) {
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		for name, m := range methods() {
			t.Run(name, func(t *testing.T) { test(t, dev, m) })
		}
	})
}

func TestReferenceGraphs(t *testing.T) {
	testenv.Slow(t)
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		for _, name := range graphtest.Names() {
			known := graphtest.Reference(t, name)
			if want, given := known.Values["leading_eigenvector_dense.q"]; given {
				if plain := method(LeadingEigenvector).run(t, dev, known.Graph, Options{}); math.Abs(plain.Q-want) > 1e-6 {
					t.Errorf("%s: plain Q is %v, want %v", name, plain.Q, want)
				}
			}
			for seed := range uint64(min(4, 1+2000/known.Nodes())) {
				refined := method(RefinedLeadingEigenvector).run(t, dev, known.Graph, Options{Seed: seed})
				leiden := method(Leiden).run(t, dev, known.Graph, Options{Seed: seed})
				if want, given := known.Values["newman2006_q"]; given && math.Abs(refined.Q-want) > 0.006 {
					t.Errorf("%s: refined Q is %v, and Newman's %v", name, refined.Q, want)
				}
				if median := known.Values["leiden.median_q"]; leiden.Q < median-0.002 {
					t.Errorf("%s: Leiden's Q is %v, and igraph's median %v", name, leiden.Q, median)
				}
			}
		}
	})
}

func TestQMatchesGonum(t *testing.T) {
	binary := graphtest.Uneven(150, 1)
	for _, g := range []*graph.Graph{binary, graphtest.Weighted(binary, 1)} {
		copied := simple.NewWeightedUndirectedGraph(0, 0)
		module, members := make([]int32, g.Nodes()), make([][]gonum.Node, 7)
		for v := range module {
			module[v] = int32(v * v % len(members))
			members[module[v]] = append(members[module[v]], simple.Node(v))
			copied.AddNode(simple.Node(v))
		}
		for e := range g.All() {
			copied.SetWeightedEdge(simple.WeightedEdge{F: simple.Node(e.U), T: simple.Node(e.V), W: float64(e.Weight)})
		}
		if got, want := qOf(g, module), community.Q(copied, members, 1); !(math.Abs(got-want) < 1e-14) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestOddGraphs(t *testing.T) {
	want := map[string]Partition{
		"no nodes":  {[]int32{}, 0, 0},
		"one node":  {[]int32{0}, 1, 0},
		"no edges":  {[]int32{0, 1, 2, 3, 4}, 5, 0},
		"one edge":  {[]int32{1, 0, 2, 0}, 3, 0},
		"pairs":     {[]int32{0, 0, 1, 1, 2, 2, 3, 3}, 4, 0.75},
		"triangles": {[]int32{0, 0, 0, 1, 1, 1, 2, 2, 2}, 3, 2.0 / 3},
		"complete":  {make([]int32, 7), 1, 0},
		"star":      {make([]int32, 9), 1, 0},
	}
	eachMethod(t, func(t *testing.T, dev *device.Device, m method) {
		for name, want := range want {
			got := m.run(t, dev, graphtest.Odd()[name], Options{})
			if !slices.Equal(got.Module, want.Module) || got.Modules != want.Modules || !(math.Abs(got.Q-want.Q) < 1e-15) {
				t.Errorf("%s: got %v, want %v", name, got, want)
			}
		}
	})
}

func TestWeightsAloneCanMakeModules(t *testing.T) {
	edges := slices.Collect(graphtest.Complete(200).All())
	want := make([]int32, 200)
	for i, e := range edges {
		if want[e.V] = e.V % 2; e.U%2 != e.V%2 {
			edges[i].Weight = 0.25
		}
	}
	eachMethod(t, func(t *testing.T, dev *device.Device, m method) {
		for _, scale := range []float32{1, 1e-20, 1e20} {
			scaled := slices.Clone(edges)
			for i := range scaled {
				scaled[i].Weight *= scale
			}
			g, _ := graph.FromWeightedEdges(200, scaled)
			if got := m.run(t, dev, g, Options{Starts: 1}); !slices.Equal(got.Module, want) {
				t.Errorf("at a scale of %g: got %v", scale, got)
			}
		}
	})
}

func TestSelfConnectionsChangeNothing(t *testing.T) {
	plain := graphtest.Uneven(100, 2)
	edges := slices.Collect(plain.All())
	for v := range int32(plain.Nodes()) {
		edges = append(edges, graph.Edge{U: v, V: v})
	}
	eachMethod(t, func(t *testing.T, dev *device.Device, m method) {
		if got, want := m.run(t, dev, graphtest.Binary(plain.Nodes(), edges), Options{}), m.run(t, dev, plain, Options{}); !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestEigensolverSucceedsFromEverySeed(t *testing.T) {
	const modules, inside = 8, 0.5
	g, planted := graphtest.Planted(1000, 20000, modules, inside, 3), inside*(1-1.0/modules)
	want := method(LeadingEigenvector).run(t, device.Host(), g, Options{})
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		for seed := range uint64(50) {
			if got := method(LeadingEigenvector).run(t, dev, g, Options{Seed: seed}); !reflect.DeepEqual(got, want) || got.Q < planted/2 {
				t.Fatalf("seed %d gives a Q of %v, and the first %v", seed, got.Q, want.Q)
			}
		}
	})
}

func TestLargeSparseGraphsAreDivided(t *testing.T) {
	testenv.Slow(t)
	graphs := map[string]*graph.Graph{"mean degree 3": graphtest.Random(9000, 13500, 4), "chain": graphtest.Chain(5000)}
	eachMethod(t, func(t *testing.T, dev *device.Device, m method) {
		for name, g := range graphs {
			if got := m.run(t, dev, g, Options{Starts: 1}); got.Q < 0.5 {
				t.Errorf("%s: %d modules with a Q of %v", name, got.Modules, got.Q)
			}
		}
	})
}

func TestASeedRepeatsOnAnyNumberOfCores(t *testing.T) {
	testenv.Slow(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		for name, c := range map[string]struct {
			method
			*graph.Graph
		}{
			"plain":   {LeadingEigenvector, graphtest.Planted(100_000, 400_000, 2, 0.8, 5)},
			"refined": {RefinedLeadingEigenvector, graphtest.Planted(4000, 60_000, 6, 0.6, 5)},
			"leiden":  {Leiden, graphtest.Planted(100_000, 200_000, 5000, 0.97, 5)},
		} {
			runtime.GOMAXPROCS(1)
			first := c.run(t, dev, c.Graph, Options{Seed: 7})
			runtime.GOMAXPROCS(5)
			if second := c.run(t, dev, c.Graph, Options{Seed: 7}); !reflect.DeepEqual(first, second) || first.Q < 0.35 {
				t.Errorf("%s: Q is %v and then %v", name, first.Q, second.Q)
			}
		}
	})
}

func TestLeidensModulesAreConnected(t *testing.T) {
	for seed := range uint64(20) {
		g := graphtest.Random(400, 300+40*int(seed), seed)
		p := method(Leiden).run(t, device.Host(), g, Options{Seed: seed, Starts: 1})
		if pieces := piecesOf(g, p.Module); pieces != p.Modules {
			t.Errorf("seed %d: %d modules in %d pieces", seed, p.Modules, pieces)
		}
	}
}

func TestMoreStartsDoBetter(t *testing.T) {
	g := graphtest.Random(300, 900, 6)
	for name, m := range map[string]method{"refined": RefinedLeadingEigenvector, "leiden": Leiden} {
		gained := 0.0
		for seed := range uint64(4) {
			gained += m.run(t, device.Host(), g, Options{seed, 20}).Q - m.run(t, device.Host(), g, Options{seed, 1}).Q
		}
		if gained <= 0 {
			t.Errorf("%s: 20 starts gain %v", name, gained)
		}
	}
}

// Each move of a pass must be the one that a search of all nodes by the definition of Q finds.
func TestRefinementTakesTheBestMove(t *testing.T) {
	g := graphtest.Weighted(graphtest.Uneven(3*blockNodes, 7), 1)
	whole, side := group{g, identity(g.Nodes()), g.Strengths(), new(spareRows), false}, make([]int32, g.Nodes())
	for v := range side {
		side[v] = int32(v % 2)
	}
	b, byStrength := newBisection(whole, slices.Clone(side), floats.Sum(whole.strengths)), make([]int32, g.Nodes())
	order := make([]int, g.Nodes())
	floats.Argsort(slices.Clone(whole.strengths), order)
	for i, v := range order {
		byStrength[i] = int32(v)
	}
	p, moved := b.newPass(byStrength), map[int]bool{}
	for range blockNodes {
		before, most := qOf(g, side), math.Inf(-1)
		for v := range side {
			if side[v] ^= 1; !moved[v] {
				most = max(most, qOf(g, side)-before)
			}
			side[v] ^= 1
		}
		v, gain := p.bestMove()
		p.try(v)
		side[v], moved[int(v)] = side[v]^1, true
		if claimed, real := 2*gain/b.total, qOf(g, side)-before; math.Abs(claimed-most) > 1e-14 || math.Abs(real-most) > 1e-14 {
			t.Fatalf("move %d claims %v and gains %v, but the best gains %v", len(moved), claimed, real, most)
		}
	}
}

func TestGPUFailuresAreReported(t *testing.T) {
	g := graphtest.Complete(300) // a smaller one is divided on the host
	for name, m := range methods() {
		dev, driver := devicetest.Fake(t)
		driver.FailAt("Launch", 1)
		if _, err := m(t.Context(), dev, g, Options{}); !device.IsFault(err) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	eachMethod(t, func(t *testing.T, dev *device.Device, m method) {
		if _, err := m(ended, dev, graphtest.Chain(9), Options{}); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled: %v", err)
		}
		if _, err := m(t.Context(), dev, graphtest.Chain(9), Options{Starts: -1}); err == nil {
			t.Error("-1 starts were accepted")
		}
	})
	small, _ := devicetest.Fake(t)
	if err := Check(small, graph.Size{Nodes: 500_000, Edges: graph.MaxEdges}); err == nil || !strings.Contains(err.Error(), "needs 9.06 GB") {
		t.Errorf("too large: %v", err)
	}
}
