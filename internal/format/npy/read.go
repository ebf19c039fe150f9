// Package npy reads and writes NumPy's arrays, and writes SciPy's sparse matrices.
package npy

import (
	"encoding/binary"
	"math"
	"os"

	"atlasd/internal/format"
)

// Array holds numbers with the last index fastest, whatever the file's order and number type.
type Array struct {
	Shape  []int
	Values []float64
}

// Read reads an array of real numbers.
func Read(path string) (*Array, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	array, err := Decode(content)
	return array, format.InFile(path, err)
}

// Decode is [Read] for a file in memory.
func Decode(content []byte) (*Array, error) {
	text, data, err := splitHeader(content)
	if err != nil {
		return nil, err
	}
	h, err := parseHeader(text)
	if err != nil {
		return nil, err
	}
	size, decode := decoder(h.numberType, h.order)
	if decode == nil {
		return nil, format.Errorf(format.ErrUnsupported, "values of type %q; save integers or floats", h.numberType)
	}
	if len(data) < h.count*size {
		return nil, format.Errorf(format.ErrTruncated, "it holds %d of %d values", len(data)/size, h.count)
	}
	values := make([]float64, h.count)
	for i := range values {
		values[h.place(i)] = decode(data[i*size:])
	}
	return &Array{h.shape, values}, nil
}

// place returns the index in [Array.Values] of the file's i-th value.
func (h *header) place(i int) int {
	if !h.firstFastest {
		return i
	}
	place := 0
	for _, size := range h.shape {
		place, i = place*size+i%size, i/size
	}
	return place
}

func decoder(numberType string, order binary.ByteOrder) (size int, decode func([]byte) float64) {
	switch numberType {
	case "b1", "u1":
		return 1, func(b []byte) float64 { return float64(b[0]) }
	case "i1":
		return 1, func(b []byte) float64 { return float64(int8(b[0])) }
	case "u2":
		return 2, func(b []byte) float64 { return float64(order.Uint16(b)) }
	case "i2":
		return 2, func(b []byte) float64 { return float64(int16(order.Uint16(b))) }
	case "u4":
		return 4, func(b []byte) float64 { return float64(order.Uint32(b)) }
	case "i4":
		return 4, func(b []byte) float64 { return float64(int32(order.Uint32(b))) }
	case "u8":
		return 8, func(b []byte) float64 { return float64(order.Uint64(b)) }
	case "i8":
		return 8, func(b []byte) float64 { return float64(int64(order.Uint64(b))) }
	case "f2":
		return 2, func(b []byte) float64 { return halfValue(order.Uint16(b)) }
	case "f4":
		return 4, func(b []byte) float64 { return float64(math.Float32frombits(order.Uint32(b))) }
	case "f8":
		return 8, func(b []byte) float64 { return math.Float64frombits(order.Uint64(b)) }
	}
	return 0, nil
}

// halfValue decodes IEEE 754's binary16.
func halfValue(bits uint16) float64 {
	sign, exponent, fraction := 1-2*float64(bits>>15), int(bits>>10&31), float64(bits&1023)
	switch {
	case exponent == 0:
		return sign * math.Ldexp(fraction, -24)
	case exponent < 31:
		return sign * math.Ldexp(1024+fraction, exponent-25)
	case fraction == 0:
		return sign * math.Inf(1)
	}
	return math.NaN()
}
