package connectome

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"syscall"

	"atlasd/internal/atomicfile"
	"atlasd/internal/format/npy"
	"atlasd/internal/resultdir"
	"atlasd/network"
	"atlasd/network/graph"
	"atlasd/network/mic"
)

const summaryFormat = 1

// Summary is summary.json. It describes one network at its top level, or several in a list.
type Summary struct {
	Format int    `json:"format"`
	Input  string `json:"input"`
	// EdgeMeasure is empty unless the network was made from series.
	EdgeMeasure   string       `json:"edge_measure,omitempty"`
	SeedNode      *int         `json:"seed_node,omitempty"`
	ConstantNodes int          `json:"constant_nodes"`
	Runs          []RunSummary `json:"runs,omitempty"`
	Warnings      []string     `json:"warnings"`
	*NetworkSummary
	Networks []NetworkSummary `json:"networks,omitempty"`
}

// NetworkSummary describes the network of one threshold or density.
type NetworkSummary struct {
	// Prefix starts the names of its files if there are several networks.
	Prefix string `json:"prefix,omitempty"`
	// Rule and Threshold are absent for an edge list. For a density, Threshold is the weakest value kept.
	Rule      string   `json:"rule,omitempty"`
	Threshold *float64 `json:"threshold,omitempty"`
	network.Summary
}

// All returns the networks, however many there are.
func (s *Summary) All() []NetworkSummary {
	if s.NetworkSummary != nil {
		return []NetworkSummary{*s.NetworkSummary}
	}
	return s.Networks
}

// source makes networks from the values between nodes.
type source interface {
	Network(context.Context, network.Rule) (*network.Network, error)
	Matrix(ctx context.Context, visit func(rows []float32) error) error
}

// build makes, measures and writes each network of an input.
func (j *job) build(in *input) (*Summary, error) {
	rules := j.rules(in)
	if err := j.checkBeforehand(in, rules); err != nil {
		return nil, err
	}
	j.step("construction")
	summary := &Summary{Format: summaryFormat, Input: string(in.kind), ConstantNodes: in.constantNodes(), Runs: j.runs}
	if summary.ConstantNodes > 0 {
		j.warn("%d of %d nodes are constant, and have no edges", summary.ConstantNodes, in.nodes())
	}
	src, seed, err := j.openSource(in, summary)
	if err != nil {
		return nil, err
	}
	if pearson, ok := src.(*network.Pearson); ok {
		defer pearson.Close()
	}
	for _, rule := range rules {
		out := &output{job: j, in: in, seed: seed}
		if len(rules) > 1 {
			out.prefix = ruleName(rule, "-") + "_"
		}
		one, err := out.make(src, rule)
		if err != nil {
			return nil, err
		}
		summary.Networks = append(summary.Networks, one)
	}
	if j.Matrix {
		j.step("matrix")
		if err := j.writeMatrix(src, in.nodes()); err != nil {
			return nil, err
		}
	}
	if summary.Warnings = j.warnings; len(rules) == 1 {
		summary.NetworkSummary, summary.Networks = &summary.Networks[0], nil
	}
	content, err := resultdir.Encode(summary)
	if err != nil {
		return nil, err
	}
	return summary, atomicfile.WriteBytes(filepath.Join(j.dir, "summary.json"), content)
}

// checkBeforehand refuses settings that do not suit the input, and densities that cannot be measured.
func (j *job) checkBeforehand(in *input, rules []network.Rule) error {
	if in.kind == kindEdges && (len(j.givenRules()) > 0 || j.Matrix) {
		return fmt.Errorf("the input is an %s, which takes no threshold or density and has no matrix; if it holds series, say so with --nodes-in", in.kind)
	}
	if (in.kind == kindEdges || in.kind == kindMatrix) && (j.Edges != Pearson || j.SeedAt != "") {
		return fmt.Errorf("MIC and seeds need series, which this %s lacks; if it holds series, say so with --nodes-in", in.kind)
	}
	for _, rule := range rules {
		size := graph.Size{Nodes: in.nodes(), Edges: rule.Edges(in.nodes()), Weighted: rule.Weighted}
		if err := j.options().Check(j.dev, size); err != nil {
			return err
		}
	}
	var disk syscall.Statfs_t
	if j.Matrix && syscall.Statfs(j.dir, &disk) == nil {
		need, free := 4*float64(in.nodes())*float64(in.nodes()), float64(disk.Bavail)*float64(disk.Bsize)
		if need > free {
			return fmt.Errorf("the matrix of %d nodes needs %.2f GB of disk, and %.2f GB are free", in.nodes(), need/1e9, free/1e9)
		}
	}
	return nil
}

// seedMap is the value of each node against one.
type seedMap struct {
	node   int
	values []float64
}

// openSource returns nil for an edge list.
func (j *job) openSource(in *input, summary *Summary) (src source, seed *seedMap, err error) {
	switch in.kind {
	case kindEdges:
		return nil, nil, nil
	case kindMatrix:
		src, err = network.FromMatrices(in.runs, j.average())
		return src, nil, err
	}
	switch summary.EdgeMeasure = j.Edges; {
	case j.SeedAt != "":
		if seed, err = j.mapSeed(in); err == nil {
			src, summary.SeedNode = network.Star(seed.values, seed.node), &seed.node
		}
	case j.Edges == MIC:
		src, err = network.MIC(j.ctx, j.dev, in.runs, mic.Options{})
	default:
		src, err = network.NewPearson(j.dev, in.runs, j.average())
	}
	return src, seed, err
}

func (j *job) mapSeed(in *input) (seed *seedMap, err error) {
	seed = new(seedMap)
	if seed.node, err = in.findNode(j.SeedAt); err != nil {
		return nil, err
	}
	if j.Edges == MIC {
		seed.values, err = network.SeedMIC(j.ctx, j.dev, in.runs, seed.node, mic.Options{})
	} else {
		seed.values, err = network.SeedPearson(in.runs, seed.node, j.average())
	}
	return seed, err
}

// writeMatrix needs the device, so it does not run in the background.
func (j *job) writeMatrix(src source, nodes int) error {
	return atomicfile.Write(filepath.Join(j.dir, "matrix.npy"), func(w io.Writer) error {
		if err := npy.WriteHeader[float32](w, []int{nodes, nodes}); err != nil {
			return err
		}
		return src.Matrix(j.ctx, func(rows []float32) error { return npy.WriteValues(w, rows) })
	})
}
