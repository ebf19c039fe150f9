// Package mgh reads and writes what surrounds the voxels in FreeSurfer's MGH images.
package mgh

import (
	"encoding/binary"
	"io"
	"math"

	"atlasd/internal/format"
	"atlasd/internal/format/raster"
)

// header is the start of the file. Everything in the file is big-endian.
type header struct {
	_        int16
	Intent   uint8
	Version  uint8
	Dims     Dims
	Frames   int32
	Type     int32
	_        int32
	Oriented int16
	Geometry Geometry[float32]
	_        [194]byte
}

// The intents of a morph and of its inverse.
const (
	IntentWarp        = 3
	IntentInverseWarp = 4
)

// scanSize is the length of the scan parameters that follow the voxels: TR in
// milliseconds, flip angle, TE, TI and field of view.
const scanSize = 5 * 4

var types = map[int32]raster.Type{0: raster.Uint8, 1: raster.Int32, 3: raster.Float32, 4: raster.Int16, 10: raster.Uint16}

// Detect reports whether a file that starts with these four bytes is an MGH image.
func Detect(start []byte) bool { return binary.BigEndian.Uint32(start)&^0xf00 == 1 }

// ReadHeader reads a header that passed [Detect], and leaves r at the voxels.
func ReadHeader(r io.Reader) (*raster.Header, error) {
	var stored header
	if err := binary.Read(r, binary.BigEndian, &stored); err != nil {
		return nil, format.EndsIn("the header", err)
	}
	storedType, ok := types[stored.Type]
	if !ok {
		return nil, format.Errorf(format.ErrUnsupported, "MGH data type %d", stored.Type)
	}
	h := &raster.Header{
		Encoding: raster.Encoding{Type: storedType, BigEndian: true},
		Frames:   int(stored.Frames), Offset: int64(binary.Size(stored)), Intent: int(stored.Intent),
	}
	if stored.Oriented <= 0 {
		stored.Geometry, h.SidesUncertain = Conformed[float32](), true
		h.Warn("the header gives no orientation, so left and right are not known; the axes are taken to run left, inferior and anterior, at 1 mm")
	}
	h.Grid = stored.Geometry.Grid(stored.Dims.Size())
	return h, nil
}

// ParseTail splits what follows the voxels into the time between frames and the tags.
func ParseTail(tail []byte) (frameSeconds float64, tags []byte) {
	if len(tail) >= 4 {
		if ms := math.Float32frombits(binary.BigEndian.Uint32(tail)); ms > 0 && ms <= math.MaxFloat32 {
			frameSeconds = float64(ms) / 1000
		}
	}
	return frameSeconds, tail[min(len(tail), scanSize):]
}

// WriteHeader writes a header for voxels of uint8, int16, int32 or float32,
// which every version of FreeSurfer reads.
func WriteHeader(w io.Writer, h *raster.Header) error {
	stored := header{Version: 1, Dims: DimsOf(h.Size), Frames: int32(h.Frames), Oriented: 1, Geometry: GeometryOf[float32](h.Grid)}
	if h.Intent == IntentWarp || h.Intent == IntentInverseWarp {
		stored.Intent = uint8(h.Intent)
	}
	for code, storedType := range types {
		if storedType == h.Type {
			stored.Type = code
		}
	}
	return binary.Write(w, binary.BigEndian, &stored)
}

// WriteTail writes what follows the voxels.
func WriteTail(w io.Writer, frameSeconds float64, tags []byte) error {
	scan := make([]byte, scanSize)
	binary.BigEndian.PutUint32(scan, math.Float32bits(float32(frameSeconds*1000)))
	_, err := w.Write(append(scan, tags...))
	return err
}
