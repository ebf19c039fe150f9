package itk

import (
	"bytes"
	"encoding/binary"
	"strings"

	"atlasd/geom"
	"atlasd/internal/format"
)

// variableHeader is followed by a name that ends in NUL, and then by the values.
type variableHeader struct {
	Type, Rows, Columns, Imaginary, NameLength uint32
}

// The types of a little-endian variable.
const (
	typeFloat64 = 0
	typeFloat32 = 10
)

func (h variableHeader) plausible() bool {
	return (h.Type == typeFloat64 || h.Type == typeFloat32) && h.Columns == 1 && h.Imaginary == 0 && h.NameLength-1 < 256
}

// DetectBinary reports whether a file starts with a MATLAB level 4 vector.
func DetectBinary(file []byte) bool {
	var h variableHeader
	_, err := binary.Decode(file, binary.LittleEndian, &h)
	return err == nil && h.plausible()
}

// DecodeBinary returns the affine in a binary file.
func DecodeBinary(file []byte) (fixedFromMoving geom.Affine, err error) {
	var steps []step
	for r := bytes.NewReader(file); r.Len() > 0; {
		var s step
		if s.class, s.parameters, err = readVariable(r); err == nil {
			_, s.fixed, err = readVariable(r)
		}
		if err != nil {
			return geom.Affine{}, format.EndsIn("its parameters", err)
		}
		steps = append(steps, s)
	}
	return combine(steps)
}

func readVariable(r *bytes.Reader) (name string, values []float64, err error) {
	var h variableHeader
	if err := binary.Read(r, binary.LittleEndian, &h); err != nil {
		return "", nil, err
	}
	const mostValues = 64
	if !h.plausible() || h.Rows > mostValues {
		return "", nil, format.Errorf(format.ErrCorrupt, "it holds a variable that is no part of an affine")
	}
	text := make([]byte, h.NameLength)
	if err := binary.Read(r, binary.LittleEndian, text); err != nil {
		return "", nil, err
	}
	name, values = strings.TrimRight(string(text), "\x00"), make([]float64, h.Rows)
	if h.Type == typeFloat64 {
		return name, values, binary.Read(r, binary.LittleEndian, values)
	}
	singles := make([]float32, h.Rows)
	err = binary.Read(r, binary.LittleEndian, singles)
	for i, single := range singles {
		values[i] = float64(single)
	}
	return name, values, err
}

// EncodeBinary returns the binary file for an affine.
func EncodeBinary(fixedFromMoving geom.Affine) []byte {
	s := stepOf(fixedFromMoving)
	return appendVariable(appendVariable(nil, s.class, s.parameters), "fixed", s.fixed)
}

func appendVariable(file []byte, name string, values []float64) []byte {
	h := variableHeader{Type: typeFloat64, Rows: uint32(len(values)), Columns: 1, NameLength: uint32(len(name) + 1)}
	for _, part := range []any{h, []byte(name + "\x00"), values} {
		file, _ = binary.Append(file, binary.LittleEndian, part) // fails only for types without a fixed size
	}
	return file
}
