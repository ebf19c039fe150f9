package register

import (
	"slices"

	"atlasd/device"
	"atlasd/internal/parallel"
	"atlasd/internal/simd"
)

const (
	windowVoxels = windowSide * windowSide * windowSide
	// shiftSpan reaches from the first shift to the last, as indices into a window.
	shiftSpan = (shiftsASide-1)*(1+windowSide+windowSide*windowSide) + 1
)

func (cpuSearch) match(p *patches, scan *device.Image, anyContrast bool) ([]patchMatch, error) {
	matches := make([]patchMatch, len(p.corners))
	parallel.Ranges(len(matches), func(lo, hi int) {
		w := newWindow()
		for i := lo; i < hi; i++ {
			w.load(scan, int(p.corners[i]))
			if !anyContrast || !slices.Contains(w.values[:], 0) {
				matches[i] = w.match(p.values[i*patchVoxels:][:patchVoxels], anyContrast)
			}
		}
	})
	return matches, nil
}

// window is the part of the scan that one patch can reach. Taken as one flat
// row, all shifts are worked out at once, along with some that wrap around and go unused.
type window struct {
	values, squares [windowVoxels]float32
	products        [shiftSpan]float32
	underPatch      [][]float32 // values, from each voxel of the unshifted patch on
}

func newWindow() *window {
	w := new(window)
	for i := range patchVoxels {
		w.underPatch = append(w.underPatch, w.values[i%patchSide+windowSide*(i/patchSide%patchSide+windowSide*(i/patchSide/patchSide)):])
	}
	return w
}

func (w *window) load(scan *device.Image, corner int) {
	for row := range windowSide * windowSide {
		*(*[windowSide]float32)(w.values[row*windowSide:]) = [windowSide]float32(scan.Host()[corner+scan.Index(0, row%windowSide, row/windowSide):])
	}
}

// sumPatches replaces each value by the sum over the patch that starts there.
func sumPatches(values []float32) {
	for _, stride := range []int{windowSide * windowSide, windowSide, 1} {
		rows := [patchSide][]float32{values, values[stride:], values[2*stride:], values[3*stride:]}
		values = values[:len(rows[3])]
		simd.Combine(values, rows[:], []float32{1, 1, 1, 1})
	}
}

func (w *window) match(patch []float32, anyContrast bool) patchMatch {
	simd.Combine(w.products[:], w.underPatch, patch)
	for i, value := range &w.values {
		w.squares[i] = value * value
	}
	sums := &w.values
	sumPatches(sums[:])
	sumPatches(w.squares[:])

	var m patchMatch
	total := float32(1e-30)
	for z := range shiftsASide {
		for y := range shiftsASide {
			for x := range shiftsASide {
				i := x + windowSide*(y+windowSide*z)
				product := w.products[i]
				if product <= 0 && !anyContrast {
					continue
				}
				fit := product * product / (w.squares[i] - sums[i]*sums[i]/patchVoxels + flatVariance)
				if fit > m.best {
					m.best = fit
				}
				if x == patchReach && y == patchReach && z == patchReach {
					m.inPlace = fit
				}
				weight := sharpen(fit)
				total += weight
				m.shift[0] += weight * float32(x-patchReach)
				m.shift[1] += weight * float32(y-patchReach)
				m.shift[2] += weight * float32(z-patchReach)
			}
		}
	}
	for axis := range m.shift {
		m.shift[axis] /= total
	}
	return m
}

// sharpen gives a shift's weight from its squared correlation.
func sharpen(fit float32) float32 {
	if fit < 0.1 { // its power would be a denormal number, which is slow
		return 0
	}
	fit *= fit
	fit *= fit
	fit *= fit
	return fit * fit
}
