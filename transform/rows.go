package transform

import "math"

// The plain twins of the kernels in gen.go.

func clampRowGo(row []float32, lo, hi float32) {
	for i := range row {
		row[i] = min(max(row[i], lo), hi)
	}
}

// roundRowGo rounds to the nearest multiple of 1/steps.
func roundRowGo(row []float32, steps float32) {
	for i := range row {
		row[i] = float32(math.RoundToEven(float64(row[i]*steps))) / steps
	}
}

// determinantsGo gives the scaled determinants of the matrices with rows abc, def and ghi.
func determinantsGo(dst, a, b, c, d, e, f, g, h, i []float32, scale float32) {
	for n := range dst {
		dst[n] = scale * (a[n]*(e[n]*i[n]-f[n]*h[n]) - b[n]*(d[n]*i[n]-f[n]*g[n]) + c[n]*(d[n]*h[n]-e[n]*g[n]))
	}
}
