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
	counts.costsUpTo(c.costs, mLogM)
	for s, cost := range c.costs {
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
		counts.costsUpTo(c.costs[:t], mLogM)
		minPlus(&least, c.table[:t], c.costs[:t], levels)
		c.table[t][0] = c.best[t]
		copy(c.table[t][1:], least[:levels-1])
		c.best[t] = least[levels-1]
	}
	return least
}

// costsFromStart sets each dst[t] to cost(0, t).
func (c counts) costsFromStart(dst, mLogM []float64) {
	all := c.row(c.rows)
	for t, beyond := range all {
		dst[t] = mLogM[all[0]-beyond]
	}
	for i := range c.rows {
		row := c.row(i)
		for t, beyond := range row {
			dst[t] -= mLogM[row[0]-beyond]
		}
	}
}

// costsUpToGo sets each dst[s] to cost(s, t), where t is the length of dst.
func (c counts) costsUpToGo(dst, mLogM []float64) {
	t := len(dst)
	all := c.row(c.rows)
	for s, beyond := range all[:t] {
		dst[s] = mLogM[beyond-all[t]]
	}
	for i := range c.rows {
		row := c.row(i)
		end := row[t]
		for s, beyond := range row[:t] {
			dst[s] -= mLogM[beyond-end]
		}
	}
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
