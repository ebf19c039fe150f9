package npy

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"atlasd/internal/format"
)

const magic = "\x93NUMPY"

// maxValues is 16 GiB of float64.
const maxValues = 1 << 31

// header describes the values that follow it.
type header struct {
	order        binary.ByteOrder
	numberType   string // NumPy's letter and size, as in "f8"
	firstFastest bool   // Fortran's order
	shape        []int
	count        int
}

// The header is a Python dictionary with three entries.
var (
	typePattern  = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([^'"]*)['"]`)
	orderPattern = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapePattern = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d\s,L]*)\)`)
	sizePattern  = regexp.MustCompile(`\d+`)
)

// splitHeader returns the header's text and the bytes after it.
func splitHeader(content []byte) (text string, rest []byte, err error) {
	rest, found := bytes.CutPrefix(content, []byte(magic))
	if !found {
		return "", nil, format.Errorf(format.ErrUnknownFormat, "it is not a NumPy array")
	}
	const versionBytes, mostLengthBytes = 2, 4
	if len(rest) < versionBytes+mostLengthBytes {
		return "", nil, format.Errorf(format.ErrTruncated, "it ends within the header")
	}
	var length int
	switch major := rest[0]; major {
	case 1:
		length, rest = int(binary.LittleEndian.Uint16(rest[2:])), rest[4:]
	case 2, 3:
		length, rest = int(binary.LittleEndian.Uint32(rest[2:])), rest[6:]
	default:
		return "", nil, format.Errorf(format.ErrUnsupported, "NPY version %d", major)
	}
	if len(rest) < length {
		return "", nil, format.Errorf(format.ErrTruncated, "it ends within the header")
	}
	return string(rest[:length]), rest[length:], nil
}

func parseHeader(text string) (header, error) {
	numberType, order, shape := typePattern.FindStringSubmatch(text), orderPattern.FindStringSubmatch(text), shapePattern.FindStringSubmatch(text)
	if order == nil || shape == nil {
		return header{}, format.Errorf(format.ErrCorrupt, "the header gives no order or no shape")
	}
	if numberType == nil {
		return header{}, format.Errorf(format.ErrUnsupported, "an array of records; save plain numbers")
	}
	h := header{order: binary.LittleEndian, numberType: numberType[2], firstFastest: order[1] == "True", count: 1}
	if numberType[1] == ">" {
		h.order = binary.BigEndian
	}
	for _, digits := range sizePattern.FindAllString(shape[1], -1) {
		size, err := strconv.Atoi(digits)
		if err != nil || size > maxValues || h.count*size > maxValues {
			return header{}, format.Errorf(format.ErrTooLarge, "an array of over %d values", maxValues)
		}
		h.shape, h.count = append(h.shape, size), h.count*size
	}
	return h, nil
}

// formatHeader returns a version 1 header, padded so that the values are aligned.
func formatHeader(numberType string, shape []int) []byte {
	const alignment, prefixBytes = 64, len(magic) + 4
	var sizes strings.Builder
	for _, size := range shape {
		fmt.Fprintf(&sizes, "%d,", size)
	}
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", numberType, &sizes)
	text += strings.Repeat(" ", alignment-1-(prefixBytes+len(text))%alignment) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(text))), text...)
}
