package decoding

import (
	"errors"
	"fmt"
	"math"

	"atlasd/geom"
	"atlasd/internal/sample"
	"atlasd/network/decode"
	"atlasd/volume"
)

// ReadMask reads the voxels above zero of an image that has the grid's voxels, in any order of its axes.
func ReadMask(path string, grid volume.Grid) (decode.Mask, error) {
	mask := decode.Mask{Grid: grid}
	image, err := volume.Read(path)
	if err != nil {
		return mask, err
	}
	if image.Frames() > 1 {
		return mask, fmt.Errorf("the mask %s has %d frames", path, image.Frames())
	}
	if image, err = reordered(image, grid); err != nil {
		return mask, fmt.Errorf("the mask %s is not on the runs' grid: %w", path, err)
	}
	for place, value := range image.Data {
		if value > 0 {
			mask.Voxels = append(mask.Voxels, int32(place))
		}
	}
	if len(mask.Voxels) == 0 {
		return mask, fmt.Errorf("the mask %s is empty", path)
	}
	return mask, nil
}

// reordered returns an image on a grid that has the same voxels, perhaps with its axes swapped or reversed.
func reordered(v *volume.Volume, grid volume.Grid) (*volume.Volume, error) {
	if v.Matches(grid) {
		return v, nil
	}
	if v.Len() != grid.Len() {
		return nil, fmt.Errorf("it has %v voxels, not %v", v.Size, grid.Size)
	}
	const toleranceVoxels = 0.02
	out := &volume.Volume{Grid: grid, Data: make([]float32, len(v.Data)), FrameSeconds: v.FrameSeconds}
	voxelFromWorld, covers := v.VoxelFromWorld(), sample.Covers(v.Grid)
	for place := range grid.Len() {
		point := grid.WorldAt(place)
		at := voxelFromWorld.Apply(point)
		nearest := geom.Vec{math.Round(at[0]), math.Round(at[1]), math.Round(at[2])}
		if !covers(point) || at.Sub(nearest).Norm() > toleranceVoxels {
			return nil, errors.New("its voxels lie in other places")
		}
		from := v.Index(int(nearest[0]), int(nearest[1]), int(nearest[2]))
		for offset := 0; offset < len(v.Data); offset += v.Len() {
			out.Data[offset+place] = v.Data[offset+from]
		}
	}
	return out, nil
}
