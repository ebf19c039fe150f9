package gz

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"

	"atlasd/internal/parallel"
)

// A gzip stream has no index, but the header of a block can be recognised. So
// each core finds one and inflates from there, noting where it copies from bytes
// that it has not seen. Those are filled in afterwards, and the checksum proves
// the result. The method is that of Kerbiriou and Chikhi's pugz.

const (
	// This is up to three times the serial reader's work, so a few cores are no gain.
	leastPieces = 6
	leastPiece  = 256 << 10
	// Pieces of one size differ in their work, and some cores are busy with other things.
	piecesPerCore = 2
	mostInMemory  = 128 << 20 // bytes of content, which take five times that
)

// Hurry says that the whole content will be read, and that it has about so many
// bytes. Where it pays, the content is then inflated at once, on all cores.
func (r *Reader) Hurry(expected int64) {
	pieces := min(parallel.Workers(), int(r.size/leastPiece))
	file, ok := r.file.(io.ReaderAt)
	if !ok || r.members == nil || parallel.Workers() < 2 || expected <= blockSize || r.size > mostInMemory {
		return
	}
	strangersToo := pieces >= leastPieces && expected <= mostInMemory
	start := make([]byte, len(header))
	if file.ReadAt(start, 0); !strangersToo && string(start) != header {
		return
	}
	packed := make([]byte, r.size+padding)
	var failed atomic.Bool
	parallel.For(int(r.size/leastPiece)+1, func(_, i int) {
		piece := packed[i*leastPiece : min((i+1)*leastPiece, int(r.size))]
		if n, _ := file.ReadAt(piece, int64(i*leastPiece)); n < len(piece) {
			failed.Store(true)
		}
	})
	if failed.Load() {
		return
	}
	var content io.Reader
	if own := readOwn(packed[:r.size]); own != nil {
		content = own
	} else if !strangersToo {
		return
	} else if whole, ok := inflateAll(packed, min(piecesPerCore*pieces, int(r.size/leastPiece)), int(min(2*expected, mostInMemory))); ok {
		content = bytes.NewReader(whole)
	} else {
		return
	}
	if _, err := io.CopyN(io.Discard, content, int64(r.members.delivered-r.Buffered())); err == nil {
		r.Reset(content)
		r.members = nil
	}
}

// inflateAll returns the content of a file of one member, which is followed by
// padding. It gives up on anything else, and on content longer than most.
func inflateAll(packed []byte, pieces, most int) (content []byte, ok bool) {
	const trailerSize = 8
	file := bytes.NewReader(packed[:len(packed)-padding])
	if _, err := gzip.NewReader(file); err != nil || file.Len() <= trailerSize {
		return nil, false
	}
	trailer, stream := packed[file.Size()-trailerSize:], packed[int(file.Size())-file.Len():len(packed)-trailerSize]
	length := int(binary.LittleEndian.Uint32(trailer[4:]))
	if length > most {
		return nil, false
	}
	var cells [][]uint16
	parallel.Do(func() { cells = inflatePieces(stream, findStarts(stream, pieces), length) }, func() { content = make([]byte, length) })
	return content, cells != nil && resolve(content, cells) && crc32.ChecksumIEEE(content) == binary.LittleEndian.Uint32(trailer)
}

// inflatePieces returns the cells of pieces that follow one another from the first start to the last, or nil.
func inflatePieces(stream []byte, starts []uint, length int) (chain [][]uint16) {
	var granted atomic.Int64
	grant := func(more int) bool { return granted.Add(int64(more)) <= int64(2*length+len(starts)*leastPiece) }
	pieces := len(starts) - 1
	cells, next := make([][]uint16, pieces), make([]int, pieces)
	parallel.For(pieces, func(_, i int) {
		f := &inflater{stream: stream, at: starts[i], grant: grant, cells: unknownWindow(length / pieces * 5 / 4)}
		next[i] = f.untilAny(starts)
		cells[i] = f.cells
	})
	// Now and then, bits only look like a header. The piece before runs past them.
	for i := 0; i < pieces; i = next[i] {
		if next[i] < 0 {
			return nil
		}
		chain = append(chain, cells[i])
	}
	return chain
}

// findStarts returns the places, in bits, of the first dynamic block in each piece, and then that of the end.
func findStarts(stream []byte, pieces int) []uint {
	const stride = 48
	end := 8 * uint(len(stream)-padding)
	starts := make([]uint, pieces)
	parallel.For(pieces-1, func(_, i int) {
		f, piece := &inflater{stream: stream}, uint(i+1)
		for at := end * piece / uint(pieces); at < end*(piece+1)/uint(pieces); at += stride {
			// Such a block, unless it is the last, starts with the bits 0, 0 and 1.
			word := peek(stream, at)
			for marks := ^word & ^(word >> 1) & (word >> 2) & (1<<stride - 1); marks != 0; marks &= marks - 1 {
				start := at + uint(bits.TrailingZeros64(marks))
				if f.at = start + 3; start < end && f.codes() {
					starts[piece] = start
					return
				}
			}
		}
	})
	slices.Sort(starts)
	return append(slices.Compact(starts), end)
}

func unknownWindow(room int) []uint16 {
	cells := make([]uint16, windowSize, windowSize+room)
	for i := range cells {
		cells[i] = uint16(unknown + i)
	}
	return cells
}

// untilAny decodes blocks until one ends at one of the starts, whose index it returns, or -1.
func (f *inflater) untilAny(starts []uint) int {
	for {
		last, ok := f.block()
		switch i := slices.Index(starts, f.at); {
		case ok && last && (f.at+7)&^7 == f.end():
			return len(starts) - 1
		case !ok || last:
			return -1
		case i >= 0:
			return i
		}
	}
}

// resolve joins the pieces, and reports whether they just fill content. Only the window at the end of each has to wait for the piece before.
func resolve(content []byte, pieces [][]uint16) bool {
	meanings, offsets := make([][1 << 16]byte, len(pieces)), make([]int, len(pieces)+1)
	for i, cells := range pieces {
		offsets[i+1] = offsets[i] + len(cells) - windowSize
		for b := range unknown {
			meanings[i][b] = byte(b)
		}
		if i+1 < len(pieces) {
			translate(meanings[i+1][unknown:], cells[len(cells)-windowSize:], &meanings[i])
		}
	}
	if offsets[len(pieces)] != len(content) {
		return false
	}
	parallel.For(len(pieces), func(_, i int) { translate(content[offsets[i]:], pieces[i][windowSize:], &meanings[i]) })
	return true
}

func translate(dst []byte, cells []uint16, meanings *[1 << 16]byte) {
	dst = dst[:len(cells)]
	for i, cell := range cells {
		dst[i] = meanings[cell]
	}
}
