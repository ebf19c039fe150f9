package network

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"atlasd/device"
	"atlasd/internal/cuda"
	"atlasd/network/graph"
	"atlasd/testkit/cudatest"
	"atlasd/testkit/devicetest"
)

func TestDegenerateGraphsGiveDefinedMeasures(t *testing.T) {
	for name, c := range map[string]struct {
		nodes int
		edges []graph.Edge
	}{
		"one node": {1, nil},
		"no edges": {5, nil},
		"one edge": {4, []graph.Edge{{U: 1, V: 2, Weight: 0.5}}},
		"triangle": {3, []graph.Edge{{U: 0, V: 1, Weight: 1}, {U: 1, V: 2, Weight: 1}, {U: 0, V: 2, Weight: 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			weighted, err := graph.FromWeightedEdges(c.nodes, c.edges)
			if err != nil {
				t.Fatal(err)
			}
			devicetest.Each(t, func(t *testing.T, dev *device.Device) {
				for _, g := range []*graph.Graph{weighted, weighted.Binary()} {
					a, err := Analyse(t.Context(), dev, g, Options{Measures: AllMeasures(), RandomNetworks: 2})
					if err != nil {
						t.Fatal(err)
					}
					// JSON has no NaN or infinity.
					if text, err := json.Marshal(a); err != nil || strings.Contains(string(text), "null") {
						t.Errorf("%s, %v", text, err)
					}
				}
			})
		})
	}
}

func TestOnlyTheChosenMeasuresRun(t *testing.T) {
	g := construct(t, device.Host(), scannerSeries(1, 60, 30), Rule{Density: 0.1}).Graph
	var ran []Measure
	a, err := Analyse(t.Context(), device.Host(), g, Options{Measures: []Measure{Leiden, Clustering}, OnMeasure: func(m Measure) { ran = append(ran, m) }})
	if err != nil {
		t.Fatal(err)
	}
	var columns []string
	for _, column := range a.Columns {
		columns = append(columns, column.Name)
	}
	if !slices.Equal(ran, []Measure{Clustering, Leiden}) || strings.Join(columns, " ") != "degree clustering module_leiden participation hub" || a.Summary.PathSummary != nil {
		t.Errorf("ran %v and gave %v", ran, columns)
	}
	if _, err := Analyse(t.Context(), device.Host(), g, Options{Measures: []Measure{"pagerank"}}); err == nil {
		t.Error("an unknown measure passed")
	}
}

// askedContext counts the calls of Err, in which the daemon holds a long job up.
type askedContext struct {
	context.Context
	asked *atomic.Int64
}

func (c askedContext) Err() error {
	c.asked.Add(1)
	return c.Context.Err()
}

func TestModulesKeepAskingTheCallersOwnContext(t *testing.T) {
	g := construct(t, device.Host(), scannerSeries(1, 60, 30), Rule{Density: 0.1}).Graph
	stream, err := cuda.NewStream(cudatest.New(64<<30), false) // with room for two measures at once
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	asked := func(measures ...Measure) int64 {
		ctx := askedContext{t.Context(), new(atomic.Int64)}
		if _, err := Analyse(ctx, device.FromStream(stream), g, Options{Measures: measures}); err != nil {
			t.Fatal(err)
		}
		return ctx.asked.Load()
	}
	if newman, leiden, both := asked(LeadingEigenvector), asked(Leiden), asked(LeadingEigenvector, Leiden); newman < 10 || both != newman+leiden {
		t.Errorf("it was asked %d and %d times for each, and %d for both", newman, leiden, both)
	}
}
