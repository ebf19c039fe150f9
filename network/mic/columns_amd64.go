package mic

import "atlasd/internal/simd"

//go:generate go run columns_gen.go -out columns_amd64.s

//go:noescape
func minPlusAVX(least, table *band, costs []float64)

// minPlus is [minPlusGo] for at least one cost. It may set further levels as well.
func minPlus(least *band, table []band, costs []float64, levels int) {
	if !simd.Enabled {
		minPlusGo(least, table, costs, levels)
		return
	}
	minPlusAVX(least, &table[:len(costs)][0], costs)
}

//go:noescape
func costsAVX(dst []float64, beyond *int32, rows, stride int, mLogM *float64)

func (c counts) costsUpTo(dst, mLogM []float64) {
	if !simd.Enabled || len(dst) < 8 {
		c.costsUpToGo(dst, mLogM)
		return
	}
	costsAVX(dst, &c.beyond[0], c.rows, c.clumps+1, &mLogM[0])
}
