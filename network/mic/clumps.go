package mic

// The row of a group of x that has no point so far, or points in several rows.
const (
	noRow    = -1
	manyRows = -2
)

// counts holds the points that lie beyond the first 0, 1, 2, ... clumps: for
// each row, and then for all rows together.
type counts struct {
	rows, clumps int
	beyond       []int32
}

func (c counts) row(i int) []int32 { return c.beyond[i*(c.clumps+1):][:c.clumps+1] }

// clumper finds the runs of x that a best column never splits: neighbouring
// groups that lie wholly in one row. It holds scratch space.
type clumper struct {
	rowOfY, rowOfX, clumpOfX []int32
	first, below, merged     []int32 // by clump
	beyond                   []int32
}

// count tallies points, given by their groups of x and y, in rows and in at
// most that many clumps. The result is valid until the next call.
func (c *clumper) count(x, y, weight, belowX, cutsY []int32, most int) counts {
	c.rowOfY = binOfEach(c.rowOfY, cutsY)
	c.findRows(x, y, len(belowX)-1)
	c.findClumps(belowX)
	if len(c.first)-1 > most {
		c.mergeClumps(most)
	}
	c.clumpOfX = binOfEach(c.clumpOfX, c.first)

	rows, clumps := len(cutsY)-1, len(c.first)-1
	c.beyond = resized(c.beyond, (rows+1)*(clumps+1))
	clear(c.beyond)
	result := counts{rows, clumps, c.beyond}
	rowOfY, clumpOfX := c.rowOfY, c.clumpOfX
	for i, w := range weight {
		result.beyond[int(rowOfY[y[i]])*(clumps+1)+int(clumpOfX[x[i]])] += w
	}
	for i := range rows {
		row, sum := result.row(i), int32(0)
		for t := clumps - 1; t >= 0; t-- {
			sum += row[t]
			row[t] = sum
		}
	}
	all := result.row(rows)
	for t, below := range c.below {
		all[t] = c.below[clumps] - below
	}
	return result
}

// binOfEach returns the bin of each item, given the first item of each bin and the number of items.
func binOfEach(dst, cuts []int32) []int32 {
	bins := len(cuts) - 1
	dst = resized(dst, int(cuts[bins]))
	clear(dst)
	for _, first := range cuts[1:bins] {
		dst[first] = 1
	}
	accumulate(dst)
	return dst
}

func (c *clumper) findRows(x, y []int32, groups int) {
	c.rowOfX = filled(c.rowOfX, groups, noRow)
	for i, group := range x {
		row := c.rowOfY[y[i]]
		if before := c.rowOfX[group]; before != noRow && before != row {
			row = manyRows
		}
		c.rowOfX[group] = row
	}
}

func (c *clumper) findClumps(belowX []int32) {
	first, below := resized(c.first, len(belowX)), resized(c.below, len(belowX))
	clumps, before := 0, int32(noRow)
	for group, row := range c.rowOfX {
		first[clumps], below[clumps] = int32(group), belowX[group]
		if row != before { // compiles to a conditional move; a branch here would be a coin toss
			clumps++
		}
		if before = row; row == manyRows {
			before = noRow
		}
	}
	groups := len(c.rowOfX)
	first[clumps], below[clumps] = int32(groups), belowX[groups]
	c.first, c.below = first[:clumps+1], below[:clumps+1]
}

func (c *clumper) mergeClumps(most int) {
	c.merged = equipartition(c.merged[:0], c.below, most)
	for i, clump := range c.merged {
		c.first[i], c.below[i] = c.first[clump], c.below[clump]
	}
	c.first, c.below = c.first[:len(c.merged)], c.below[:len(c.merged)]
}
