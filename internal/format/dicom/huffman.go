package dicom

const longestCode = 16

// huffmanCode is a canonical code, given by how many codes it has of each length.
type huffmanCode struct {
	counts  [longestCode]byte
	symbols []byte
}

func readHuffmanCodes(body []byte, codes *[4]*huffmanCode) bool {
	for len(body) > longestCode {
		code, total := &huffmanCode{counts: [longestCode]byte(body[1:])}, 0
		for _, count := range code.counts {
			total += int(count)
		}
		slot := body[0]
		if body = body[1+longestCode:]; total > len(body) {
			return false
		}
		if code.symbols, body = body[:total], body[total:]; int(slot) < len(codes) {
			codes[slot] = code
		}
	}
	return len(body) == 0
}

// readDifference reads the number of bits in a pixel's difference from its guess, then those bits.
func (c *huffmanCode) readDifference(bits *bitReader) (difference int, ok bool) {
	window := bits.peek()
	firstCode, firstSymbol := 0, 0
	for length := 1; length <= longestCode; length++ {
		count := int(c.counts[length-1])
		if offset := int(window>>(32-length)) - firstCode; offset < count {
			size := int(c.symbols[firstSymbol+offset])
			if size >= 16 { // the one difference of that size needs no bits
				return 1 << 15, size == 16 && bits.skip(length)
			}
			if difference = int(window << length >> (32 - size)); difference < 1<<size>>1 {
				difference -= 1<<size - 1
			}
			return difference, bits.skip(length + size)
		}
		firstCode, firstSymbol = (firstCode+count)<<1, firstSymbol+count
	}
	return 0, false
}

// bitReader reads bits from the highest down.
type bitReader struct {
	data   []byte
	buffer uint64
	held   int
}

// peek returns the next 32 bits, padded with zeros.
func (r *bitReader) peek() uint32 {
	for ; r.held <= 56 && len(r.data) > 0; r.held, r.data = r.held+8, r.data[1:] {
		r.buffer |= uint64(r.data[0]) << (56 - r.held)
	}
	return uint32(r.buffer >> 32)
}

// skip reports whether there were that many bits.
func (r *bitReader) skip(count int) bool {
	r.buffer <<= count
	r.held -= count
	return r.held >= 0
}
