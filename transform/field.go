// Package transform holds affines and displacement fields between two images,
// reads and writes them, and resamples images through them.
package transform

import "atlasd/volume"

// Field is a displacement for each voxel of a grid: the point p maps to p + u(p).
type Field struct {
	volume.Grid
	// MM holds the R, A and S components in millimetres, each with x fastest.
	MM [3][]float32
}
