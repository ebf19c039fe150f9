package measure

import "math/bits"

// The loops in this file take most of the CPU's time. Each has a twin in AVX2.
//go:generate go run gen.go

// countCommonGo counts the nodes of the row that are in the set, and adds 1 to the hits of each.
func countCommonGo(hits []uint8, set []uint32, row []chunk) (count int) {
	for _, c := range row {
		for common := c.bits & set[c.word]; common != 0; common &= common - 1 {
			hits[32*int(c.word)+bits.TrailingZeros32(common)]++
			count++
		}
	}
	return count
}

// extractCommonGo sets bit i of dst where the i-th node of the set is in the row.
// before counts the set's nodes below each word that is not empty, and is 0 elsewhere. dst has a word to spare.
func extractCommonGo(dst []uint64, set, before []uint32, row []chunk) {
	for _, c := range row {
		members := set[c.word]
		for common := c.bits & members; common != 0; common &= common - 1 {
			i := int(before[c.word]) + bits.OnesCount32(members&(common&-common-1))
			dst[i>>6] |= 1 << (i & 63)
		}
	}
}

// uniteGo sets dst to the wanted sources that are in any of the nodes' sets.
func uniteGo(dst, wanted *sourceSet, sets []sourceSet, nodes []int32) {
	w := wanted
	a, b, c, d, e, f, g, h := w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]
	for _, v := range nodes {
		s := &sets[v]
		a, b, c, d, e, f, g, h = a&^s[0], b&^s[1], c&^s[2], d&^s[3], e&^s[4], f&^s[5], g&^s[6], h&^s[7]
		if a|b|c|d|e|f|g|h == 0 {
			break
		}
	}
	*dst = sourceSet{w[0] ^ a, w[1] ^ b, w[2] ^ c, w[3] ^ d, w[4] ^ e, w[5] ^ f, w[6] ^ g, w[7] ^ h}
}

// sumMarkedGo sets sum to that of the nodes' values, for each wanted source, over the nodes where it is marked.
func sumMarkedGo(sum *perSource, values []perSource, marked []uint32, nodes []int32, wanted uint32) {
	*sum = perSource{}
	for _, v := range nodes {
		for rest := marked[v] & wanted; rest != 0; rest &= rest - 1 {
			s := bits.TrailingZeros32(rest) % len(sum)
			sum[s] += values[v][s]
		}
	}
}

// relaxRowGo lowers dst[j] to via[k] + onward[k*tile+j] wherever that is less.
func relaxRowGo(dst, via *[tile]float64, onward *[tile * tile]float64) {
	for k, first := range via {
		for j, second := range onward[k*tile:][:tile] {
			if first+second < dst[j] {
				dst[j] = first + second
			}
		}
	}
}
