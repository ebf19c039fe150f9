package gz

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// This file reads deflate (RFC 1951) from the middle of a stream, for parallel.go.
// It only says whether that worked: the serial reader is the one to explain damage.

const (
	windowSize  = 32 << 10
	longestCopy = 258
	quickBits   = 11
	// A cell of output is a byte, or unknown+i for byte i of the window before the start.
	unknown = 256
	// padding must follow the stream, so that bits can be fetched a word at a time.
	padding = 1024
)

// decoder maps the next bits of a stream to a symbol.
type decoder struct {
	quick  [1 << quickBits]uint16 // symbol<<4 | length, or 0 for a longer code
	counts [16]int
	sorted [288]uint16
}

// set reports whether the lengths make a complete code.
func (d *decoder) set(lengths []byte) (complete bool) {
	d.counts = [16]int{}
	for _, length := range lengths {
		d.counts[length]++
	}
	var next, place [17]int
	for length := 1; length < 16; length++ {
		next[length+1], place[length+1] = (next[length]+d.counts[length])<<1, place[length]+d.counts[length]
	}
	clear(d.quick[:])
	for symbol, length := range lengths {
		if length == 0 {
			continue
		}
		for i := int(bits.Reverse16(uint16(next[length])) >> (16 - length)); length <= quickBits && i < len(d.quick); i += 1 << length {
			d.quick[i] = uint16(symbol)<<4 | uint16(length)
		}
		d.sorted[place[length]] = uint16(symbol)
		next[length]++
		place[length]++
	}
	return next[16] == 1<<16
}

// slow decodes a bit at a time. Bits that are no code give a symbol that does not exist.
func (d *decoder) slow(word uint64) (entry uint) {
	code, index := 0, 0
	for length := 1; length < 16; length++ {
		if code |= int(word >> (length - 1) & 1); code < d.counts[length] {
			return uint(d.sorted[index+code])<<4 | uint(length)
		}
		code, index = (code-d.counts[length])<<1, index+d.counts[length]
	}
	return 0xfff1
}

func (d *decoder) entry(word uint64) uint {
	if entry := uint(d.quick[word%(1<<quickBits)]); entry != 0 {
		return entry
	}
	return d.slow(word)
}

// inflater decodes blocks into cells, which start with a window of unknowns.
type inflater struct {
	stream              []byte // with padding
	at                  uint   // in bits
	literals, distances decoder
	cells               []uint16
	// grant is asked before memory is taken for more cells.
	grant func(cells int) bool
}

// peek returns at least the next 57 bits.
func peek(stream []byte, at uint) uint64 {
	return binary.LittleEndian.Uint64(stream[at/8:]) >> (at % 8)
}

func (f *inflater) take(n uint) int {
	f.at += n
	return int(peek(f.stream, f.at-n) & (1<<n - 1))
}

func (f *inflater) end() uint { return 8 * uint(len(f.stream)-padding) }

// block decodes one block.
func (f *inflater) block() (last, ok bool) {
	last = f.take(1) == 1
	switch f.take(2) {
	case 0:
		ok = f.stored()
	case 1:
		f.literals.set(slices.Concat(slices.Repeat([]byte{8}, 144), slices.Repeat([]byte{9}, 112), slices.Repeat([]byte{7}, 24), slices.Repeat([]byte{8}, 8)))
		f.distances.set(slices.Repeat([]byte{5}, 32))
		ok = f.symbols()
	case 2:
		ok = f.codes() && f.symbols()
	}
	return last, ok && f.at <= f.end()
}

func (f *inflater) stored() bool {
	f.at = (f.at + 7) &^ 7
	length := f.take(16)
	if f.take(16) != length^0xffff || f.at+8*uint(length) > f.end() || !f.reserve(length) {
		return false
	}
	for _, b := range f.stream[f.at/8:][:length] {
		f.cells = append(f.cells, uint16(b))
	}
	f.at += 8 * uint(length)
	return true
}

func (f *inflater) reserve(cells int) bool {
	if cap(f.cells)-len(f.cells) >= cells {
		return true
	}
	more := max(cells, len(f.cells)/2)
	if !f.grant(more) {
		return false
	}
	f.cells = slices.Grow(f.cells, more)
	return true
}

// roomTaken gives, for four lengths of three bits each, the share of a code that they take, in 128ths.
var roomTaken = func() (room [1 << 12]uint16) {
	for four := range room {
		for i := range 4 {
			room[four] += 1 << 7 >> (four >> (3 * i) & 7) & (1<<7 - 1)
		}
	}
	return room
}()

