package morph

import (
	"math"
	"slices"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/filter"
	"atlasd/internal/parallel"
	"atlasd/transform"
	"atlasd/volume"
)

// scene is the atlas at one spacing, within the region.
type scene struct {
	volume.Grid
	template *device.Image
	// gain brings the template's mean within the mask to [meanLevel].
	gain float32
	// weightedGain does so for its mean under weight, which is how a scan is measured.
	weightedGain float32
	// weight says how much each voxel counts. mean and variance are those of the template, times gain, in its window.
	weight, mean, variance *device.Image
	// The likeliest label's prior, mean and variance; nil unless the atlas is probabilistic.
	labelPrior, labelMean, labelVariance *device.Image
}

func (s *scene) free() {
	for _, image := range []*device.Image{s.template, s.weight, s.mean, s.variance, s.labelPrior, s.labelMean, s.labelVariance} {
		image.Free()
	}
}

// blurPerSpacing is the width of the Gaussian under which an image is brought to a level.
const blurPerSpacing = 0.4

// meanLevel is the mean intensity of the brain for which the constants of the descent hold.
const meanLevel = 0.75

// prepare makes the scenes that the levels still lack.
func (m *Morpher) prepare(levels []Level) {
	cropped := map[*volume.Volume]*device.Image{}
	defer func() {
		for _, image := range cropped {
			image.Free()
		}
	}()
	for _, level := range levels {
		if m.scenes[level.SpacingMM] != nil {
			continue
		}
		grid := filter.Coarser(m.region, level.SpacingMM)
		m.scenes[level.SpacingMM] = m.newScene(grid, func(v *volume.Volume) *device.Image {
			if grid.Size == m.region.Size {
				return m.crop(v)
			}
			if cropped[v] == nil {
				cropped[v] = m.crop(v)
			}
			return filter.Shrink(cropped[v], level.SpacingMM, level.SpacingMM*blurPerSpacing)
		})
	}
}

func (m *Morpher) crop(v *volume.Volume) *device.Image {
	whole := m.dev.Upload(v)
	defer whole.Free()
	return transform.Resample(whole, m.region, transform.AffineMap(geom.Identity()), transform.Linear)
}

// newScene takes the images that place brings to the grid.
func (m *Morpher) newScene(grid volume.Grid, place func(*volume.Volume) *device.Image) *scene {
	s := &scene{Grid: grid, template: place(m.atlas.Template), weight: m.dev.NewImage(grid), mean: m.dev.NewImage(grid), variance: m.dev.NewImage(grid)}
	if likeliest := m.atlas.Likeliest; likeliest != nil {
		s.labelPrior, s.labelMean, s.labelVariance = place(likeliest.Prior), place(likeliest.Mean), place(likeliest.Variance)
	}
	mask := place(m.atlas.Mask)
	defer mask.Free()
	// A failure here is the device's, and shows again in the first descent.
	inMask, _ := m.steps.tally(s.template, mask)
	s.gain = inMask.gain()
	m.steps.describe(s, mask, leastInMask(grid))
	weighted, _ := m.steps.tally(s.template, s.weight)
	s.weightedGain = weighted.gain()
	return s
}

// leastInMask keeps wide windows away from the brain's edge: they reach the scalp,
// and the dark rim of a template without a skull would be drawn to the air beyond it.
func leastInMask(grid volume.Grid) float32 {
	if voxelMM(grid) > 1.5 {
		return 0.6
	}
	return 0.3
}

// voxelMM returns the side of a cube with the volume of a voxel.
func voxelMM(grid volume.Grid) float64 { return math.Cbrt(grid.VoxelMM3()) }

// finestMM returns the shortest side of a voxel.
func finestMM(grid volume.Grid) float64 {
	spacings := grid.SpacingMM()
	return slices.Min(spacings[:])
}

// regionAround returns the box of the mask's grid that holds the mask and a margin.
func regionAround(mask *volume.Volume) (volume.Grid, bool) {
	const marginMM = 6
	type box struct{ lo, hi [3]int }
	empty := box{lo: mask.Size}
	boxes := slices.Repeat([]box{empty}, mask.Size[2]) // one for each plane
	parallel.For(mask.Size[2], func(_, z int) {
		b := empty
		for y := range mask.Size[1] {
			row := mask.Data[mask.Index(0, y, z):][:mask.Size[0]]
			first, end := slices.IndexFunc(row, func(value float32) bool { return value > 0 }), len(row)
			if first < 0 {
				continue
			}
			for !(row[end-1] > 0) {
				end--
			}
			b = box{[3]int{min(b.lo[0], first), min(b.lo[1], y), z}, [3]int{max(b.hi[0], end), y + 1, z + 1}}
		}
		boxes[z] = b
	})

	var region volume.Grid
	var origin geom.Vec
	for axis, spacing := range mask.SpacingMM() {
		lo, hi := mask.Size[axis], 0
		for _, b := range boxes {
			lo, hi = min(lo, b.lo[axis]), max(hi, b.hi[axis])
		}
		if lo >= hi {
			return region, false
		}
		margin := int(math.Ceil(marginMM / spacing))
		lo, hi = max(lo-margin, 0), min(hi+margin, mask.Size[axis])
		origin[axis], region.Size[axis] = float64(lo), hi-lo
	}
	region.WorldFromVoxel = mask.WorldFromVoxel.Mul(geom.Translation(origin))
	return region, true
}
