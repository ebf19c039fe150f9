package gz

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// This file writes deflate (RFC 1951) for float32 images. Their digits are too
// random for a search for repeats to pay, so it only looks for runs, eight
// bytes at a time, and takes its Huffman code from a sample. That leaves one
// pass with hardly a branch.

const (
	longestRun = 258 / 8 // in pairs of floats
	sampleStep = 13      // a prime, to fall out of step with the image's rows

	endOfBlock = 256
	symbols    = 286 // bytes, the end of a block, and lengths
)

// floatPacker is the [compressor] of [Floats].
type floatPacker struct {
	// No code is twice as long as the byte that it stands for.
	out [2*blockSize + 512]byte
}

func (p *floatPacker) compress(content []byte) []byte {
	pairs := unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(content))), len(content)/8)
	var table [symbols]code
	assign(table[:], estimateCounts(pairs))
	w := p.putPairs(p.putHeader(&table), pairs, &table)
	w = p.put(w, table[endOfBlock])

	// A stored block takes the bytes after the last pair, and ends on a whole byte.
	rest := content[8*len(pairs):]
	w = p.put(w, code{length: 3})
	packed := p.out[:w.at+(w.count+7)/8]
	packed = binary.LittleEndian.AppendUint16(packed, uint16(len(rest)))
	packed = binary.LittleEndian.AppendUint16(packed, ^uint16(len(rest)))
	return append(packed, rest...)
}

// estimateCounts guesses how often each symbol will be used. None is ruled out.
func estimateCounts(pairs []uint64) []uint32 {
	counts := make([]uint32, symbols)
	var inRuns, runEnds uint32
	for at := 1; at+1 < len(pairs); at += sampleStep {
		switch pair := pairs[at]; {
		case pair != pairs[at-1]:
			for range 8 {
				counts[byte(pair)]++
				pair >>= 8
			}
		case pair != pairs[at+1]:
			runEnds++
		default:
			inRuns++
		}
	}
	for length := 1; length <= longestRun; length++ {
		symbol, _ := lengthSymbol(length)
		counts[symbol] += runEnds / longestRun
	}
	longest, _ := lengthSymbol(longestRun)
	counts[longest] += inRuns / longestRun
	return counts
}

func lengthSymbol(pairs int) (symbol int, extra code) {
	excess := 8*pairs - 3
	n := max(bits.Len(uint(excess))-3, 0)
	return endOfBlock + 1 + 4*n + excess>>n, code{uint64(excess & (1<<n - 1)), uint(n)}
}

// The only distance is 8 bytes: the second of the symbols 4 and 5, which have one bit each, and then an extra bit.
const distanceSymbols = 6

var eightBack = code{0b11, 2}

// putHeader starts a block with dynamic codes. Each code's length takes four
// bits: packing them tighter would gain about a thousandth.
func (p *floatPacker) putHeader(table *[symbols]code) (w cursor) {
	const dynamic, lengthSymbols, repeatSymbols = 2 << 1, 19, 3
	for _, field := range []code{{dynamic, 3}, {symbols - 257, 5}, {distanceSymbols - 1, 5}, {lengthSymbols - 4, 4}, {0, 3 * repeatSymbols}} {
		w = p.put(w, field)
	}
	for range lengthSymbols - repeatSymbols {
		w = p.put(w, code{4, 3})
	}
	for _, c := range table {
		w = p.put(w, reversed(c.length, 4))
	}
	for _, length := range [distanceSymbols]uint{4: 1, 5: 1} {
		w = p.put(w, reversed(length, 4))
	}
	return w
}

func (p *floatPacker) putPairs(w cursor, pairs []uint64, table *[symbols]code) cursor {
	var entries [256]uint64
	for i, c := range table[:endOfBlock] {
		entries[i] = c.bits<<(64-c.length) | uint64(c.length)
	}
	for len(pairs) > 0 {
		var done int
		w, done = p.putUntilRun(w, pairs, &entries)
		length := runLength(pairs[done:], pairs[done-1])
		w, pairs = p.putRun(w, length, table), pairs[done+length:]
	}
	return w
}

// putUntilRun writes pairs as they are, up to the first that repeats the one before it.
func (p *floatPacker) putUntilRun(w cursor, pairs []uint64, entries *[256]uint64) (_ cursor, done int) {
	previous := ^pairs[0]
	for i, pair := range pairs {
		if pair == previous {
			return w, i
		}
		previous = pair
		w = p.put(w, join(entries, uint32(pair)))
		w = p.put(w, join(entries, uint32(pair>>32)))
	}
	return w, len(pairs)
}

// join returns the codes of a float's four bytes. An entry has a code in its
// top bits and the length in its lowest, so it serves as its own shift count.
func join(entries *[256]uint64, word uint32) code {
	a, b, c, d := entries[byte(word)], entries[byte(word>>8)], entries[byte(word>>16)], entries[word>>24]
	length := a + b + c + d
	return code{(((a>>(b&63)|b)>>(c&63)|c)>>(d&63) | d) >> (-length & 63), uint(length & 63)}
}

func runLength(pairs []uint64, of uint64) (n int) {
	for ; n+4 <= len(pairs); n += 4 {
		if four := pairs[n : n+4]; (four[0]^of)|(four[1]^of)|(four[2]^of)|(four[3]^of) != 0 {
			break
		}
	}
	for n < len(pairs) && pairs[n] == of {
		n++
	}
	return n
}

func (p *floatPacker) putRun(w cursor, length int, table *[symbols]code) cursor {
	for ; length > 0; length -= longestRun {
		symbol, extra := lengthSymbol(min(length, longestRun))
		w = p.put(w, table[symbol].then(extra).then(eightBack))
	}
	return w
}

// cursor is the place of the next bit. It is passed by value to stay in registers.
type cursor struct {
	pending   uint64
	count, at uint
}

// put appends a code of up to 56 bits.
func (p *floatPacker) put(w cursor, c code) cursor {
	pending, count := w.pending|c.bits<<(w.count&63), w.count+c.length
	binary.LittleEndian.PutUint64(p.out[w.at%(2*blockSize):], pending) // the remainder only spares a check of bounds
	return cursor{pending >> (count & 56), count & 7, w.at + count/8}
}
