package network

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"atlasd/device"
	"atlasd/device/memory"
	"atlasd/network/graph"
	"atlasd/network/measure"
	"atlasd/network/modularity"
)

// Measure is a step of an analysis that may be left out. Degrees, hubs,
// components and assortativity cost little and are always there.
type Measure string

const (
	Clustering         Measure = "clustering"
	Paths              Measure = "paths"
	LocalEfficiency    Measure = "local_efficiency"
	Betweenness        Measure = "betweenness"
	Eigenvector        Measure = "eigenvector_centrality"
	LeadingEigenvector Measure = "leading_eigenvector"
	Refined            Measure = "leading_eigenvector_refined"
	Leiden             Measure = "leiden"
	SmallWorld         Measure = "small_world"
)

// AllMeasures returns every measure, in the order in which they run.
func AllMeasures() []Measure {
	var all []Measure
	for _, s := range steps() {
		all = append(all, s.measure)
	}
	return all
}

// Options choose what [Analyse] does.
type Options struct {
	Measures []Measure
	// RandomNetworks is the number that [SmallWorld] compares with.
	RandomNetworks int
	// Seed fixes the random networks and the search for modules.
	Seed uint64
	// OnMeasure, if set, is called as each measure begins.
	OnMeasure func(Measure)
}

// Validate checks that the measures exist and can be computed.
func (o Options) Validate() error {
	const mostRandomNetworks = 10_000
	for _, m := range o.Measures {
		if !slices.Contains(AllMeasures(), m) {
			return fmt.Errorf("there is no measure %q; there are %v", m, AllMeasures())
		}
	}
	if slices.Contains(o.Measures, SmallWorld) && (o.RandomNetworks < 1 || o.RandomNetworks > mostRandomNetworks) {
		return fmt.Errorf("%s needs from 1 to %d random networks, not %d", SmallWorld, mostRandomNetworks, o.RandomNetworks)
	}
	return nil
}

// Check refuses the analysis of a graph that the device has no room for, and says how much it would need.
func (o Options) Check(dev *device.Device, size graph.Size) error {
	if err := o.Validate(); err != nil {
		return err
	}
	for _, s := range o.steps() {
		if err := s.check(dev, size); err != nil {
			return err
		}
	}
	return nil
}

func (o Options) steps() []step {
	return slices.DeleteFunc(steps(), func(s step) bool { return !slices.Contains(o.Measures, s.measure) })
}

// Analysis holds the measures of a graph. None is ever NaN or infinite.
type Analysis struct {
	Summary Summary
	// Columns hold the measures of each node.
	Columns []Column
	// Best is the division with the highest Q, or nil. Participation refers to it.
	Best *modularity.Partition
}

// Column is one measure of every node.
type Column struct {
	Name   string
	Values []float64
	// Labels says that the values name modules, from 0.
	Labels bool
}

// Column returns the values of the column with that name, or nil.
func (a *Analysis) Column(name string) []float64 {
	if i := slices.IndexFunc(a.Columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return a.Columns[i].Values
	}
	return nil
}

// Analyse measures a graph.
func Analyse(ctx context.Context, dev *device.Device, g *graph.Graph, opts Options) (*Analysis, error) {
	if g.Nodes() == 0 {
		return nil, errors.New("the graph has no nodes")
	}
	if err := opts.Check(dev, g.Size()); err != nil {
		return nil, err
	}
	a := analyser{ctx: ctx, dev: dev, g: g, opts: opts, leiden: modularity.Leiden, Analysis: new(Analysis)}
	left := append([]step{{run: analyser.degrees}}, opts.steps()...)
	if at := slices.IndexFunc(left, func(s step) bool { return s.measure == Leiden }); at > 1 && hasRoomForTwo(dev, g.Size()) {
		// Much of Leiden is one core's work, so it starts early.
		var found modularity.Partition
		var failure error
		err := dev.SideBySide(func() error { return a.take(left[:at]) }, func(dev *device.Device) error {
			found, failure = modularity.Leiden(ctx, dev, g, modularity.Options{Seed: opts.Seed})
			return nil
		})
		if err != nil {
			return nil, err
		}
		left = left[at:]
		a.leiden = func(context.Context, *device.Device, *graph.Graph, modularity.Options) (modularity.Partition, error) {
			return found, failure
		}
	}
	if err := a.take(left); err != nil {
		return nil, err
	}
	a.roles()
	return a.Analysis, nil
}

// hasRoomForTwo reports whether there is a GPU, and ample memory for two measures at once.
func hasRoomForTwo(dev *device.Device, size graph.Size) bool {
	ample := 8<<30 + 16*size.Bytes()
	return dev.Kind() == device.GPU && memory.Available(dev) > ample && memory.Available(device.Host()) > ample
}

func (a analyser) take(steps []step) error {
	for _, s := range steps {
		if a.opts.OnMeasure != nil && s.measure != "" {
			a.opts.OnMeasure(s.measure)
		}
		if err := s.run(a); err != nil {
			return fmt.Errorf("%s: %w", s.measure, err)
		}
	}
	return nil
}

// step is a measure with its check of memory.
type step struct {
	measure Measure
	check   func(*device.Device, graph.Size) error
	run     func(analyser) error
}

// steps are in the order of their columns.
func steps() []step {
	room := func(s measure.Step) func(*device.Device, graph.Size) error {
		return func(dev *device.Device, size graph.Size) error { return measure.Check(dev, size, s) }
	}
	return []step{
		{Clustering, room(measure.StepClustering), analyser.clustering},
		{LocalEfficiency, room(measure.StepLocalEfficiency), analyser.localEfficiency},
		{Paths, room(measure.StepPaths), analyser.paths},
		{Betweenness, room(measure.StepBetweenness), analyser.betweenness},
		{LeadingEigenvector, modularity.Check, func(a analyser) error {
			return a.divide(&a.Summary.LeadingEigenvector, "module", modularity.LeadingEigenvector)
		}},
		{Refined, modularity.Check, func(a analyser) error {
			return a.divide(&a.Summary.Refined, "module_refined", modularity.RefinedLeadingEigenvector)
		}},
		{Leiden, modularity.Check, func(a analyser) error {
			return a.divide(&a.Summary.Leiden, "module_leiden", a.leiden)
		}},
		{Eigenvector, room(measure.StepEigenvector), analyser.eigenvector},
		{SmallWorld, room(measure.StepSmallWorld), analyser.smallWorld},
	}
}
