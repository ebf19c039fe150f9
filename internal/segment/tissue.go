package segment

import (
	"errors"
	"math"
	"slices"

	"atlasd/atlas"
	"atlasd/geom"
	"atlasd/internal/parallel"
	"atlasd/internal/sample"
	"atlasd/internal/simd"
	"atlasd/volume"
)

// The classes of tissue.
const (
	grey = iota
	white
	csf
	classes
)

// ErrNoBrain says that the scan has next to no signal where the atlas has its brain.
var ErrNoBrain = errors.New("the scan has too little signal within the brain")

// Tissue models one scan's brain as three classes, each of one brightness
// under a smooth bias, with the atlas's tissue maps as their priors.
type Tissue struct {
	atlas          *atlas.Atlas
	voxelFromAtlas geom.Affine
	bias           bias
	// For each class: its mean, 1/(2·variance) and 1/deviation, without the bias.
	mean, steepness, height [classes]float32
	darkest, brightest      float32
}

// FitTissue fits the model to a lattice of points in the brain. It assumes
// nothing about the scan's contrast. scanPoint must be safe for concurrent use.
func FitTissue(a *atlas.Atlas, scan *volume.Volume, scanPoint func(atlasPoint geom.Vec) geom.Vec) (*Tissue, error) {
	if a.Grey == nil || a.White == nil {
		return nil, errors.New("the atlas has no tissue maps")
	}
	observations := observeBrain(a, scan, scanPoint)
	if len(observations) < leastObservations {
		return nil, ErrNoBrain
	}
	t := &Tissue{atlas: a, voxelFromAtlas: a.Grid().VoxelFromWorld(), bias: newBias(a.Grid().Size, meanIntensity(observations))}
	priors := make([][classes]float32, len(observations))
	for i, o := range observations {
		voxel := a.Grid().Index(int(o.at[0]), int(o.at[1]), int(o.at[2]))
		priors[i] = tissuePriors(a.Grey.Data[voxel], a.White.Data[voxel])
	}
	const rounds = 8
	fitter := newBiasFitter(&t.bias, observations)
	for round := range rounds {
		t.estimate(observations, priors, fitter, round == 0)
		if round < rounds-2 {
			fitter.fit(&t.bias)
		}
	}
	return t, nil
}

const leastObservations = 200

func meanIntensity(observations []observation) float32 {
	var m moments
	for _, o := range observations {
		m.add(1, o.intensity)
	}
	return float32(m.mean())
}

// observeBrain reads the scan at about 15,000 voxels of a human atlas. It leaves
// out those without signal, which have been masked or were not scanned.
func observeBrain(a *atlas.Atlas, scan *volume.Volume, scanPoint func(geom.Vec) geom.Vec) []observation {
	const latticePoints = 70_000
	grid, read := a.Grid(), sample.Nearest(scan)
	step := max(1, int(math.Round(math.Cbrt(float64(grid.Len())/latticePoints))))
	planes := make([][]observation, (grid.Size[2]+step-1)/step)
	parallel.For(len(planes), func(_, plane int) {
		for y, z := 0, plane*step; y < grid.Size[1]; y += step {
			for x := 0; x < grid.Size[0]; x += step {
				if a.Mask.Data[grid.Index(x, y, z)] == 0 {
					continue
				}
				if intensity := read(scanPoint(grid.World(x, y, z))); intensity > 0 {
					planes[plane] = append(planes[plane], observation{[3]float32{float32(x), float32(y), float32(z)}, intensity})
				}
			}
		}
	})
	return slices.Concat(planes...)
}

// tissuePriors leaves every class a chance, since no alignment is perfect.
func tissuePriors(greyMap, whiteMap float32) [classes]float32 {
	const doubt = 0.03
	return [classes]float32{grey: greyMap + doubt, white: whiteMap + doubt, csf: max(1-greyMap-whiteMap, 0) + doubt}
}

// estimate is one round of expectation and maximisation for the classes. It
// leaves in the fitter what the bias should explain. The first round has only the priors to go by.
func (t *Tissue) estimate(observations []observation, priors [][classes]float32, fitter *biasFitter, first bool) {
	var parts [chunks][classes]moments
	shares := make([][classes]float32, len(observations))
	eachChunk(len(observations), func(chunk, lo, hi int) {
		var part [classes]moments
		for i := lo; i < hi; i++ {
			o := observations[i]
			value := o.intensity / t.bias.at(o.at[0], o.at[1], o.at[2])
			if first {
				for class, prior := range priors[i] {
					shares[i][class] = prior * prior * prior
				}
			} else {
				shares[i] = t.posterior(priors[i], value)
			}
			for class, share := range shares[i] {
				part[class].add(share, value)
			}
		}
		parts[chunk] = part
	})
	t.setClasses(&parts)
	for i, share := range shares {
		// Fluid is too dark or too varied to show the bias.
		g, w := share[grey]*t.steepness[grey], share[white]*t.steepness[white]
		fitter.weight[i], fitter.expected[i] = g+w, (g*t.mean[grey]+w*t.mean[white])/(g+w+1e-20)
	}
}

