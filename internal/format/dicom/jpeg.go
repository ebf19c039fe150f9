package dicom

import (
	"encoding/binary"

	"atlasd/internal/format"
)

// The markers of lossless JPEG (ITU-T T.81), each of which follows 0xFF.
const (
	markerLossless = 0xC3
	markerHuffman  = 0xC4
	markerRestart0 = 0xD0
	markerStart    = 0xD8
	markerScan     = 0xDA
	markerInterval = 0xDD
)

var errJPEG = format.Errorf(format.ErrCorrupt, "its lossless JPEG pixels are damaged")

// jpegScan is what the markers say about a grey image in one scan.
type jpegScan struct {
	columns, rows, precision int
	predictor, droppedBits   int
	restartPixels            int
	code                     *huffmanCode
}

func decodeLosslessJPEG(data []byte, shape sheetShape) ([]byte, error) {
	scan, coded, ok := readMarkers(data)
	if !ok || scan.columns != shape.columns || scan.rows != shape.rows || shape.bytes > 2 {
		return nil, errJPEG
	}
	samples := make([]uint16, scan.columns*scan.rows)
	interval := len(samples)
	if scan.restartPixels > 0 {
		interval = scan.restartPixels
	}
	for start := 0; start < len(samples); start += interval {
		var bits bitReader
		bits.data, coded = unstuff(coded)
		if !scan.decodeRows(samples[start:min(start+interval, len(samples))], &bits) {
			return nil, errJPEG
		}
	}
	pixels := make([]byte, shape.size())
	for i, sample := range samples {
		if sample <<= scan.droppedBits; shape.bytes == 2 {
			binary.LittleEndian.PutUint16(pixels[2*i:], sample)
		} else {
			pixels[i] = byte(sample)
		}
	}
	return pixels, nil
}

// readMarkers reads as far as the coded pixels, and returns those.
func readMarkers(data []byte) (scan jpegScan, coded []byte, ok bool) {
	var codes [4]*huffmanCode
	for len(data) >= 4 && data[0] == 0xFF {
		marker, length := data[1], int(binary.BigEndian.Uint16(data[2:]))
		switch {
		case marker == 0xFF: // padding
			data = data[1:]
			continue
		case marker == markerStart:
			data = data[2:]
			continue
		case length < 2 || 2+length > len(data):
			return scan, nil, false
		}
		body := data[4 : 2+length]
		data = data[2+length:]
		switch {
		case marker == markerLossless && len(body) >= 6 && body[5] == 1:
			scan.precision = int(body[0])
			scan.rows, scan.columns = int(binary.BigEndian.Uint16(body[1:])), int(binary.BigEndian.Uint16(body[3:]))
		case marker == markerHuffman && !readHuffmanCodes(body, &codes):
			return scan, nil, false
		case marker == markerInterval && len(body) >= 2:
			scan.restartPixels = int(binary.BigEndian.Uint16(body))
		case marker == markerScan && len(body) >= 6:
			scan.code, scan.predictor, scan.droppedBits = codes[body[2]>>4&3], int(body[3]), int(body[5]&15)
			return scan, data, scan.valid()
		}
	}
	return scan, nil, false
}

func (s *jpegScan) valid() bool {
	return s.code != nil && s.columns > 0 && s.restartPixels%s.columns == 0 &&
		1 <= s.predictor && s.predictor <= 7 && s.droppedBits < s.precision && s.precision <= 16
}

// unstuff returns the coded bytes as far as the next marker, and what follows
// that marker if it is a restart.
func unstuff(data []byte) (plain, rest []byte) {
	for i := 0; i < len(data); i++ {
		switch {
		case data[i] != 0xFF:
			plain = append(plain, data[i])
		case i+1 == len(data) || data[i+1] == 0xFF:
		case data[i+1] == 0:
			plain = append(plain, 0xFF)
			i++
		case data[i+1]&^7 == markerRestart0:
			return plain, data[i+2:]
		default:
			return plain, nil
		}
	}
	return plain, nil
}

// decodeRows decodes the rows between two restarts.
func (s *jpegScan) decodeRows(samples []uint16, bits *bitReader) bool {
	for row := 0; row < len(samples); row += s.columns {
		for i := row; i < row+s.columns; i++ {
			var guess int
			switch {
			case i == 0:
				guess = 1 << (s.precision - s.droppedBits - 1)
			case row == 0:
				guess = int(samples[i-1])
			case i == row:
				guess = int(samples[i-s.columns])
			default:
				guess = predict(s.predictor, int(samples[i-1]), int(samples[i-s.columns]), int(samples[i-s.columns-1]))
			}
			difference, ok := s.code.readDifference(bits)
			if !ok {
				return false
			}
			samples[i] = uint16(guess + difference)
		}
	}
	return true
}

// predict is table H.1 of T.81.
func predict(predictor, left, above, corner int) int {
	switch predictor {
	case 1:
		return left
	case 2:
		return above
	case 3:
		return corner
	case 4:
		return left + above - corner
	case 5:
		return left + (above-corner)>>1
	case 6:
		return above + (left-corner)>>1
	}
	return (left + above) >> 1
}
