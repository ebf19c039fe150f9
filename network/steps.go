package network

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"atlasd/device"
	"atlasd/network/graph"
	"atlasd/network/measure"
	"atlasd/network/modularity"
)

// analyser fills an analysis, one measure at a time.
type analyser struct {
	ctx    context.Context
	dev    *device.Device
	g      *graph.Graph
	opts   Options
	leiden divider
	*Analysis
}

func (a analyser) addColumn(name string, values []float64) {
	a.Columns = append(a.Columns, Column{Name: name, Values: values})
}

func (a analyser) degrees() error {
	nodes, edges := a.g.Nodes(), a.g.Edges()
	distribution := measure.DegreeDistribution(a.g)
	_, sizes := a.g.Components()
	a.Summary = Summary{
		Nodes: nodes, Edges: edges, Weighted: a.g.Weights != nil,
		Density:    float64(edges) / float64(max(pairsAmong(nodes), 1)),
		Components: len(sizes), LargestComponent: slices.Max(sizes), Isolated: distribution[0],
		MeanDegree: float64(2*edges) / float64(nodes), MaxDegree: len(distribution) - 1,
		Assortativity: measure.Assortativity(a.g), DegreeDistribution: distribution,
	}
	a.addColumn("degree", a.g.Binary().Strengths())
	return nil
}

func (a analyser) roles() {
	if a.Best != nil {
		a.addColumn("participation", measure.Participation(a.g, a.Best.Module))
	}
	if a.g.Weights != nil {
		a.addColumn("strength", a.g.Strengths())
	}
	hubs := make([]float64, a.g.Nodes())
	for v, isHub := range measure.Hubs(a.g) {
		if isHub {
			hubs[v] = 1
			a.Summary.Hubs++
		}
	}
	a.addColumn("hub", hubs)
}

func (a analyser) clustering() error {
	c, err := measure.Clustering(a.ctx, a.dev, a.g)
	a.Summary.ClusteringSummary = &ClusteringSummary{c.Triangles, c.Mean, c.MeanDegree2, c.Transitivity}
	a.addColumn("clustering", c.Local)
	return err
}

func (a analyser) localEfficiency() error {
	values, err := measure.LocalEfficiency(a.ctx, a.dev, a.g)
	a.Summary.LocalEfficiency = new(stat.Mean(values, nil))
	a.addColumn("local_efficiency", values)
	return err
}

func (a analyser) paths() error {
	p, err := measure.ShortestPaths(a.ctx, a.dev, a.g)
	if a.g.Weights == nil && p.PairsAtDistance == nil {
		p.PairsAtDistance = []int64{}
	}
	a.Summary.PathSummary = &PathSummary{p.Length, p.HarmonicLength, p.Diameter, p.PairsAtDistance, p.UnreachablePairs, p.GlobalEfficiency}
	a.addColumn("nodal_efficiency", p.NodalEfficiency)
	return err
}

func (a analyser) betweenness() error {
	values, err := measure.Betweenness(a.ctx, a.dev, a.g)
	if err != nil {
		return err
	}
	a.Summary.BetweennessSummary = &BetweennessSummary{floats.Max(values), floats.MaxIdx(values), floats.Sum(values)}
	a.addColumn("betweenness", values)
	return nil
}

func (a analyser) eigenvector() error {
	values, err := measure.EigenvectorCentrality(a.ctx, a.dev, a.g)
	a.addColumn("eigenvector_centrality", values)
	return err
}

func (a analyser) smallWorld() error {
	indices, err := measure.SmallWorld(a.ctx, a.dev, a.g, a.opts.RandomNetworks, a.opts.Seed)
	a.Summary.SmallWorld = &indices
	return err
}

type divider func(context.Context, *device.Device, *graph.Graph, modularity.Options) (modularity.Partition, error)

func (a analyser) divide(dst **Modules, column string, method divider) error {
	p, err := method(a.ctx, a.dev, a.g, modularity.Options{Seed: a.opts.Seed})
	*dst = &Modules{p.Q, p.Modules}
	labels := make([]float64, len(p.Module))
	for v, module := range p.Module {
		labels[v] = float64(module)
	}
	a.Columns = append(a.Columns, Column{column, labels, true})
	if a.Best == nil || p.Q >= a.Best.Q {
		a.Best = &p
	}
	return err
}
