// Package simd holds the loops over rows of float32 that several packages share.
// Each has an AVX2 form and a plain twin, which agree to within rounding.
package simd

//go:generate go run gen.go

// Dot returns the inner product of a and the start of b.
func Dot(a, b []float32) float32 {
	b = b[:len(a)]
	if Enabled {
		return dotAVX2(a, b)
	}
	return dotGo(a, b)
}

func dotGo(a, b []float32) float32 {
	var sum float64
	for i := range a {
		sum += float64(a[i] * b[i])
	}
	return float32(sum)
}

// Combine sets dst[i] to the sum of weights[k]·rows[k][i].
// A row may overlap dst if it does not start before it.
func Combine(dst []float32, rows [][]float32, weights []float32) {
	for k := range weights {
		_ = rows[k][:len(dst)]
	}
	switch {
	case len(weights) == 0:
		clear(dst)
	case Enabled:
		combineAVX2(dst, rows, weights)
	default:
		combineGo(dst, rows, weights)
	}
}

func combineGo(dst []float32, rows [][]float32, weights []float32) {
	var sums [64]float32
	for start := 0; start < len(dst); start += len(sums) {
		part := sums[:min(len(sums), len(dst)-start)]
		clear(part)
		for k, weight := range weights {
			for i, value := range rows[k][start:][:len(part)] {
				part[i] += weight * value
			}
		}
		copy(dst[start:], part)
	}
}

// AddScaled adds weight·src to dst.
func AddScaled(dst, src []float32, weight float32) {
	Combine(dst, [][]float32{dst, src}, []float32{1, weight})
}

// Multiply sets dst[i] to a[i]·b[i].
func Multiply(dst, a, b []float32) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		dst[i] = a[i] * b[i]
	}
}

// Voxels is a box of values with x fastest.
type Voxels struct {
	Data []float32
	Size [3]int
}

// Sample interpolates linearly at voxel coordinates. As in ITK, the outer
// voxels reach half a voxel beyond their centres, and past that lies 0.
func (v Voxels) Sample(dst, x, y, z []float32) {
	nx, ny, nz := v.Size[0], v.Size[1], v.Size[2]
	x, y, z = x[:len(dst)], y[:len(dst)], z[:len(dst)]
	// The vector form reads whole cells, and holds coordinates exactly only up to 2²³.
	if Enabled && min(nx, ny, nz) > 1 && max(nx, ny, nz) < 1<<23 && nx*ny*nz < 1<<31 {
		sampleAVX2(dst, x, y, z, v.Data[:nx*ny*nz], float32(nx), float32(ny), float32(nz), int32(nx), int32(nx*ny))
		return
	}
	v.sampleGo(dst, x, y, z)
}

func (v Voxels) sampleGo(dst, x, y, z []float32) {
	nx, ny, nz := v.Size[0], v.Size[1], v.Size[2]
	for i := range dst {
		if !Inside(x[i], nx) || !Inside(y[i], ny) || !Inside(z[i], nz) {
			dst[i] = 0
			continue
		}
		x0, x1, fx := locate(x[i], nx)
		y0, y1, fy := locate(y[i], ny)
		z0, z1, fz := locate(z[i], nz)
		row := func(y, z int) float32 { return mix(v.Data[(z*ny+y)*nx+x0], v.Data[(z*ny+y)*nx+x1], fx) }
		dst[i] = mix(mix(row(y0, z0), row(y1, z0), fy), mix(row(y0, z1), row(y1, z1), fy), fz)
	}
}

// Inside reports whether a coordinate lies in one of an axis's voxels.
func Inside(at float32, size int) bool { return at >= -0.5 && at < float32(size)-0.5 }

func locate(at float32, size int) (lo, hi int, fraction float32) {
	lo = int(at)
	if at < 0 || lo >= size-1 {
		return lo, lo, 0
	}
	return lo, lo + 1, at - float32(lo)
}

func mix(a, b, t float32) float32 { return a + t*(b-a) }
