package mic

import xcpu "golang.org/x/sys/cpu"

//go:generate go run minplus_gen.go -out minplus_amd64.s

//go:noescape
func minPlusAVX(least, table *band, costs []float64)

// minPlus is [minPlusGo] for at least one cost. It may set further levels as well.
func minPlus(least *band, table []band, costs []float64, levels int) {
	if !xcpu.X86.HasAVX2 {
		minPlusGo(least, table, costs, levels)
		return
	}
	minPlusAVX(least, &table[:len(costs)][0], costs)
}
