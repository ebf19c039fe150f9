package dicom

import (
	"encoding/binary"

	"atlasd/internal/format"
)

var errRLE = format.Errorf(format.ErrCorrupt, "its RLE pixels are damaged")

// decodeRLE follows PS3.5, annex G: a segment for each byte of a pixel, the highest first.
func decodeRLE(data []byte, shape sheetShape) ([]byte, error) {
	const headerSize = 64
	if len(data) < headerSize || binary.LittleEndian.Uint32(data) != uint32(shape.bytes) {
		return nil, errRLE
	}
	pixels := make([]byte, shape.size())
	end := int64(len(data))
	for place := range shape.bytes {
		start := int64(binary.LittleEndian.Uint32(data[4*(shape.bytes-place):]))
		if start < headerSize || start > end || !unpackRuns(pixels[place:], shape.bytes, data[start:end]) {
			return nil, errRLE
		}
		end = start
	}
	return pixels, nil
}

// unpackRuns fills every stride-th byte, and reports whether the runs sufficed.
func unpackRuns(out []byte, stride int, runs []byte) bool {
	at := 0
	for at < len(out) && len(runs) >= 2 {
		switch code := int(int8(runs[0])); {
		case code == -128:
			runs = runs[1:]
		case code < 0:
			for n := 1 - code; n > 0 && at < len(out); n, at = n-1, at+stride {
				out[at] = runs[1]
			}
			runs = runs[2:]
		default:
			literal := runs[1:min(code+2, len(runs))]
			for i := 0; i < len(literal) && at < len(out); i, at = i+1, at+stride {
				out[at] = literal[i]
			}
			runs = runs[1+len(literal):]
		}
	}
	return at >= len(out)
}
