package dicom

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"atlasd/internal/format"
)

// A sheet is one stored picture: a slice, or a mosaic of them.
type sheetShape struct{ columns, rows, bytes int }

func (s sheetShape) size() int { return s.columns * s.rows * s.bytes }

type pixelData struct {
	sheetShape
	count         int
	bits          int
	signed, float bool
	syntax
	stored     []byte
	compressed [][]byte // one for each sheet
}

func readPixelData(set dataSet, stored element, syntax syntax) (pixelData, error) {
	allocated := set.get(tagBitsAllocated).integer("US")
	p := pixelData{
		sheetShape: sheetShape{set.get(tagColumns).integer("US"), set.get(tagRows).integer("US"), allocated / 8},
		count:      max(1, set.get(tagNumberOfFrames).integer("IS")),
		bits:       set.get(tagBitsStored).integer("US"),
		signed:     set.get(tagSigned).integer("US") == 1,
		float:      stored.tag == tagFloatPixelData,
		syntax:     syntax,
		stored:     stored.bytes,
	}
	if p.bits < 1 || p.bits > allocated {
		p.bits = allocated
	}
	switch {
	case p.columns < 1 || p.rows < 1:
		return p, format.Errorf(format.ErrCorrupt, "its image has no rows or no columns")
	case max(p.columns, p.rows) > maxSide || p.count > maxFrames || p.columns*p.rows*p.count > maxPixels:
		return p, format.Errorf(format.ErrTooLarge, "it claims %d frames of %d by %d pixels", p.count, p.columns, p.rows)
	case allocated != 32 && (p.float || allocated != 8 && allocated != 16):
		return p, format.Errorf(format.ErrUnsupported, "pixels of %d bits", allocated)
	case syntax.refusal != nil:
		return p, nil
	case stored.delimited != (syntax.decompress != nil):
		return p, format.Errorf(format.ErrCorrupt, "its pixels are not stored as its transfer syntax says")
	case stored.delimited:
		return p, p.splitFragments(stored)
	case len(p.stored) < p.size()*p.count:
		return p, format.Errorf(format.ErrCorrupt, "it has %d bytes of pixels and needs %d", len(p.stored), p.size()*p.count)
	}
	return p, nil
}

// splitFragments finds each sheet's compressed bytes. Only JPEG may spread a
// sheet over fragments, and it marks its own start.
func (p *pixelData) splitFragments(stored element) error {
	const bestRatio = 64 // RLE's; lossless JPEG spends at least a bit on a pixel
	fragments, err := stored.items()
	if err != nil {
		return err
	}
	fragments = fragments[min(1, len(fragments)):] // after the table of offsets
	for i, fragment := range fragments {
		if i == 0 || len(fragments) == p.count || p.count > 1 && bytes.HasPrefix(fragment.bytes, []byte{0xFF, markerStart}) {
			p.compressed = append(p.compressed, slices.Clip(fragment.bytes))
		} else {
			last := &p.compressed[len(p.compressed)-1]
			*last = append(*last, fragment.bytes...)
		}
	}
	if len(p.compressed) != p.count || len(p.stored)*bestRatio < p.size()*p.count {
		return format.Errorf(format.ErrCorrupt, "it has too few compressed pixels for its %d frames", p.count)
	}
	return nil
}

// sheet returns a sheet's plain pixels, in the file's byte order.
func (p *pixelData) sheet(i int) ([]byte, error) {
	if p.decompress != nil {
		return p.decompress(p.compressed[i], p.sheetShape)
	}
	return p.stored[i*p.size():][:p.size()], nil
}

// values cuts a frame out of its sheet and scales it.
func (p *pixelData) values(sheet []byte, frame Frame) []float32 {
	values := make([]float32, frame.Columns*frame.Rows)
	words := make([]uint32, frame.Columns)
	plain := p.bytes == 2 && !p.bigEndian && !p.signed && frame.slope == 1 && frame.intercept == 0
	for y := range frame.Rows {
		row, stored := values[y*frame.Columns:][:frame.Columns], sheet[((frame.top+y)*p.columns+frame.left)*p.bytes:]
		if plain {
			widen(row, stored, uint16(1<<p.bits-1))
		} else {
			p.unpack(words, stored)
			p.scale(row, words, frame.slope, frame.intercept)
		}
	}
	return values
}

// widen is the quick way for the pixels of most scanners.
func widen(row []float32, stored []byte, mask uint16) {
	for x := range row {
		row[x] = float32(binary.LittleEndian.Uint16(stored[2*x:2*x+2]) & mask)
	}
}

func (p *pixelData) unpack(words []uint32, row []byte) {
	switch order := p.order(); p.bytes {
	case 2:
		for x := range words {
			words[x] = uint32(order.Uint16(row[2*x:]))
		}
	case 4:
		for x := range words {
			words[x] = order.Uint32(row[4*x:])
		}
	default:
		for x := range words {
			words[x] = uint32(row[x])
		}
	}
}

func (p *pixelData) scale(values []float32, words []uint32, slope, intercept float64) {
	spare := uint(32-p.bits) & 31 // the bits above those stored may hold overlays
	for x, word := range words {
		var stored float64
		switch {
		case p.float:
			stored = float64(math.Float32frombits(word))
		case p.signed:
			stored = float64(int32(word<<spare) >> spare)
		default:
			stored = float64(word << spare >> spare)
		}
		// What is not finite stays 0, as in other formats.
		if value := float64(stored*slope) + intercept; math.Abs(value) <= math.MaxFloat32 {
			values[x] = float32(value)
		}
	}
}
