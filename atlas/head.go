package atlas

import (
	"math"

	"atlasd/geom"
	"atlasd/volume"
)

// borrowHead fits the embedded head around an atlas that has the size of a
// human brain, since a brain alone cannot be found reliably in a whole head.
func (a *Atlas) borrowHead() error {
	const smallestML, largestML = 800, 2400
	if size := millilitres(a.Mask); size < smallestML || size > largestML {
		return nil
	}
	head, err := volume.Decode(embeddedFile("head.nii.gz"))
	if err != nil {
		return err
	}
	// This is the ellipsoid of the embedded mask, which would take long to decode.
	embedded := ellipsoid(geom.Vec{0.0, -22.1, 9.5}, 0.181, geom.Vec{33.5, 41.0, 31.2})
	head.WorldFromVoxel = ellipsoidOf(a.Mask).Mul(embedded.Inverse()).Mul(head.WorldFromVoxel)
	a.Head = head
	return nil
}

// ellipsoidOf returns the map from the unit ball to an ellipsoid with the
// centre, extents and pitch of a mask. An atlas is taken to have no roll or yaw.
func ellipsoidOf(mask *volume.Volume) geom.Affine {
	const step = 3
	var (
		count, sumYZ float64
		sum, squares geom.Vec
	)
	for z := 0; z < mask.Size[2]; z += step {
		for y := 0; y < mask.Size[1]; y += step {
			for x := 0; x < mask.Size[0]; x += step {
				if mask.Data[mask.Index(x, y, z)] > 0 {
					p := mask.World(x, y, z)
					count, sumYZ = count+1, sumYZ+p[1]*p[2]
					sum, squares = sum.Add(p), squares.Add(geom.Vec{p[0] * p[0], p[1] * p[1], p[2] * p[2]})
				}
			}
		}
	}
	centre := sum.Scale(1 / count)
	variance := func(axis int) float64 { return squares[axis]/count - centre[axis]*centre[axis] }
	yz, halfGap, middle := sumYZ/count-centre[1]*centre[2], (variance(1)-variance(2))/2, (variance(1)+variance(2))/2
	pitch, reach := math.Atan2(yz, halfGap)/2, math.Hypot(yz, halfGap)
	extents := geom.Vec{math.Sqrt(variance(0)), math.Sqrt(middle + reach), math.Sqrt(middle - reach)}
	return ellipsoid(centre, pitch, extents)
}

func ellipsoid(centre geom.Vec, pitch float64, extents geom.Vec) geom.Affine {
	return geom.Translation(centre).Mul(geom.Rotation(geom.Vec{0: pitch})).Mul(geom.Scaling(extents))
}
