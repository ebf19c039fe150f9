package connectome

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"atlasd/internal/format"
	"atlasd/internal/format/table"
	"atlasd/internal/parallel"
	"atlasd/network/graph"
)

var (
	edgeFilePattern   = regexp.MustCompile(`(?i)\.(edges|edgelist|el)(\.(txt|csv|tsv))?(\.gz)?$`)
	edgeSizePattern   = regexp.MustCompile(`(?i)^nodes:? (\d+),? edges:? (\d+)`)
	edgeHeaderPattern = regexp.MustCompile(`(?i)^(source\|target|from\|to|src\|dst|u\|v|i\|j|node[ _]?[1a]\|node[ _]?[2b])$`)
)

// declaredSize reads the comment "nodes N edges M". Both are -1 without one.
func declaredSize(t *table.Table) (nodes, edges int) {
	for _, comment := range t.Comments {
		if match := edgeSizePattern.FindStringSubmatch(comment); match != nil {
			nodes, _ = strconv.Atoi(match[1]) // too large a number gives the largest, which is refused
			edges, _ = strconv.Atoi(match[2])
			return nodes, edges
		}
	}
	return -1, -1
}

// saysEdgeList goes by a table's name, comment or header.
func saysEdgeList(path string, t *table.Table) bool {
	nodes, _ := declaredSize(t)
	return nodes >= 0 || edgeFilePattern.MatchString(path) || len(t.Names) >= 2 && edgeHeaderPattern.MatchString(t.Names[0]+"|"+t.Names[1])
}

// looksLikeEdgeList wants two or three columns, of which the first two hold whole numbers or text.
func looksLikeEdgeList(t *table.Table) bool {
	if t.Columns() < 2 || t.Columns() > 3 || t.Rows() == 0 {
		return false
	}
	isText := func(column int) bool { _, err := t.Number(0, column); return err != nil && !t.Missing(0, column) }
	// Three rows of three are more likely a matrix.
	return isText(0) && isText(1) || hasNumberedEnds(t) && (t.Columns() != 3 || t.Rows() != 3)
}

func hasNumberedEnds(t *table.Table) bool {
	for i := range 2 * t.Rows() {
		if v, err := t.Number(i/2, i%2); !t.Missing(i/2, i%2) && (err != nil || v < 0 || v != math.Trunc(v)) {
			return false
		}
	}
	return true
}

// readEdges reads two nodes from each row, and a weight if there is a third column.
func readEdges(path string, t *table.Table) (in *input, notes []string, err error) {
	if t.Rows() > 0 && t.Columns() < 2 {
		return nil, nil, t.Errorf(0, 0, "an edge needs two nodes")
	}
	if t.Rows() > 0 && edgeHeaderPattern.MatchString(t.Text(0, 0)+"|"+t.Text(0, 1)) {
		t.UseHeader()
	}
	nodes, declaredEdges := declaredSize(t)
	if t.Rows() < declaredEdges {
		return nil, nil, format.InFile(path, format.Errorf(format.ErrTruncated, "it holds %d of %d edges", t.Rows(), declaredEdges))
	}
	if !saysEdgeList(path, t) {
		notes = append(notes, "it was taken as an edge list; --nodes-in says that it holds series")
	}
	in = &input{kind: kindEdges}
	ends := make([]int32, 2*t.Rows())
	if nodes >= 0 || hasNumberedEnds(t) {
		nodes, in.names, err = numberedEnds(ends, t, nodes)
		if in.names != nil {
			notes = append(notes, "there is no node 0, so the nodes were taken as numbered from 1; the column name keeps those numbers")
		}
	} else {
		in.names, err = namedEnds(ends, t)
		nodes = len(in.names)
	}
	if err != nil {
		return nil, nil, err
	}
	edges, weighted, err := edgesBetween(ends, t)
	if err != nil {
		return nil, nil, err
	}
	build := graph.FromEdges
	if weighted {
		build = graph.FromWeightedEdges
	}
	if in.graph, err = build(nodes, edges); err != nil {
		return nil, nil, format.InFile(path, err)
	}
	if dropped := len(edges) - in.graph.Edges(); dropped > 0 {
		notes = append(notes, fmt.Sprintf("%d rows were left out as self-connections, repeats or weights of 0", dropped))
	}
	return in, notes, nil
}

