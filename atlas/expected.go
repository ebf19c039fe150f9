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
	values := make([]float32, 0, p.Cells.Len())
	for at := range p.Cells.Places {
		var sum float32
		for _, c := range p.Cells.At(at[0], at[1], at[2]) {
			sum += c.Prior * c.Mean
		}
		values = append(values, sum)
	}
	cellFromVoxel := p.CellGrid().VoxelFromWorld().Mul(grid.WorldFromVoxel)
	// The cells have z fastest and the grid has x fastest, so the axes are taken in turn and reversed.
	outer, inner := cells[0]*cells[1], 1
	for axis := 2; axis >= 0; axis-- {
		values = stretch(values, outer, cells[axis], inner, grid.Size[axis], cellFromVoxel[axis][3], cellFromVoxel[axis][axis])
		outer, inner = outer/cells[max(axis-1, 0)], inner*grid.Size[axis]
	}
	for i, value := range values {
		values[i] = max(value, 0)
	}
	return &volume.Volume{Grid: grid, Data: values}
}

// stretch interpolates values[inner][outer][length] at first + i·step along the
// last axis, with Catmull and Rom's cubic, and returns them as [inner][count][outer].
func stretch(values []float32, outer, length, inner, count int, first, step float64) []float32 {
	stretched := make([]float32, inner*count*outer)
	parallel.For(inner*count, func(_, row int) {
		from, to := values[row/count*outer*length:], stretched[row*outer:][:outer]
		whole, t := math.Modf(max(first+float64(row%count)*step, 0))
		for k, weight := range [4]float64{t * (t*(2-t) - 1), t*t*(3*t-5) + 2, t * (t*(4-3*t) + 1), t * t * (t - 1)} {
			tap := min(max(int(whole)+k-1, 0), length-1)
			for i := 0; i < outer && weight != 0; i++ {
				to[i] += float32(weight/2) * from[i*length+tap]
			}
		}
	})
	return stretched
}
