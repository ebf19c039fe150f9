package mic

import "math"

// The cost of a column is its points times the entropy of their rows. With
// best(l, t) the least cost of the first t clumps in at most l columns,
//
//	best(1, t) = cost(0, t)
//	best(l, t) = min over s < t of best(l-1, s) + cost(s, t)
//
// Values of l are taken a band at a time. They share each cost, fill a vector
// register, and keep the table small enough for the cache.
const bandLevels = 16

type band [bandLevels]float64

// cutter finds the best columns. It holds scratch space.
type cutter struct {
	best  []float64 // best(l, ·) for the last l done
	table []band    // best(l+k, s) at [s][k]
	costs []float64
}

// gains sets dst[l-2] to the most information that l columns share with the
// rows, in nats times the number of samples.
func (c *cutter) gains(dst []float64, counts counts, mLogM []float64) {
	end := counts.clumps
	c.best, c.table = resized(c.best, end+1), resized(c.table, end+1)
	c.costs = resized(c.costs, end)
	counts.costsFromStart(c.best, mLogM)
	whole := c.best[end]

	last := min(len(dst)+1, end) // further columns would stay empty
	for done := 1; done < last-1; done += bandLevels {
		levels := min(bandLevels, last-1-done)
		atEnd := c.advance(levels, counts, mLogM)
		for k := range levels {
			dst[done-1+k] = whole - atEnd[k]
		}
	}
	// The last level is needed only at the end.
	least := whole
	for s, cost := range counts.costsUpTo(c.costs, mLogM) {
		least = min(least, c.best[s]+cost)
	}
	for l := last; l-2 < len(dst); l++ {
		dst[l-2] = whole - least
	}
}

// advance moves c.best on by some levels, and returns their values for all the clumps.
func (c *cutter) advance(levels int, counts counts, mLogM []float64) (least band) {
	c.table[0] = band{}
	for t := 1; t <= counts.clumps; t++ {
		minPlus(&least, c.table[:t], counts.costsUpTo(c.costs[:t], mLogM), levels)
		c.table[t][0] = c.best[t]
		copy(c.table[t][1:], least[:levels-1])
		c.best[t] = least[levels-1]
	}
	return least
}

// costsFromStart sets each dst[t] to cost(0, t).
func (c counts) costsFromStart(dst, mLogM []float64) {
	for t, points := range c.total {
		dst[t] = mLogM[points]
	}
	for row := range c.rows {
		for t, points := range c.row(row) {
			dst[t] -= mLogM[points]
		}
	}
}

// costsUpTo sets each dst[s] to cost(s, t), where t is the length of dst, and returns dst.
func (c counts) costsUpTo(dst, mLogM []float64) []float64 {
	t := len(dst)
	total, a, b := c.total[:t], c.row(0)[:t], c.row(1)[:t]
	totalEnd, aEnd, bEnd := c.total[t], c.row(0)[t], c.row(1)[t]
	for s := range dst {
		dst[s] = mLogM[totalEnd-total[s]] - mLogM[aEnd-a[s]] - mLogM[bEnd-b[s]]
	}
	for row := 2; row < c.rows; row += 2 {
		a, b := c.row(row)[:t], c.row(row + 1)[:t]
		aEnd, bEnd := c.row(row)[t], c.row(row + 1)[t]
		for s := range dst {
			dst[s] -= mLogM[aEnd-a[s]] + mLogM[bEnd-b[s]]
		}
	}
	return dst
}

// minPlusGo sets least[k] to the least table[s][k] + costs[s], for each k < levels.
func minPlusGo(least *band, table []band, costs []float64, levels int) {
	for k := range least[:levels] {
		lowest := math.Inf(1)
		for s, cost := range costs {
			if sum := table[s][k] + cost; sum < lowest {
				lowest = sum
			}
		}
		least[k] = lowest
	}
}
