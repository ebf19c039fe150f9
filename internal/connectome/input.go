package connectome

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"atlasd/geom"
	"atlasd/internal/bold"
	"atlasd/network"
	"atlasd/network/graph"
	"atlasd/volume"
)

// kind says what an input file holds.
type kind string

const (
	kindBOLD   kind = "BOLD run"
	kindSeries kind = "time series"
	kindMatrix kind = "connectivity matrix"
	kindEdges  kind = "edge list"
)

// input is what a network is made from.
type input struct {
	kind kind
	// runs holds series or square matrices. An edge list has a graph instead.
	runs  []network.Series
	graph *graph.Graph
	names []string // nil if the nodes have none

	// place and backdrop are nil unless the nodes lie in a brain.
	place    *bold.Nodes
	backdrop *volume.Volume
}

func (in *input) nodes() int {
	if in.graph != nil {
		return in.graph.Nodes()
	}
	return in.runs[0].Nodes
}

// constantNodes counts the nodes whose series vary in no run.
func (in *input) constantNodes() (count int) {
	if in.kind == kindMatrix || in.kind == kindEdges {
		return 0
	}
	for v := range in.nodes() {
		varies := func(run network.Series) bool { return slices.Min(run.Node(v)) < slices.Max(run.Node(v)) }
		if !slices.ContainsFunc(in.runs, varies) {
			count++
		}
	}
	return count
}

// findNode reads a node's name, its number, or a point near it.
func (in *input) findNode(text string) (int, error) {
	const farthestMM = 10
	if v := slices.IndexFunc(in.names, func(name string) bool { return strings.EqualFold(name, text) }); v >= 0 {
		return v, nil
	}
	if v, err := strconv.Atoi(text); err == nil && v >= 0 && v < in.nodes() {
		return v, nil
	}
	var p geom.Vec
	if _, err := fmt.Sscanf(strings.ReplaceAll(text, ",", " ")+"\n", "%f %f %f\n", &p[0], &p[1], &p[2]); err != nil || in.place == nil {
		return 0, fmt.Errorf("the seed %q is not a node's name, a number from 0 to %d, or for a BOLD run X,Y,Z in millimetres", text, in.nodes()-1)
	}
	v, mm := in.place.Nearest(p)
	if !(mm <= farthestMM) {
		return 0, fmt.Errorf("the seed %q is %.0f mm from the nearest node", text, mm)
	}
	return v, nil
}