// codes reads the header of a dynamic block. Random bits seldom pass it.
func (f *inflater) codes() bool {
	literals, distances, given := f.take(5)+257, f.take(5)+1, f.take(4)+4
	if literals > 286 || distances > 30 {
		return false
	}
	// The code of the codes' lengths must be complete, which is quick to see.
	word := peek(f.stream, f.at) & (1<<(3*given) - 1)
	if f.at += 3 * uint(given); roomTaken[word&4095]+roomTaken[word>>12&4095]+roomTaken[word>>24&4095]+roomTaken[word>>36&4095]+roomTaken[word>>48&4095] != 1<<7 {
		return false
	}
	var lengths [286 + 30 + 138]byte
	for i, symbol := range []int{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15} {
		lengths[symbol] = byte(word >> (3 * i) & 7)
	}
	f.distances.set(lengths[:19])
	if !f.codeLengths(&f.distances, lengths[:], literals+distances) {
		return false
	}
	complete := f.distances.set(lengths[literals:][:distances]) || f.distances.counts[0] >= distances-1
	return complete && lengths[endOfBlock] != 0 && f.literals.set(lengths[:literals])
}

func (f *inflater) codeLengths(code *decoder, lengths []byte, want int) bool {
	n := 0
	for n < want {
		entry := code.entry(peek(f.stream, f.at))
		f.at += entry & 15
		length, repeat := byte(entry>>4), 1
		switch {
		case length == 16 && n == 0:
			return false
		case length == 16:
			length, repeat = lengths[n-1], 3+f.take(2)
		case length == 17:
			length, repeat = 0, 3+f.take(3)
		case length == 18:
			length, repeat = 0, 11+f.take(7)
		}
		for range repeat {
			lengths[n] = length
			n++
		}
	}
	return n == want
}

// symbols decodes up to the end of a block.
func (f *inflater) symbols() bool {
	// Most copies are short, and moving a fixed number of cells spares a branch that cannot be foreseen.
	const stride, room = 8, longestCopy + 8
	at, end, stream, n, cells := f.at, f.end(), f.stream, len(f.cells), f.cells[:cap(f.cells)]
	for at <= end {
		if len(cells)-n < room {
			if f.cells = cells[:n]; !f.reserve(room) {
				return false
			}
			cells = f.cells[:cap(f.cells)]
		}
		// One word holds up to four bytes' quick codes. The lookups are spelt out, as they would not be inlined.
		word := peek(stream, at)
		entry := uint(f.literals.quick[word%(1<<quickBits)])
		if isByte(entry) {
			for last := n + 4; n < last && isByte(entry); n++ {
				cells[n], at, word = uint16(entry>>4), at+entry&15, word>>(entry&15)
				entry = uint(f.literals.quick[word%(1<<quickBits)])
			}
			word = peek(stream, at)
		}
		if entry == 0 {
			entry = f.literals.slow(word)
		}
		symbol := entry >> 4
		at, word = at+entry&15, word>>(entry&15)
		if symbol < endOfBlock {
			cells[n] = uint16(symbol)
			n++
			continue
		}
		if symbol == endOfBlock || symbol >= symbols {
			f.at, f.cells = at, cells[:n]
			return symbol == endOfBlock
		}
		length, extra := lengthRanges[symbol%32].value(word)
		word >>= extra & 63
		if entry = uint(f.distances.quick[word%(1<<quickBits)]); entry == 0 {
			entry = f.distances.slow(word)
		}
		if entry>>4 >= 30 {
			return false
		}
		back, more := distanceRanges[entry>>4].value(word >> (entry & 15))
		at += extra + entry&15 + more
		if from := cells[n-back:]; back >= length && length <= stride {
			*(*[stride]uint16)(cells[n:]) = [stride]uint16(from)
		} else {
			for i := range length {
				cells[n+i] = from[i] // it may read what it has just written
			}
		}
		n += length
	}
	return false
}

// isByte reports whether an entry of the quick table is there, and stands for a byte.
func isByte(entry uint) bool { return entry-1 < endOfBlock<<4-1 }

// valueRange is what the symbol of a length or a distance stands for. Extra bits choose within it.
type valueRange struct{ least, extraBits uint32 }

func (r valueRange) value(word uint64) (value int, extraBits uint) {
	return int(r.least + uint32(word)&(1<<(r.extraBits&31)-1)), uint(r.extraBits)
}

// lengthRanges is by the symbol's lowest five bits.
var lengthRanges, distanceRanges = func() (lengths, distances [32]valueRange) {
	// The symbols are like floats with so many bits of mantissa.
	rangeOf := func(symbol, mantissa, first uint32) valueRange {
		extra := max(symbol>>mantissa, 1) - 1
		return valueRange{first + (symbol-extra<<mantissa)<<extra, extra}
	}
	for i := range uint32(30) {
		lengths[(endOfBlock+1+i)%32], distances[i] = rangeOf(i, 2, shortestMatch), rangeOf(i, 1, 1)
	}
	lengths[(symbols-1)%32] = valueRange{longestCopy, 0}
	return lengths, distances
}()
