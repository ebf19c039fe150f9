//go:build !amd64

package simd

// Enabled says whether AVX2 and FMA may be used.
const Enabled = false

// With Enabled false these are never called.
var (
	dotAVX2     func(a, b []float32) float32
	combineAVX2 func(dst []float32, rows [][]float32, weights []float32)
	sampleAVX2  func(dst, x, y, z, data []float32, sizeX, sizeY, sizeZ float32, strideY, strideZ int32)
)
