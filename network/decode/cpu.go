package decode

import (
	"context"

	"atlasd/internal/parallel"
	"atlasd/internal/simd"
)

type cpu struct{}

func (cpu) upload(values []float32, columns int) matrix {
	return matrix{rows: len(values) / columns, columns: columns, host: values}
}

func (cpu) download(m matrix) ([]float32, error) { return m.host, nil }

func (c cpu) means(signals matrix, windows []window) matrix {
	means := c.upload(make([]float32, len(windows)*signals.columns), signals.columns)
	parallel.For(len(windows), func(_, i int) {
		w, mean := windows[i], means.row(i)
		for t := range w.volumes {
			for voxel, value := range signals.row(int(w.first + t)) {
				mean[voxel] += value
			}
		}
		for voxel := range mean {
			mean[voxel] /= float32(w.volumes)
		}
	})
	return means
}

func (c cpu) meshes(signals matrix, windows []window, neighbours []int32, lambda float64) matrix {
	voxels := signals.columns
	weights := c.upload(make([]float32, len(windows)*len(neighbours)), len(neighbours))
	parallel.Ranges(len(windows)*voxels, func(lo, hi int) {
		solver := meshSolver{count: len(neighbours) / voxels, lambda: lambda}
		for i := lo; i < hi; i++ {
			w, voxel, row := windows[i/voxels], i%voxels, weights.row(i/voxels)
			for k, weight := range solver.solve(signals.slice(int(w.first), int(w.first+w.volumes)), voxel, neighbours) {
				row[k*voxels+voxel] = float32(weight)
			}
		}
	})
	return weights
}

// products works on tiles that stay in the cache. Stretches of a row are
// summed in single precision, and the stretches in double.
func (cpu) products(ctx context.Context, a, b matrix) ([]float32, error) {
	const tile, stretch = 32, 1024
	products := make([]float32, a.rows*b.rows)
	symmetric := a.rows == b.rows && &a.host[0] == &b.host[0]
	across := (b.rows + tile - 1) / tile
	parallel.For((a.rows+tile-1)/tile*across, func(_, task int) {
		top, left := task/across*tile, task%across*tile
		if symmetric && left > top || ctx.Err() != nil {
			return
		}
		var sums [tile][tile]float64
		height, width := min(tile, a.rows-top), min(tile, b.rows-left)
		for lo := 0; lo < a.columns; lo += stretch {
			hi := min(lo+stretch, a.columns)
			for i := range height {
				for j := range width {
					sums[i][j] += float64(simd.Dot(a.row(top + i)[lo:hi], b.row(left + j)[lo:hi]))
				}
			}
		}
		for i := range height {
			for j := range width {
				products[(top+i)*b.rows+left+j] = float32(sums[i][j])
				if symmetric {
					products[(left+j)*b.rows+top+i] = float32(sums[i][j])
				}
			}
		}
	})
	return products, ctx.Err()
}
