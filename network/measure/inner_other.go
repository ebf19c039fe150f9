//go:build !amd64

package measure

func countCommon(hits []uint8, set []uint32, row, _ []chunk) int {
	return countCommonGo(hits, set, row)
}

func extractCommon(dst []uint64, set, before []uint32, row []chunk) {
	extractCommonGo(dst, set, before, row)
}

func unite(dst, wanted *sourceSet, sets []sourceSet, nodes []int32) {
	uniteGo(dst, wanted, sets, nodes)
}

func sumMarked(sum *perSource, values []perSource, marked []uint32, nodes []int32, wanted uint32) {
	sumMarkedGo(sum, values, marked, nodes, wanted)
}

func relaxRow(dst, via *[tile]float64, onward *[tile * tile]float64) { relaxRowGo(dst, via, onward) }
