//go:build !amd64

package mic

func minPlus(least *band, table []band, costs []float64, levels int) {
	minPlusGo(least, table, costs, levels)
}

func (c counts) costsUpTo(dst, mLogM []float64) { c.costsUpToGo(dst, mLogM) }
