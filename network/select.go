package network

import (
	"cmp"
	"slices"
)

// pair is two nodes, u below v, and the value between them.
type pair struct {
	u, v  int32
	value float64
}

const pairBytes = 16

// comparePairs puts the strongest first, and of equals the lowest-numbered.
func comparePairs(a, b pair) int {
	return cmp.Or(cmp.Compare(b.value, a.value), cmp.Compare(a.u, b.u), cmp.Compare(a.v, b.v))
}

// above returns the cut that keeps just the values that exceed the threshold.
func above(threshold float64) pair { return pair{-1, -1, threshold} }

// keeps reports whether p is the cut itself or comes before it.
func (cut pair) keeps(p pair) bool {
	return p.value > cut.value || p.value == cut.value && comparePairs(p, cut) <= 0
}

// pairList holds pairs on a device, in no particular order.
type pairList interface {
	// recheck makes exact the values from lo to hi.
	recheck(lo, hi float64)
	histogram(lo, hi float64) (histogram, error)
	// within returns the pairs whose values are from lo to hi, and the number of those above.
	within(lo, hi float64) (pairs []pair, higher int, err error)
	// assemble returns the graph of the pairs that the cut keeps.
	assemble(cut pair, weighted bool) (*Network, error)
	free()
}

// nthStrongest returns the pair that exact values put in the n-th place, counted
// from 1, and makes exact every value that may otherwise lie on the wrong side
// of it. If the list has too few above least, the result's value is no more than least.
func nthStrongest(list pairList, n int, least, slack float64) (pair, error) {
	if n == 0 {
		list.recheck(1, 1+slack)
		return above(1), nil
	}
	coarse, err := list.histogram(least-slack, 1+slack)
	lo, hi, found := coarse.bracket(n)
	if err != nil || !found {
		return above(least), err
	}
	// Errors of up to slack in all values move the n-th by no more than slack.
	lo, hi = lo-slack, hi+slack
	list.recheck(lo-slack, hi+slack)
	fine, err := list.histogram(lo, hi)
	if err != nil {
		return pair{}, err
	}
	lo, hi, _ = fine.bracket(n)
	near, higher, err := list.within(lo, hi)
	if err != nil {
		return pair{}, err
	}
	slices.SortFunc(near, comparePairs)
	return near[n-higher-1], nil
}

const histogramBins = 4096

// histogram counts the values from lo upwards. The last bin has no upper end.
type histogram struct {
	lo, binsPerUnit float64
	counts          []int32
}

func newHistogram(lo, hi float64) histogram {
	return histogram{lo, histogramBins / (hi - lo), make([]int32, histogramBins)}
}

func (h histogram) bin(value float64) int {
	return int(min((value-h.lo)*h.binsPerUnit, histogramBins-1))
}

// bracket returns the ends of the bin that holds the n-th highest value.
func (h histogram) bracket(n int) (lo, hi float64, found bool) {
	const rounding = 1e-12
	for bin, count := range slices.Backward(h.counts) {
		if n -= int(count); n <= 0 {
			return h.lo + float64(bin)/h.binsPerUnit - rounding, h.lo + float64(bin+1)/h.binsPerUnit + rounding, true
		}
	}
	return h.lo, h.lo, false
}

// countFrom returns the number of values in value's bin and above.
func (h histogram) countFrom(value float64) (n int) {
	for _, count := range h.counts[h.bin(value):] {
		n += int(count)
	}
	return n
}
