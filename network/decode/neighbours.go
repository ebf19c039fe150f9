package decode

import (
	"context"
	"math"
	"slices"

	"atlasd/geom"
	"atlasd/internal/parallel"
)

// nearest keeps the closest of the voxels offered. Among equals the earlier offer wins.
type nearest struct {
	voxels    []int32
	distances []float64
	tie       float64 // distances that differ by no more are equal
}

func newNearest(count int, tie float64) *nearest {
	n := &nearest{make([]int32, count), make([]float64, count), tie}
	for i := range n.distances {
		n.distances[i] = math.Inf(1)
	}
	return n
}

func (n *nearest) farthest() float64 { return n.distances[len(n.distances)-1] }

func (n *nearest) offer(voxel int32, distance float64) {
	if distance+n.tie >= n.farthest() {
		return
	}
	i := len(n.voxels) - 1
	for ; i > 0 && distance+n.tie < n.distances[i-1]; i-- {
		n.voxels[i], n.distances[i] = n.voxels[i-1], n.distances[i-1]
	}
	n.voxels[i], n.distances[i] = voxel, distance
}

// store fills one voxel's entries in a table of all voxels' nearest neighbours, then their second nearest, and so on.
func (n *nearest) store(neighbours []int32, voxel int) {
	voxels := len(neighbours) / len(n.voxels)
	for k, neighbour := range n.voxels {
		neighbours[k*voxels+voxel] = neighbour
	}
}

// spatialNeighbours returns the table of each voxel's count nearest others in
// the mask, which must have more than count voxels.
func spatialNeighbours(mask Mask, count int) []int32 {
	numbers := slices.Repeat([]int32{-1}, mask.Len())
	for number, place := range mask.Voxels {
		numbers[place] = int32(number)
	}
	spacing := mask.SpacingMM()
	neighbours := make([]int32, count*len(mask.Voxels))
	parallel.For(len(mask.Voxels), func(_, voxel int) {
		for radiusMM := 2 * slices.Min(spacing[:]); ; radiusMM *= 2 {
			if found := searchAround(mask, numbers, voxel, count, radiusMM); found.farthest() < radiusMM*radiusMM {
				found.store(neighbours, voxel)
				return
			}
		}
	})
	return neighbours
}

// searchAround tries the box that holds a ball around a voxel. Its distances are squared.
func searchAround(mask Mask, numbers []int32, voxel, count int, radiusMM float64) *nearest {
	const headerRounding = 1e-5 // must not break ties
	place := int(mask.Voxels[voxel])
	centre := [3]int{place % mask.Size[0], place / mask.Size[0] % mask.Size[1], place / mask.Size[0] / mask.Size[1]}
	var lo, hi [3]int
	voxelFromWorld := mask.VoxelFromWorld()
	for axis, row := range voxelFromWorld[:3] {
		reach := int(radiusMM * geom.Vec{row[0], row[1], row[2]}.Norm())
		lo[axis], hi[axis] = max(centre[axis]-reach, 0), min(centre[axis]+reach, mask.Size[axis]-1)
	}
	found, origin := newNearest(count, headerRounding*radiusMM*radiusMM), mask.World(centre[0], centre[1], centre[2])
	for z := lo[2]; z <= hi[2]; z++ {
		for y := lo[1]; y <= hi[1]; y++ {
			for x := lo[0]; x <= hi[0]; x++ {
				if other := numbers[mask.Index(x, y, z)]; other >= 0 && int(other) != voxel {
					offset := mask.World(x, y, z).Sub(origin)
					found.offer(other, offset.Dot(offset))
				}
			}
		}
	}
	return found
}

// functionalNeighbours is [spatialNeighbours] by correlation, for cleaned volumes.
func functionalNeighbours(ctx context.Context, b backend, volumes [][]float32, count int) ([]int32, error) {
	const slabProducts = 1 << 24
	voxels := len(volumes[0])
	byVoxel := make([]float32, voxels*len(volumes))
	parallel.Ranges(voxels, func(lo, hi int) {
		for t, values := range volumes {
			for voxel := lo; voxel < hi; voxel++ {
				byVoxel[voxel*len(volumes)+t] = values[voxel]
			}
		}
	})
	series := b.upload(byVoxel, len(volumes))
	defer series.free()

	neighbours := make([]int32, count*voxels)
	slab := max(slabProducts/voxels, 1)
	for first := 0; first < voxels; first += slab {
		// Cleaned series all have one length, so their products rank as their correlations do.
		products, err := b.products(ctx, series.slice(first, min(first+slab, voxels)), series)
		if err != nil {
			return nil, err
		}
		parallel.For(len(products)/voxels, func(_, i int) {
			found := newNearest(count, 0)
			for other, product := range products[i*voxels:][:voxels] {
				if other != first+i {
					found.offer(int32(other), -float64(product))
				}
			}
			found.store(neighbours, first+i)
		})
	}
	return neighbours, nil
}
