package connectome

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"atlasd/internal/format"
	"atlasd/internal/format/npy"
	"atlasd/internal/format/table"
	"atlasd/network"
)

// Layout says which way the nodes of a table run. If it is empty, they are the
// columns of a table, unless only its rows have names, and the rows of an array.
type Layout string

const (
	Columns Layout = "columns"
	Rows    Layout = "rows"
)

// UnmarshalText accepts "columns" and "rows".
func (l *Layout) UnmarshalText(text []byte) error {
	if *l = Layout(text); *l != Columns && *l != Rows {
		return fmt.Errorf("%q is not columns or rows", text)
	}
	return nil
}

// MarshalText returns the layout's name.
func (l Layout) MarshalText() ([]byte, error) { return []byte(l), nil }

// Table is the series in a file.
type Table struct {
	network.Series
	Names []string // nil if the nodes have none
	// Notes say what was assumed or left out, and are for the user to see.
	Notes []string
}

// ReadSeries reads a table of text or a NumPy array.
func ReadSeries(path string, nodesIn Layout) (*Table, error) {
	m, _, err := readNumbers(path, func(*table.Table) bool { return false })
	if err != nil {
		return nil, err
	}
	return orient(m, nodesIn, isArray(path)), nil
}

func isArray(path string) bool { return strings.EqualFold(filepath.Ext(path), ".npy") }

// readNumbers returns a file's numbers, or its cells if it is a table that is wanted as such.
func readNumbers(path string, wanted func(*table.Table) bool) (*table.Matrix, *table.Table, error) {
	if isArray(path) {
		m, err := readArray(path)
		return m, nil, format.InFile(path, err)
	}
	t, err := table.ReadFile(path)
	if err != nil || wanted(t) {
		return nil, t, err
	}
	m, err := t.Matrix()
	return m, nil, err
}

func readArray(path string) (*table.Matrix, error) {
	array, err := npy.Read(path)
	if err != nil {
		return nil, err
	}
	if len(array.Shape) != 2 || len(array.Values) == 0 {
		return nil, fmt.Errorf("the array's shape is %v, and it needs rows and columns", array.Shape)
	}
	m := &table.Matrix{Rows: array.Shape[0], Columns: array.Shape[1], Values: array.Values}
	if i := slices.IndexFunc(m.Values, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }); i >= 0 {
		return nil, fmt.Errorf("row %d, column %d (counted from 1): the value is %v", i/m.Columns+1, i%m.Columns+1, m.Values[i])
	}
	return m, nil
}

func orient(m *table.Matrix, nodesIn Layout, array bool) *Table {
	t := &Table{network.Series{Nodes: m.Rows, Samples: m.Columns, Values: m.Values}, m.RowNames, m.Notes}
	guess := Columns
	if array || m.ColumnNames == nil && m.RowNames != nil {
		guess = Rows
	}
	if cmp.Or(nodesIn, guess) == Columns {
		t.Series, t.Names = network.NewSeries(m.Columns, m.Rows), m.ColumnNames
		for i, value := range m.Values {
			t.Values[i%m.Columns*m.Rows+i/m.Columns] = value
		}
	}
	if nodesIn == "" && t.Names == nil {
		t.Notes = append(t.Notes, fmt.Sprintf("its %s were taken as %d series of %d samples; --nodes-in says otherwise", guess, t.Nodes, t.Samples))
	}
	return t
}

// isSymmetric tells a connectivity matrix from series that happen to be square.
func isSymmetric(m *table.Matrix) bool {
	const rounding = 1e-5
	if m.Rows != m.Columns {
		return false
	}
	for i, value := range m.Values {
		if math.Abs(value-m.Values[i%m.Rows*m.Rows+i/m.Rows]) > rounding*math.Abs(value) {
			return false
		}
	}
	return slices.Min(m.Values) < slices.Max(m.Values)
}

