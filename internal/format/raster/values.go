package raster

import (
	"bytes"
	"io"
	"math"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"atlasd/internal/format"
	"atlasd/internal/parallel"
)

// Type is a stored number type.
type Type int

// The stored types.
const (
	Float32 Type = iota
	Float64
	Uint8
	Int8
	Uint16
	Int16
	Uint32
	Int32
	Uint64
	Int64
)

type number interface {
	float32 | float64 | uint8 | int8 | uint16 | int16 | uint32 | int32 | uint64 | int64
}

// codec converts between one stored type, in host order, and float32.
type codec struct {
	size   int
	decode func(values []float32, raw []byte, slope, intercept float64)
	encode func(raw []byte, values []float32)
}

func codecOf[T number]() codec { return codec{int(unsafe.Sizeof(T(0))), decode[T], encode[T]} }

var codecs = [...]codec{
	Float32: codecOf[float32](), Float64: codecOf[float64](),
	Uint8: codecOf[uint8](), Int8: codecOf[int8](),
	Uint16: codecOf[uint16](), Int16: codecOf[int16](),
	Uint32: codecOf[uint32](), Int32: codecOf[int32](),
	Uint64: codecOf[uint64](), Int64: codecOf[int64](),
}

// FirstInexact is the least whole number that float32, in which values are held, cannot tell from the next.
const FirstInexact = 1 << 24

// HasInexact reports whether any value is so large that a whole number may have been rounded to it.
func HasInexact(values []float32) bool {
	return slices.ContainsFunc(values, func(v float32) bool { return v >= FirstInexact || v <= -FirstInexact })
}

// Size returns the bytes that one value takes.
func (t Type) Size() int { return codecs[t].size }

// Narrowest returns the smallest type that every program reads and that holds all the values exactly.
func Narrowest(values []float32) Type {
	parts := slices.Collect(slices.Chunk(values, 16*chunk))
	types := make([]Type, len(parts))
	parallel.For(len(parts), func(_, i int) { types[i] = narrowest(parts[i]) })
	for _, widest := range [...]Type{Float32, Int32, Int16} {
		if slices.Contains(types, widest) {
			return widest
		}
	}
	return Uint8
}

// Most rows of this length in a mask or in labels are flat, which is far quicker to see than to convert them.
const rowLength = 64

func isFlat(row []float32) bool {
	return bytes.Equal(view[byte](row[1:]), view[byte](row[:len(row)-1]))
}

func narrowest(values []float32) Type {
	var lo, hi int32
	for row := range slices.Chunk(values, rowLength) {
		if isFlat(row) {
			row = row[:1]
		}
		for _, value := range row {
			whole := int32(value)
			if float32(whole) != value || whole == math.MaxInt32 {
				return Float32
			}
			lo, hi = min(lo, whole), max(hi, whole)
		}
	}
	switch {
	case lo >= 0 && hi <= math.MaxUint8:
		return Uint8
	case lo >= math.MinInt16 && hi <= math.MaxInt16:
		return Int16
	}
	return Int32
}

// Encoding says how values are stored. The host is taken to be little-endian.
type Encoding struct {
	Type      Type
	BigEndian bool
	// A value is Slope·stored + Intercept, or as stored if Slope is 0.
	Slope, Intercept float64
}

// chunk is how many values are converted at a time: few enough to stay in the cache.
const chunk = 1 << 16

// Read fills values from r, converting on other cores while r inflates.
// It sets values that are not finite to 0, and counts them.
func (e Encoding) Read(r io.Reader, values []float32) (notFinite int, err error) {
	var (
		converting sync.WaitGroup
		zeroed     atomic.Int64
	)
	spare := make(chan []byte, min(runtime.GOMAXPROCS(0)+1, 8, len(values)/chunk+1))
	for range cap(spare) {
		spare <- make([]byte, min(chunk, len(values))*e.Type.Size())
	}
	for part := range slices.Chunk(values, chunk) {
		raw := (<-spare)[:len(part)*e.Type.Size()]
		if _, err = io.ReadFull(r, raw); err != nil {
			break
		}
		converting.Go(func() {
			zeroed.Add(e.decode(part, raw))
			spare <- raw
		})
	}
	converting.Wait()
	return int(zeroed.Load()), format.EndsIn("the voxels", err)
}

func (e Encoding) decode(values []float32, raw []byte) (zeroed int64) {
	if e.BigEndian {
		e.Type.Swap(raw)
	}
	codecs[e.Type].decode(values, raw, e.Slope, e.Intercept)
	if e.Type > Float64 && e.Slope == 0 {
		return 0
	}
	const exponent = 0x7f800000
	for i, value := range values {
		if math.Float32bits(value)&exponent == exponent {
			values[i] = 0
			zeroed++
		}
	}
	return zeroed
}

// Write stores values, which the type must be able to hold, without scaling.
func (e Encoding) Write(w io.Writer, values []float32) error {
	if e.Type == Float32 && !e.BigEndian {
		_, err := w.Write(view[byte](values))
		return err
	}
	buffer := make([]byte, min(chunk, len(values))*e.Type.Size())
	for part := range slices.Chunk(values, chunk) {
		raw := buffer[:len(part)*e.Type.Size()]
		codecs[e.Type].encode(raw, part)
		if e.BigEndian {
			e.Type.Swap(raw)
		}
		if _, err := w.Write(raw); err != nil {
			return err
		}
	}
	return nil
}

// Swap reverses the byte order of stored values.
func (t Type) Swap(raw []byte) {
	switch t.Size() {
	case 2:
		words := view[uint16](raw)
		for i, word := range words {
			words[i] = bits.ReverseBytes16(word)
		}
	case 4:
		words := view[uint32](raw)
		for i, word := range words {
			words[i] = bits.ReverseBytes32(word)
		}
	case 8:
		words := view[uint64](raw)
		for i, word := range words {
			words[i] = bits.ReverseBytes64(word)
		}
	}
}

func decode[T number](values []float32, raw []byte, slope, intercept float64) {
	stored := view[T](raw)[:len(values)]
	if slope == 0 {
		for i, s := range stored {
			values[i] = float32(s)
		}
		return
	}
	for i, s := range stored {
		values[i] = float32(float64(s)*slope + intercept)
	}
}

func encode[T number](raw []byte, values []float32) {
	stored := view[T](raw)[:len(values)]
	for row := range slices.Chunk(values, rowLength) {
		into := stored[:len(row)]
		if stored = stored[len(row):]; math.Float32bits(row[0]) == 0 && isFlat(row) {
			clear(into)
			continue
		}
		for i, value := range row {
			into[i] = T(value)
		}
	}
}

// view returns the same memory as numbers of another type.
func view[To, From number](s []From) []To {
	length := len(s) * int(unsafe.Sizeof(From(0))) / int(unsafe.Sizeof(To(0)))
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), length)
}
