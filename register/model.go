package register

import (
	"errors"
	"math/rand/v2"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/parallel"
	"atlasd/transform"
	"atlasd/transform/filter"
	"atlasd/transform/sample"
	"atlasd/volume"
)

// model is an atlas as the search sees it. Model coordinates are the atlas's, from the
// centre of its mask: about that point, turning and scaling hardly stand in for shifting.
type model struct {
	centre geom.Vec
	// outlines are the shapes that a scan may show from afar: the template's, and the whole head's.
	outlines []*outline
	brain    *outline
	stable   *stablePoints // nil unless the atlas is probabilistic
	depths   depthMap
	patches  *patches
}

// outline is a set of points with an image's flattened values at each level.
type outline struct {
	points   []geom.Vec // in random order, so that any first part is a fair sample
	values   [len(resolutions)][]float64
	centroid geom.Vec // of the image's foreground
	clouds   map[cloudKey]*cloud
	lasting  bool // see [cloud]
}

type cloudKey struct {
	level       level
	count       int
	anyContrast bool
}

// A point lies within about that distance of the mask if the mask, blurred by sigma, exceeds the level there.
type reach struct {
	sigmaMM float64
	level   float32
}

var (
	narrowRim = reach{2, 0.16}  // 2 mm
	wideRim   = reach{4, 0.06}  // 6 mm
	scalp     = reach{12, 0.02} // 25 mm: some air, but no face or neck
)

const (
	outlinePoints = 4096
	brainPoints   = 16384
)

func (s *Search) newModel(a *atlas.Atlas) (*model, error) {
	full := s.dev.Upload(a.Mask)
	mask := fine.shrink(full)
	full.Free()
	defer mask.Free()
	template, err := s.flattenToHost(a.Template)
	if err != nil {
		return nil, err
	}
	weights, err := mask.Download()
	if err != nil {
		return nil, err
	}
	m := &model{centre: centroidOf(weights)}
	if !(m.centre.Norm() >= 0) {
		return nil, errors.New("its mask is empty")
	}

	near := func(r reach, image flatImage, count int) *outline {
		var region *volume.Volume
		if err == nil {
			region, err = fetch(filter.Shrink(mask, r.sigmaMM, r.sigmaMM))
		}
		if err != nil {
			return nil
		}
		within := sample.Linear(region)
		return newOutline(image, m.centre, count, func(p geom.Vec) bool { return within(p) > r.level })
	}
	m.brain = near(narrowRim, template, brainPoints)
	m.outlines = []*outline{near(wideRim, template, outlinePoints)}
	if a.Head != nil && err == nil {
		var head flatImage
		head, err = s.flattenToHost(a.Head)
		m.outlines = append(m.outlines, near(scalp, head, outlinePoints))
	}
	if err != nil {
		return nil, err
	}
	if len(m.brain.points) < outlinePoints {
		return nil, errors.New("its mask is too small")
	}
	const marginMM = 12
	around := transform.Resample(device.Host().Upload(weights), filter.Coarser(weights.Grown(marginMM), depthSpacingMM), transform.AffineMap(geom.Identity()), transform.Linear)
	m.depths = newDepthMap(&volume.Volume{Grid: around.Grid, Data: around.Host()})
	if a.Likeliest != nil {
		m.stable = newStablePoints(a, m)
	}
	m.patches, err = s.newPatches(template.levels[fine], weights, m.centre)
	return m, err
}

// flatImage is a [pyramid] in the host's memory.
type flatImage struct {
	levels   [len(resolutions)]*volume.Volume
	centroid geom.Vec
}

func (s *Search) flattenToHost(v *volume.Volume) (flatImage, error) {
	image := s.dev.Upload(v)
	defer image.Free()
	levels, err := s.flatten(image)
	if err != nil {
		return flatImage{}, err
	}
	defer levels.free()
	flat := flatImage{centroid: levels.centroid}
	for l, image := range levels.images {
		if flat.levels[l], err = image.Download(); err != nil {
			break
		}
	}
	return flat, err
}

// newOutline draws up to count points of the image at random from a region.
func newOutline(image flatImage, centre geom.Vec, count int, inRegion func(geom.Vec) bool) *outline {
	const triesPerPoint = 400
	o := &outline{centroid: image.centroid.Sub(centre), clouds: map[cloudKey]*cloud{}, lasting: true}
	grid, random := image.levels[fine].Grid, rand.New(rand.NewPCG(1, 2))
	var inWorld []geom.Vec
	for try := 0; len(o.points) < count && try < triesPerPoint*count; try++ {
		var voxel geom.Vec
		for axis, n := range grid.Size {
			voxel[axis] = random.Float64() * float64(n-1)
		}
		if p := grid.WorldFromVoxel.Apply(voxel); inRegion(p) {
			inWorld, o.points = append(inWorld, p), append(o.points, p.Sub(centre))
		}
	}
	parallel.For(len(o.values), func(_, l int) {
		read := sample.Linear(image.levels[l])
		o.values[l] = make([]float64, len(inWorld))
		for i, p := range inWorld {
			o.values[l][i] = float64(read(p))
		}
	})
	return o
}

// cloud returns the first points, made ready for an energy.
func (o *outline) cloud(l level, count int, energy Energy) *cloud {
	key := cloudKey{l, min(count, len(o.points)), energy == MutualInformation}
	if o.clouds[key] == nil {
		build := correlationCloud
		if key.anyContrast {
			build = informationCloud
		}
		o.clouds[key] = build(o.points[:key.count], o.values[l][:key.count])
		o.clouds[key].lasting = o.lasting
	}
	return o.clouds[key]
}

// stablePoints are those at which a probabilistic atlas is fairly sure of the label.
type stablePoints struct {
	points            []geom.Vec
	means, precisions []float64
}

func newStablePoints(a *atlas.Atlas, m *model) *stablePoints {
	const leastPrior = 0.5
	prior, mean, variance := sample.Nearest(a.Likeliest.Prior), sample.Linear(a.Likeliest.Mean), sample.Linear(a.Likeliest.Variance)
	s := new(stablePoints)
	for _, p := range m.brain.points {
		if at := p.Add(m.centre); prior(at) >= leastPrior && variance(at) > 0 {
			s.add(p, float64(mean(at)), float64(prior(at)/variance(at)))
		}
	}
	if len(s.points) == 0 {
		return nil
	}
	return s
}

func (s *stablePoints) add(p geom.Vec, mean, precision float64) {
	s.points, s.means, s.precisions = append(s.points, p), append(s.means, mean), append(s.precisions, precision)
}

// cloud returns the points that pass a test, or nil if there are none.
func (s *stablePoints) cloud(keep func(geom.Vec) bool) *cloud {
	var kept stablePoints
	for i, p := range s.points {
		if keep(p) {
			kept.add(p, s.means[i], s.precisions[i])
		}
	}
	if len(kept.points) == 0 {
		return nil
	}
	return likelihoodCloud(kept.points, kept.means, kept.precisions)
}
