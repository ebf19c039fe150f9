package network

import "atlasd/internal/simd"

//go:generate go run multiply_gen.go -out multiply_amd64.s

//go:noescape
func multiplyAVX2(dst, rows, panel *float32, samples int)

// multiply gives the products of the first tileRows nodes of rows with each node of the panel.
func multiply(dst *tile, rows, panel []float32, samples int) {
	if !simd.Enabled {
		multiplyPlain(dst, rows, panel, samples)
		return
	}
	_, _ = rows[(samples-1)*panelNodes+tileRows-1], panel[samples*panelNodes-1]
	multiplyAVX2(&dst[0], &rows[0], &panel[0], samples)
}
