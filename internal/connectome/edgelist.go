package connectome

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"atlasd/internal/format"
	"atlasd/internal/format/table"
	"atlasd/network/graph"
)

var (
	edgeFilePattern = regexp.MustCompile(`(?i)\.(edges|edgelist|el)(\.(txt|csv|tsv))?(\.gz)?$`)
	edgeSizePattern = regexp.MustCompile(`(?i)^nodes:? (\d+),? edges:? (\d+)`)
)

// endColumns finds the columns that a header names as an edge's two nodes.
func endColumns(names []string) (columns [2]int, found bool) {
	find := func(name string) int {
		return slices.IndexFunc(names, func(other string) bool { return plainName(other) == name })
	}
	headers := [][2]string{{"source", "target"}, {"from", "to"}, {"src", "dst"}}
	if find("node0") < 0 && find("node3") < 0 { // otherwise these name series
		headers = append(headers, [2]string{"node1", "node2"})
	}
	for _, ends := range headers {
		if columns = [2]int{find(ends[0]), find(ends[1])}; min(columns[0], columns[1]) >= 0 {
			return columns, true
		}
	}
	return [2]int{0, 1}, false
}

// plainName leaves a name's letters and digits, in lower case.
func plainName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(name))
}

// endCells are the cells that hold nodes: those of the first edge, then of the second, and so on.
type endCells struct {
	*table.Table
	columns [2]int
}

func (c endCells) at(i int) (row, column int) { return i / 2, c.columns[i%2] }

func (c endCells) errorf(i int, message string, args ...any) error {
	row, column := c.at(i)
	return c.Errorf(row, column, message, args...)
}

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
	_, named := endColumns(t.Names)
	return nodes >= 0 || edgeFilePattern.MatchString(path) || named
}

// looksLikeEdgeList wants two or three columns, of which the first two hold whole numbers or text.
func looksLikeEdgeList(t *table.Table) bool {
	if t.Columns() < 2 || t.Columns() > 3 || t.Rows() == 0 {
		return false
	}
	isText := func(column int) bool { _, err := t.Number(0, column); return err != nil && !t.Missing(0, column) }
	// Three rows of three are more likely a matrix.
	return isText(0) && isText(1) || hasNumberedEnds(endCells{t, [2]int{0, 1}}) && (t.Columns() != 3 || t.Rows() != 3)
}

func hasNumberedEnds(t endCells) bool {
	for i := range 2 * t.Rows() {
		if v, err := t.Number(t.at(i)); !t.Missing(t.at(i)) && (err != nil || v < 0 || v != math.Trunc(v)) {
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
	if t.Rows() > 0 {
		if _, isHeader := endColumns([]string{t.Text(0, 0), t.Text(0, 1)}); isHeader {
			t.UseHeader()
		}
	}
	nodes, declaredEdges := declaredSize(t)
	if t.Rows() < declaredEdges {
		return nil, nil, format.InFile(path, format.Errorf(format.ErrTruncated, "it holds %d of %d edges", t.Rows(), declaredEdges))
	}
	if !saysEdgeList(path, t) {
		notes = append(notes, "it was taken as an edge list; --nodes-in says that it holds series")
	}
	in = &input{kind: kindEdges}
	columns, _ := endColumns(t.Names)
	cells, ends := endCells{t, columns}, make([]int32, 2*t.Rows())
	if nodes >= 0 || hasNumberedEnds(cells) {
		nodes, in.names, err = numberedEnds(ends, cells, nodes)
		if in.names != nil {
			notes = append(notes, "there is no node 0, so the nodes were taken as numbered from 1; the column name keeps those numbers")
		}
	} else {
		in.names, err = namedEnds(ends, cells)
		nodes, notes = len(in.names), append(notes, lookalikes(in.names)...)
	}
	if err != nil {
		return nil, nil, err
	}
	if in.graph, err = graphBetween(path, nodes, ends, cells); err != nil {
		return nil, nil, err
	}
	if column, weighted := weightColumn(cells); weighted && t.Names != nil && plainName(t.Names[column]) != "weight" {
		notes = append(notes, fmt.Sprintf("the column %q was taken as the edges' strengths", t.Names[column]))
	}
	if dropped := t.Rows() - in.graph.Edges(); dropped > 0 {
		notes = append(notes, fmt.Sprintf("%d rows were left out as self-connections, repeats or weights of 0", dropped))
	}
	return in, notes, nil
}

// numberedEnds counts from 0, or from 1 where only that fits; the nodes then have their numbers as names.
func numberedEnds(ends []int32, t endCells, declared int) (nodes int, names []string, err error) {
	for i := range ends {
		v, err := t.Number(t.at(i))
		if err != nil {
			return 0, nil, err
		}
		if v < 0 || v > graph.MaxNodes || v != math.Trunc(v) {
			return 0, nil, t.errorf(i, "%v is not a node's number, from 0 to %d", v, graph.MaxNodes-1)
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
		return 0, nil, t.errorf(i, "there is no node %d among %d, numbered from 0", ends[i], declared)
	}
	return declared, names, nil
}

// namedEnds numbers the nodes in the order in which they appear.
func namedEnds(ends []int32, t endCells) (names []string, err error) {
	numbers := map[string]int32{}
	for i := range ends {
		name := t.Text(t.at(i))
		if name == "" {
			return nil, t.errorf(i, "the node is missing")
		}
		if v, err := t.Number(t.at(i)); err == nil && (v < 0 || v != math.Trunc(v)) {
			return nil, t.errorf(i, "%v is neither a node's name nor its number", v)
		}
		if _, known := numbers[name]; !known {
			numbers[name], names = int32(len(names)), append(names, name)
		}
		ends[i] = numbers[name]
	}
	return names, nil
}

// lookalikes points out the first two names that differ only in case, width or punctuation.
func lookalikes(names []string) []string {
	seen := map[string]string{}
	for _, name := range names {
		if other, found := seen[plainName(name)]; found {
			return []string{fmt.Sprintf("%q and %q were taken as different nodes", other, name)}
		}
		seen[plainName(name)] = name
	}
	return nil
}

// weightColumn is the one named so, or else a third after the two nodes.
func weightColumn(t endCells) (column int, found bool) {
	if column, err := t.Column("weight"); err == nil {
		return column, true
	}
	// NetworkX writes "{}" for an edge without attributes.
	return 2, t.Columns() > 2 && max(t.columns[0], t.columns[1]) == 1 && t.Rows() > 0 && t.Text(0, 2) != "{}"
}

func graphBetween(path string, nodes int, ends []int32, t endCells) (*graph.Graph, error) {
	edges := make([]graph.Edge, t.Rows())
	for row := range edges {
		edges[row] = graph.Edge{U: ends[2*row], V: ends[2*row+1]}
	}
	build := graph.FromEdges
	if column, weighted := weightColumn(t); weighted {
		weights, err := t.Numbers(column)
		if err != nil {
			return nil, err
		}
		for row, weight := range weights {
			if weight < 0 {
				return nil, t.Errorf(row, column, "the weight %v is negative", weight)
			}
			edges[row].Weight = float32(weight)
		}
		build = graph.FromWeightedEdges
	}
	g, err := build(nodes, edges)
	return g, format.InFile(path, err)
}