// withoutClock drops a first series that is named as a count of the samples.
// Without a name, numbers that count may be data, and get only a note.
func (t *Table) withoutClock() {
	clocks := []string{"time", "t", "timepoint", "volume", "frame", "tr", "index", "seconds"}
	if t.Nodes > 1 && t.Names != nil && slices.Contains(clocks, strings.ToLower(t.Names[0])) && slices.IsSorted(t.Node(0)) {
		t.Notes = append(t.Notes, fmt.Sprintf("%q is not taken as a node", t.Names[0]))
		t.Nodes, t.Names, t.Values = t.Nodes-1, t.Names[1:], t.Values[t.Samples:]
	}
	if t.Names == nil && counts(t.Samples, func(i int) float64 { return t.Values[i] }) {
		t.Notes = append(t.Notes, "node 0 only counts upwards; if it numbers the samples, remove it or name it time")
	}
	if t.Names == nil && counts(t.Nodes, func(v int) float64 { return t.Node(v)[0] }) {
		t.Notes = append(t.Notes, "the first sample only counts upwards; if it numbers the nodes, remove it")
	}
}

// counts reports whether five or more values rise in equal steps.
func counts(n int, value func(int) float64) bool {
	const fewest, rounding = 5, 1e-6
	for i := 2; i < n; i++ {
		if step := value(1) - value(0); step <= 0 || math.Abs(value(i)-value(i-1)-step) > rounding*step {
			return false
		}
	}
	return n >= fewest
}

// readTable reads series, a matrix or an edge list. A layout says that it is
// series, and a threshold or density that it is no edge list unless it says so itself.
func readTable(path string, nodesIn Layout, hasRule bool) (in *input, notes []string, err error) {
	m, cells, err := readNumbers(path, func(t *table.Table) bool {
		return nodesIn == "" && (saysEdgeList(path, t) || !hasRule && looksLikeEdgeList(t))
	})
	switch {
	case err != nil:
		return nil, nil, err
	case cells != nil:
		return readEdges(path, cells)
	case nodesIn == "" && isSymmetric(m):
		t := orient(m, Columns, false)
		notes = append(t.Notes, "it is square and symmetric, so it was taken as a connectivity matrix, without its diagonal")
		return &input{kind: kindMatrix, runs: []network.Series{t.Series}, names: t.Names}, notes, nil
	}
	t := orient(m, nodesIn, isArray(path))
	t.withoutClock()
	if t.Nodes < 2 || t.Samples < network.MinSamples {
		return nil, nil, format.InFile(path, fmt.Errorf("it holds %d series of %d samples, and a network needs at least 2 of %d", t.Nodes, t.Samples, network.MinSamples))
	}
	return &input{kind: kindSeries, runs: []network.Series{t.Series}, names: t.Names}, t.Notes, nil
}

// join adds another member of a group, matching nodes by name if both have names.
func (in *input) join(other *input) error {
	switch {
	case in.kind == kindEdges || other.kind == kindEdges:
		return errors.New("edge lists cannot be averaged; give series or matrices")
	case other.kind != in.kind:
		return fmt.Errorf("it holds a %s, and the first input a %s", other.kind, in.kind)
	case other.nodes() != in.nodes():
		return fmt.Errorf("it has %d nodes, and the first input has %d; check --nodes-in", other.nodes(), in.nodes())
	case in.names == nil || other.names == nil || slices.Equal(in.names, other.names):
		in.runs = append(in.runs, other.runs[0])
		return nil
	case in.kind == kindMatrix:
		return errors.New("its nodes' names differ from the first input's")
	}
	place := make(map[string]int, len(other.names))
	for v, name := range other.names {
		place[name] = v
	}
	run := network.NewSeries(other.nodes(), other.runs[0].Samples)
	for v, name := range in.names {
		from, found := place[name]
		if !found {
			return fmt.Errorf("it has no node to match the first input's %q", name)
		}
		delete(place, name)
		copy(run.Node(v), other.runs[0].Node(from))
	}
	in.runs = append(in.runs, run)
	return nil
}
