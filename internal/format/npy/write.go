package npy

import (
	"archive/zip"
	"encoding/binary"
	"io"
	"slices"

	"github.com/klauspost/compress/flate"
)

// Number is a type that can be written.
type Number interface {
	int32 | int64 | float32 | float64
}

// Write writes an array whose last index is fastest.
func Write[T Number](w io.Writer, shape []int, values []T) error {
	if err := WriteHeader[T](w, shape); err != nil {
		return err
	}
	return WriteValues(w, values)
}

// WriteHeader starts an array that is too large to hold. [WriteValues] adds its parts.
func WriteHeader[T Number](w io.Writer, shape []int) error {
	var numberType string
	switch any(T(0)).(type) {
	case int32:
		numberType = "<i4"
	case int64:
		numberType = "<i8"
	case float32:
		numberType = "<f4"
	case float64:
		numberType = "<f8"
	}
	_, err := w.Write(formatHeader(numberType, shape))
	return err
}

// WriteValues continues an array.
func WriteValues[T Number](w io.Writer, values []T) error {
	for part := range slices.Chunk(values, 1<<16) {
		if err := binary.Write(w, binary.LittleEndian, part); err != nil {
			return err
		}
	}
	return nil
}

// Sparse is a square matrix in compressed sparse rows.
type Sparse struct {
	Offsets, Columns []int32
	Values           []float32
}

// WriteSparse writes the .npz archive that scipy.sparse.load_npz reads.
func WriteSparse(w io.Writer, m Sparse) error {
	side := int64(len(m.Offsets) - 1)
	archive := zip.NewWriter(w)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	for _, member := range []struct {
		name  string
		write func(io.Writer) error
	}{
		{"format", func(w io.Writer) error { _, err := w.Write(append(formatHeader("|S3", nil), "csr"...)); return err }},
		{"shape", vector([]int64{side, side})},
		{"indptr", vector(m.Offsets)},
		{"indices", vector(m.Columns)},
		{"data", vector(m.Values)},
	} {
		file, err := archive.Create(member.name + ".npy")
		if err != nil {
			return err
		}
		if err := member.write(file); err != nil {
			return err
		}
	}
	return archive.Close()
}

func vector[T Number](values []T) func(io.Writer) error {
	return func(w io.Writer) error { return Write(w, []int{len(values)}, values) }
}
