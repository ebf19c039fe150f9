package atlas

import (
	"math"

	"atlasd/internal/parallel"
	"atlasd/volume"
)

// expected returns the intensity that the priors expect, on a grid with the
// cells' axes. Cubic interpolation keeps edges sharp, which a morph repays.
func (p *Priors) expected(grid volume.Grid) *volume.Volume {
	cells := p.Cells.Size
	values := make([]float32, p.Cells.Len())
	parallel.For(cells[0]*cells[1], func(_, row int) {
		for z := range cells[2] {
			for _, c := range p.Cells.At(row/cells[1], row%cells[1], z) {
				values[row*cells[2]+z] += c.Prior * c.Mean
			}
		}
	})
	cellFromVoxel := p.CellGrid().VoxelFromWorld().Mul(grid.WorldFromVoxel)
	// The cells have z fastest and the grid has x fastest, so the axes are taken in turn and reversed.
	outer, inner := cells[0]*cells[1], 1
	for axis := 2; axis >= 0; axis-- {
		values = stretch(values, outer, cells[axis], inner, grid.Size[axis], cellFromVoxel[axis][3], cellFromVoxel[axis][axis])
		outer, inner = outer/cells[max(axis-1, 0)], inner*grid.Size[axis]
	}
	return &volume.Volume{Grid: grid, Data: values}
}

// stretch interpolates values[inner][outer][length] at first + i·step along the
// last axis, with Catmull and Rom's cubic but never below 0, and returns them as [inner][count][outer].
func stretch(values []float32, outer, length, inner, count int, first, step float64) []float32 {
	stretched := make([]float32, inner*count*outer)
	parallel.For(inner*count, func(_, row int) {
		from, to := values[row/count*outer*length:], stretched[row*outer:][:outer]
		whole, t := math.Modf(max(first+float64(row%count)*step, 0))
		tap := func(k int) int { return min(max(int(whole)+k, 0), length-1) }
		k0, k1, k2, k3 := tap(-1), tap(0), tap(1), tap(2)
		w0, w1, w2, w3 := float32(t*(t*(2-t)-1)/2), float32(t*t*(3*t-5)/2+1), float32(t*(t*(4-3*t)+1)/2), float32(t*t*(t-1)/2)
		for i := range to {
			line := from[i*length:][:length]
			to[i] = max(w0*line[k0]+w1*line[k1]+w2*line[k2]+w3*line[k3], 0)
		}
	})
	return stretched
}
