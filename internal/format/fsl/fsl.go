// Package fsl reads and writes FLIRT's matrices. They act on voxel coordinates
// scaled to millimetres, so they mean nothing without both images' grids.
package fsl

import (
	"strconv"
	"strings"

	"atlasd/geom"
	"atlasd/internal/format/matrix"
	"atlasd/internal/format/raster"
)

// Detect reports whether a file starts with a row of four numbers.
func Detect(file []byte) bool {
	lines := matrix.Lines(file, "#")
	if len(lines) == 0 {
		return false
	}
	row := strings.Fields(lines[0])
	_, err := strconv.ParseFloat(row[0], 64)
	return len(row) == 4 && err == nil
}

// Decode returns the affine, in RAS, that a file stands for.
func Decode(file []byte, moving, fixed raster.Grid) (fixedFromMoving geom.Affine, err error) {
	stored, err := matrix.Parse(strings.Join(matrix.Lines(file, "#"), " "), 4)
	return scaledFromWorld(fixed).Inverse().Mul(stored).Mul(scaledFromWorld(moving)), err
}

// Encode undoes [Decode].
func Encode(fixedFromMoving geom.Affine, moving, fixed raster.Grid) []byte {
	stored := scaledFromWorld(fixed).Mul(fixedFromMoving).Mul(scaledFromWorld(moving).Inverse())
	return []byte(matrix.Rows(stored, 4) + "\n")
}

// scaledFromWorld returns the map to FSL's coordinates, which are always left-handed.
func scaledFromWorld(grid raster.Grid) geom.Affine {
	scaledFromVoxel := geom.Scaling(grid.SpacingMM())
	if grid.WorldFromVoxel.Det() > 0 {
		scaledFromVoxel[0][3] = scaledFromVoxel[0][0] * float64(grid.Size[0]-1)
		scaledFromVoxel[0][0] *= -1
	}
	return scaledFromVoxel.Mul(grid.WorldFromVoxel.Inverse())
}