func (t *Tissue) setClasses(parts *[chunks][classes]moments) {
	const leastVariance = 1e-4 // of values near 1
	for class := range classes {
		var m moments
		for _, part := range parts {
			m.merge(part[class])
		}
		variance := max(m.variance(), leastVariance)
		t.mean[class], t.steepness[class], t.height[class] = float32(m.mean()), float32(0.5/variance), float32(1/math.Sqrt(variance))
	}
	t.darkest, t.brightest = slices.Min(t.mean[:]), slices.Max(t.mean[:])
}

func (t *Tissue) posterior(p [classes]float32, value float32) [classes]float32 {
	// Beyond the outer means, the widest class would win however far off it is.
	if value < t.darkest {
		value = t.darkest
	} else if value > t.brightest {
		value = t.brightest
	}
	var total float32
	for class := range p {
		off := value - t.mean[class]
		p[class] *= t.height[class] * decay(off*off*t.steepness[class])
		total += p[class]
	}
	scale := 1 / total
	return [classes]float32{p[0] * scale, p[1] * scale, p[2] * scale}
}

// At returns the probabilities of the classes at a point of the atlas where the
// scan has the given intensity. Outside the brain all are 0.
func (t *Tissue) At(atlasPoint geom.Vec, intensity float32) (greyShare, whiteShare, csfShare float32) {
	voxel := t.voxelFromAtlas.Apply(atlasPoint)
	at := [3]float32{float32(voxel[0]), float32(voxel[1]), float32(voxel[2])}
	var maps [3]float32
	for i, v := range [...]*volume.Volume{t.atlas.Mask, t.atlas.Grey, t.atlas.White} {
		simd.Voxels{Data: v.Data, Size: v.Size}.Sample(maps[i:i+1], at[0:1], at[1:2], at[2:3])
	}
	if maps[0] < 0.5 {
		return 0, 0, 0
	}
	p := t.posterior(tissuePriors(maps[1], maps[2]), intensity/t.bias.at(at[0], at[1], at[2]))
	return p[grey], p[white], p[csf]
}

// Maps holds the probabilities of the classes on a scan's grid, in steps of
// 1/256. They sum to 1 in the brain, and are 0 outside it.
type Maps struct{ Grey, White, CSF *volume.Volume }

// Maps classifies every voxel of the scan that the model was fitted to.
func (t *Tissue) Maps(scan *volume.Volume, al Alignment) *Maps {
	maps, grid := &Maps{volume.New(scan.Grid), volume.New(scan.Grid), volume.New(scan.Grid)}, t.atlas.Grid()
	al.eachSpan(scan.Grid, grid, grid, 1, func(int) func(span) {
		rows := newRows(scan.Size[0])
		return func(s span) {
			mask := s.sample(rows[0], t.atlas.Mask.Data, grid.Size)
			from, to := 0, len(mask)
			for from < to && mask[from] < 0.5 {
				from++
			}
			for from < to && mask[to-1] < 0.5 {
				to--
			}
			s, mask = s.cut(from, to), mask[from:to]
			greyMap, whiteMap := s.sample(rows[1], t.atlas.Grey.Data, grid.Size), s.sample(rows[2], t.atlas.White.Data, grid.Size)
			for i, brain := range mask {
				if brain >= 0.5 {
					value := scan.Data[s.first+i] / t.bias.at(s.at[0][i], s.at[1][i], s.at[2][i])
					maps.set(s.first+i, t.posterior(tissuePriors(greyMap[i], whiteMap[i]), value))
				}
			}
		}
	})
	return maps
}

func (m *Maps) set(voxel int, p [classes]float32) {
	const steps = 256
	g, both := int(p[grey]*steps+0.5), int((p[grey]+p[white])*steps+0.5)
	m.Grey.Data[voxel], m.White.Data[voxel], m.CSF.Data[voxel] = float32(g)/steps, float32(both-g)/steps, float32(steps-both)/steps
}
