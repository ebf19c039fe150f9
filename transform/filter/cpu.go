package filter

import (
	"atlasd/device"
	"atlasd/internal/parallel"
	"atlasd/internal/simd"
)

func (t table) applyOnCPU(dst, src *device.Image, axis int) {
	inputs, outputs, run := src.Size[axis], dst.Size[axis], stride(src.Size, axis)
	if axis == 0 {
		parallel.Ranges(dst.Len()/outputs, func(lo, hi int) {
			apply := t.applyToLine
			if t.sliding != nil {
				apply = t.slider(inputs)
			}
			for line := lo; line < hi; line++ {
				apply(dst.Host()[line*outputs:][:outputs], src.Host()[line*inputs:][:inputs])
			}
		})
		return
	}
	parallel.Ranges(dst.Len()/run, func(lo, hi int) {
		rows := make([][]float32, t.taps)
		for row := lo; row < hi; row++ {
			outer, i := row/outputs, row%outputs
			for k := range rows {
				rows[k] = src.Host()[(outer*inputs+int(t.first[i])+k)*run:]
			}
			simd.Combine(dst.Host()[row*run:][:run], rows, t.weights[i*t.taps:][:t.taps])
		}
	})
}

func (t table) applyToLine(dst, src []float32) {
	for i := range dst {
		var sum float32
		values := src[t.first[i]:][:t.taps]
		for k, weight := range t.weights[i*t.taps:][:t.taps] {
			sum += weight * values[k]
		}
		dst[i] = sum
	}
}

// slider returns a quicker [table.applyToLine] for a table with sliding weights.
func (t table) slider(length int) func(dst, src []float32) {
	padded, shifted := make([]float32, length+len(t.sliding)-1), make([][]float32, len(t.sliding))
	for k := range shifted {
		shifted[k] = padded[k:]
	}
	return func(dst, src []float32) {
		copy(padded[len(t.sliding)/2:], src)
		simd.Combine(dst, shifted, t.sliding)
	}
}
