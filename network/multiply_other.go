//go:build !amd64

package network

func multiply(dst *tile, rows, panel []float32, samples int) {
	multiplyPlain(dst, rows, panel, samples)
}
