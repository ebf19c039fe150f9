package register

import (
	"math"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/parallel"
	"atlasd/internal/simd"
)

type cpuSearch struct{}

func (cpuSearch) close() {}

func (cpuSearch) scale(image, gain *device.Image, offset float32) {
	values, gains := image.Host(), gain.Host()
	parallel.Ranges(len(values), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			value := (values[i] - offset) * gains[i]
			if !(value > flatFloor) {
				value = flatFloor
			}
			values[i] = min(value, flatCeiling)
		}
	})
}

func (cpuSearch) best(points *cloud, scan *device.Image, voxelFromModel []geom.Affine, c cube) ([]winner, error) {
	candidates := make([]geom.Affine, c.len())
	for j := range candidates {
		candidates[j] = c.candidate(j)
	}
	energies := make([]float32, len(voxelFromModel)*len(candidates))
	parallel.Ranges(len(energies), func(lo, hi int) {
		s := newScorer(points, scan)
		for i := lo; i < hi; i++ {
			energies[i] = s.energy(voxelFromModel[i/len(candidates)].Mul(candidates[i%len(candidates)]))
		}
	})

	winners := make([]winner, len(voxelFromModel))
	for i, energy := range energies {
		if w, j := &winners[i/len(candidates)], i%len(candidates); j == 0 || energy < w.energy {
			*w = winner{j, energy}
		}
	}
	return winners, nil
}

// scorer works out energies on one goroutine.
type scorer struct {
	*cloud
	scan             simd.Voxels
	homogeneous      [][]float32 // x, y, z and ones
	at               [3][]float32
	values, products []float32
}

func newScorer(points *cloud, scan *device.Image) *scorer {
	row := func() []float32 { return make([]float32, points.count) }
	ones := row()
	for i := range ones {
		ones[i] = 1
	}
	return &scorer{
		cloud: points, scan: simd.Voxels{Data: scan.Host(), Size: scan.Size},
		homogeneous: [][]float32{points.row(rowX), points.row(rowY), points.row(rowZ), ones},
		at:          [3][]float32{row(), row(), row()}, values: row(), products: row(),
	}
}

func (s *scorer) energy(m geom.Affine) float32 {
	for axis, at := range s.at {
		simd.Combine(at, s.homogeneous, []float32{float32(m[axis][0]), float32(m[axis][1]), float32(m[axis][2]), float32(m[axis][3])})
	}
	s.scan.Sample(s.values, s.at[0], s.at[1], s.at[2])
	if s.anyContrast {
		return -s.information()
	}

	weighted := s.values
	if s.weighted {
		weighted = s.products
		for i, weight := range s.row(rowWeight) {
			weighted[i] = weight * s.values[i]
		}
	}
	squares := simd.Dot(weighted, s.values)
	spread := squares
	for k := range trends {
		trend := simd.Dot(s.row(rowTrend+k), s.values)
		spread -= trend * trend
	}
	if !(spread > leastSpread*squares) {
		return 0
	}
	return -simd.Dot(s.row(rowTarget), s.values) / float32(math.Sqrt(float64(spread)))
}

// leastSpread is the share of a sum of squares below which a variance is only rounding.
const leastSpread = 1e-4

func (s *scorer) information() float32 {
	var joint [bins][bins]int32
	for i, bin := range s.row(rowTarget) {
		if s.values[i] > 0 {
			joint[int(bin)][binOf(s.values[i])]++
		}
	}
	var (
		ofAtlas, ofScan [bins]int32
		total           int32
		sum             float64
	)
	for a := range joint {
		for b, n := range joint[a] {
			ofAtlas[a], ofScan[b], total = ofAtlas[a]+n, ofScan[b]+n, total+n
			sum += nLogN(n)
		}
	}
	for bin := range bins {
		sum -= nLogN(ofAtlas[bin]) + nLogN(ofScan[bin])
	}
	return float32((sum + nLogN(total)) / float64(s.count))
}

func nLogN(n int32) float64 {
	if n < 2 {
		return 0
	}
	return float64(n) * math.Log(float64(n))
}
