package connectome

import (
	"fmt"
	"math"
	"strings"

	"gonum.org/v1/gonum/floats"

	"atlasd/internal/bold"
	"atlasd/internal/format"
	"atlasd/internal/format/table"
)

// readConfounds reads fMRIPrep's table, old or new. It takes the named columns,
// or else the motion, white matter and CSF; or every column of a table without a header.
func readConfounds(path string, frames int, names []string) (c bold.Confounds, err error) {
	t, err := table.ReadFile(path)
	if err != nil {
		return c, err
	}
	if t.Rows() != frames {
		return c, format.InFile(path, fmt.Errorf("it has %d rows, and the run has %d volumes", t.Rows(), frames))
	}
	r := confoundReader{Table: t}
	switch {
	case len(names) > 0:
		for _, name := range names {
			c.Others = append(c.Others, r.named(name))
		}
	case t.Names == nil:
		for column := range t.Columns() {
			c.Others = append(c.Others, r.series(column))
		}
	default:
		c.Motion = r.motion()
		for _, tissue := range []string{"white_matter", "csf"} {
			if column, err := t.Column(tissue); err == nil {
				c.Others = append(c.Others, r.series(column))
			}
		}
	}
	if column, err := t.Column("framewise_displacement"); err == nil {
		if c.DisplacementMM = r.series(column); t.Missing(0, column) {
			c.DisplacementMM[0] = 0
		}
	} else if c.Motion != nil {
		c.DisplacementMM = bold.Displacements(c.Motion)
	}
	c.Spoilt = r.unsteady()
	return c, r.err
}

// confoundReader keeps its first error, and gives zeros for a series that it cannot read.
type confoundReader struct {
	*table.Table
	err error
}

func (r *confoundReader) fail(err error) []float64 {
	if r.err == nil {
		r.err = err
	}
	return make([]float64, r.Rows())
}

func (r *confoundReader) named(names ...string) []float64 {
	column, err := r.Column(names...)
	if err != nil {
		return r.fail(err)
	}
	return r.series(column)
}

// series fills a gap in the first rows, as a derivative has, with the first value that there is.
func (r *confoundReader) series(column int) []float64 {
	const longestGap = 2
	first := 0
	for first < min(longestGap, r.Rows()-1) && r.Missing(first, column) {
		first++
	}
	values := make([]float64, r.Rows())
	for row := range values {
		var err error
		if values[row], err = r.Number(max(row, first), column); err != nil {
			return r.fail(err)
		}
	}
	return values
}

func (r *confoundReader) motion() (motion [][]float64) {
	for _, axis := range []string{"x", "y", "z"} {
		motion = append(motion, r.named("trans_"+axis, axis))
	}
	for _, axis := range []string{"x", "y", "z"} {
		turn := r.named("rot_" + axis)
		floats.Scale(180/math.Pi, turn)
		motion = append(motion, turn)
	}
	return motion
}

// unsteady marks the volumes taken before the magnetisation had settled.
func (r *confoundReader) unsteady() []bool {
	marked := make([]bool, r.Rows())
	for column, name := range r.Names {
		if strings.HasPrefix(strings.ToLower(strings.ReplaceAll(name, "_", "")), "nonsteadystate") {
			for row, value := range r.series(column) {
				marked[row] = marked[row] || value != 0
			}
		}
	}
	return marked
}
