package measure

import "math/bits"

// countCommon counts the nodes of the row that are in the set.
func countCommon(set []uint64, row []chunk) (count int) {
	for _, c := range row {
		count += bits.OnesCount64(c.bits & set[c.word])
	}
	return count
}

// extractCommon sets bit i of dst where the i-th node of the set is in the row.
// before counts the set's nodes below each word that is not empty, and dst has a word to spare.
func extractCommon(dst, set []uint64, before []int, row []chunk) {
	for _, c := range row {
		members := set[c.word]
		for common := c.bits & members; common != 0; common &= common - 1 {
			i := before[c.word] + bits.OnesCount64(members&(common&-common-1))
			dst[i>>6] |= 1 << (i & 63)
		}
	}
}

// relaxRow lowers dst[j] to via[k] + onward[k*tile+j] wherever that is less.
func relaxRow(dst, via *[tile]float64, onward *[tile * tile]float64) {
	for k, first := range *via {
		for j, second := range onward[k*tile:][:tile] {
			if first+second < dst[j] {
				dst[j] = first + second
			}
		}
	}
}
