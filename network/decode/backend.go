package decode

import (
	"context"

	"atlasd/device"
	"atlasd/internal/cuda"
)

// backend is the steps whose work grows with the number of voxels.
// signals has a row for each volume and a column for each voxel.
type backend interface {
	upload(values []float32, columns int) matrix
	download(m matrix) ([]float32, error)
	// means returns a row for each window: the mean of its volumes.
	means(signals matrix, windows []window) matrix
	// meshes returns a row for each window, in the order of the table of neighbours:
	// (RᵀR + λI)⁻¹Rᵀr for each voxel, where r holds its values and R its neighbours'.
	meshes(signals matrix, windows []window, neighbours []int32, lambda float64) matrix
	// products returns abᵀ.
	products(ctx context.Context, a, b matrix) ([]float32, error)
}

func newBackend(dev *device.Device) backend {
	if stream := dev.Stream(); stream != nil {
		return gpu{stream}
	}
	return cpu{}
}

// matrix holds one row after another, on the host or on a GPU.
type matrix struct {
	rows, columns int
	host          []float32
	buffer        cuda.Buffer[float32]
	arena         *cuda.Arena
}

func (m matrix) row(i int) []float32 { return m.host[i*m.columns:][:m.columns] }

// slice returns some rows, in the same memory.
func (m matrix) slice(lo, hi int) matrix {
	if m.rows = hi - lo; m.arena == nil {
		m.host = m.host[lo*m.columns : hi*m.columns]
	} else {
		m.buffer = m.buffer.Slice(lo*m.columns, hi*m.columns)
	}
	return m
}

func (m matrix) free() {
	if m.arena != nil {
		m.arena.Free()
	}
}

// features returns a row for each window. Raw features take no neighbours.
func (m Method) features(b backend, signals matrix, windows []window, neighbours []int32) matrix {
	if m.Features == Mesh {
		return b.meshes(signals, windows, neighbours, m.Lambda)
	}
	return b.means(signals, windows)
}