// numberedEnds counts from 0, or from 1 where only that fits; the nodes then have their numbers as names.
func numberedEnds(ends []int32, t *table.Table, declared int) (nodes int, names []string, err error) {
	for i := range ends {
		v, err := t.Number(i/2, i%2)
		if err != nil {
			return 0, nil, err
		}
		if v < 0 || v > graph.MaxNodes || v != math.Trunc(v) {
			return 0, nil, t.Errorf(i/2, i%2, "%v is not a node's number, from 0 to %d", v, graph.MaxNodes-1)
		}
		ends[i], nodes = int32(v), max(nodes, int(v)+1)
	}
	if len(ends) > 0 && !slices.Contains(ends, 0) && (declared < 0 || declared == nodes-1) {
		nodes--
		for i := range ends {
			ends[i]--
		}
		for v := range nodes {
			names = append(names, strconv.Itoa(v+1))
		}
	}
	if declared < 0 {
		return nodes, names, nil
	}
	if i := slices.IndexFunc(ends, func(v int32) bool { return int(v) >= declared }); i >= 0 {
		return 0, nil, t.Errorf(i/2, i%2, "there is no node %d among %d, numbered from 0", ends[i], declared)
	}
	return declared, names, nil
}

// namedEnds numbers the nodes in the order in which they appear.
func namedEnds(ends []int32, t *table.Table) (names []string, err error) {
	numbers := map[string]int32{}
	for i := range ends {
		name := t.Text(i/2, i%2)
		if name == "" {
			return nil, t.Errorf(i/2, i%2, "the node is missing")
		}
		if v, err := t.Number(i/2, i%2); err == nil && (v < 0 || v != math.Trunc(v)) {
			return nil, t.Errorf(i/2, i%2, "%v is neither a node's name nor its number", v)
		}
		if _, known := numbers[name]; !known {
			numbers[name], names = int32(len(names)), append(names, name)
		}
		ends[i] = numbers[name]
	}
	return names, nil
}

func edgesBetween(ends []int32, t *table.Table) (edges []graph.Edge, weighted bool, err error) {
	column := 2
	if named, err := t.Column("weight"); err == nil {
		column = named
	}
	// NetworkX writes "{}" for an edge without attributes.
	weighted = t.Rows() > 0 && column < t.Columns() && !strings.HasPrefix(t.Text(0, column), "{}")
	edges = make([]graph.Edge, t.Rows())
	for row := range edges {
		weight := 1.0
		if weighted {
			if weight, err = t.Number(row, column); err != nil {
				return nil, false, err
			}
		}
		if weight < 0 {
			return nil, false, t.Errorf(row, column, "the weight %v is negative", weight)
		}
		edges[row] = graph.Edge{U: ends[2*row], V: ends[2*row+1], Weight: float32(weight)}
	}
	return edges, weighted, nil
}

// writeEdges writes each edge once, the lower node first.
func writeEdges(w io.Writer, g *graph.Graph) error {
	const partNodes = 256
	if _, err := fmt.Fprintf(w, "# nodes %d edges %d\n", g.Nodes(), g.Edges()); err != nil {
		return err
	}
	parts := make([]bytes.Buffer, parallel.Workers())
	for first := 0; first < g.Nodes(); first += partNodes * len(parts) {
		parallel.For(len(parts), func(_, i int) {
			for u := first + i*partNodes; u < min(first+(i+1)*partNodes, g.Nodes()); u++ {
				parts[i].Write(appendEdges(parts[i].AvailableBuffer(), g, u))
			}
		})
		for i := range parts {
			if _, err := parts[i].WriteTo(w); err != nil {
				return err
			}
		}
	}
	return nil
}

func appendEdges(text []byte, g *graph.Graph, u int) []byte {
	start := strconv.Itoa(u) + " "
	for v, weight := range g.Links(u) {
		if int(v) < u {
			continue
		}
		text = strconv.AppendInt(append(text, start...), int64(v), 10)
		if g.Weights != nil {
			text = strconv.AppendFloat(append(text, ' '), weight, 'g', -1, 32)
		}
		text = append(text, '\n')
	}
	return text
}
