package gz

import (
	"math/bits"
	"slices"
)

// longestCode lets the four codes of a float go out together.
const longestCode = 14

// code is a string of bits, the first in the lowest place.
type code struct {
	bits   uint64
	length uint
}

func (c code) then(next code) code {
	return code{c.bits | next.bits<<(c.length&63), c.length + next.length}
}

func reversed(value, length uint) code {
	return code{bits.Reverse64(uint64(value)) >> (64 - length), length}
}

// assign gives each symbol its canonical Huffman code.
func assign(codes []code, counts []uint32) {
	// A leaf is a count above its symbol, so that sorting breaks ties by symbol.
	leaves := make([]uint64, len(counts))
	for symbol, count := range counts {
		leaves[symbol] = uint64(count)<<16 | uint64(symbol)
	}
	slices.Sort(leaves)
	// Raising the rarest counts flattens the tree until it fits.
	var depths []uint
	for floor := uint64(1); depths == nil || slices.Max(depths) > longestCode; floor *= 2 {
		depths = leafDepths(leaves, floor)
	}
	var next [longestCode + 2]uint
	for i, leaf := range leaves {
		codes[uint16(leaf)].length = depths[i]
		next[depths[i]+1]++
	}
	for length := 2; length <= longestCode; length++ {
		next[length] = (next[length-1] + next[length]) << 1
	}
	for symbol, c := range codes {
		codes[symbol] = reversed(next[c.length], c.length)
		next[c.length]++
	}
}

// leafDepths builds a Huffman tree by merging two queues: the sorted leaves and the inner nodes.
func leafDepths(leaves []uint64, floor uint64) []uint {
	n := len(leaves)
	var (
		weights [2 * symbols]uint64
		parents [2 * symbols]int
	)
	for i, leaf := range leaves {
		weights[i] = max(leaf>>16, floor)
	}
	leaf, inner := 0, n
	for node := n; node < 2*n-1; node++ {
		for range 2 {
			lightest := &inner
			if leaf < n && (inner == node || weights[leaf] <= weights[inner]) {
				lightest = &leaf
			}
			weights[node] += weights[*lightest]
			parents[*lightest] = node
			*lightest++
		}
	}
	depths := make([]uint, 2*n-1)
	for node := 2*n - 3; node >= 0; node-- {
		depths[node] = depths[parents[node]] + 1
	}
	return depths[:n]
}
