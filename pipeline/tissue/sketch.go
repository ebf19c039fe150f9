package tissue

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/parallel"
	"atlasd/internal/radix"
	"atlasd/internal/simd"
	"atlasd/transform/filter"
	"atlasd/volume"
)

// outline holds images of a level that need no classes.
type outline[T any] struct {
	// sure is 1 where the scan is not blank and the priors are sure of tissue. The brain
	// stem is left out, since many scans fade there.
	sure T
	// intensity is the scan, and white the share of white matter that the priors expect, each times sure.
	intensity, white T
	// room is the prior of all that a lesion may fill: the inside of the skull but for the ventricles.
	room T
}

func (o *outline[T]) all() [4]*T { return [...]*T{&o.sure, &o.intensity, &o.white, &o.room} }

// sureTissue is the least prior of tissue at which a voxel is sure.
const sureTissue = 0.79

// sketch is a first look at a scan, smoothed and on the host. It explains the brightness of
// tissue by its share of white matter and by a bias that is too stiff to absorb a lesion.
type sketch struct {
	volume.Grid
	outline[[]float32]
	// weights are those of the [sketch.terms] in the logarithm of the brightness.
	weights [sketchTerms]float64
	// deviation is about how far that is from what they predict.
	deviation float64
}

const (
	// A sketch is smoothed by sketchSigma and kept every sketchStep, in voxels of a full fit.
	sketchSigma, sketchStep = 3, 4
	// sketchTerms counts the terms of a quadratic and the share of white matter, which is the whiteTerm.
	sketchTerms, whiteTerm = 11, 1
)

func (e *estimate) sketch() (*sketch, error) {
	var images outline[*device.Image]
	for _, image := range images.all() {
		*image = e.dev.NewImage(e.level.Grid)
		defer (*image).Free()
	}
	e.steps.outline(e.level, &images)
	s := new(sketch)
	for i, image := range images.all() {
		small, err := fetch(filter.Shrink(*image, sketchStep*e.spacingMM, sketchSigma*e.spacingMM))
		if err != nil {
			return nil, err
		}
		s.Grid, *s.all()[i] = small.Grid, small.Data
	}
	return s, s.fit()
}

// judged reports whether a voxel has enough sure tissue around it to say how bright that is.
func (s *sketch) judged(i int) bool { return s.sure[i] > 0.3 }

// isT1 reports whether white matter is the brighter tissue.
func (s *sketch) isT1() bool { return s.weights[whiteTerm] > 0 }

// terms returns the terms at a place in voxels.
func (s *sketch) terms(at geom.Vec, white float64) [sketchTerms]float64 {
	x, y, z := 2*at[0]/float64(s.Size[0])-1, 2*at[1]/float64(s.Size[1])-1, 2*at[2]/float64(s.Size[2])-1
	return [...]float64{1, white - 0.5, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z}
}

func (s *sketch) place(i int) geom.Vec {
	row := i / s.Size[0]
	return geom.Vec{float64(i - row*s.Size[0]), float64(row % s.Size[1]), float64(row / s.Size[1])}
}

// observe returns the terms of a judged voxel, and the logarithm of its brightness.
func (s *sketch) observe(i int) (terms [sketchTerms]float64, logarithm float64) {
	return s.terms(s.place(i), float64(s.white[i]/s.sure[i])), math.Log(float64(s.intensity[i] / s.sure[i]))
}

func (s *sketch) predict(terms *[sketchTerms]float64) (logarithm float64) {
	for t, term := range terms {
		logarithm += term * s.weights[t]
	}
	return logarithm
}

// sketchRounds say how many terms a round fits, and how far off a voxel may then lie and keep a say. The
// first are stiff and strict, since a quadratic that has once bent to a large lesion no longer sees it.
var sketchRounds = [...]struct {
	terms      int
	deviations float64
}{{5, 2}, {5, 2}, {5, 2}, {5, 2}, {sketchTerms, 2}, {sketchTerms, 2}, {sketchTerms, 2.7}, {sketchTerms, 3.4}, {sketchTerms, 3.4}}

// deviationOf judges a deviation from the median size of some of the misses.
func deviationOf(misses []float32) float64 {
	const perMedian, some = 1.48, 300
	var sizes []float32
	for k := 0; k < len(misses); k += len(misses)/some + 1 {
		sizes = append(sizes, max(misses[k], -misses[k]))
	}
	radix.Sort(sizes)
	return perMedian * float64(sizes[len(sizes)/2])
}

// fit finds the weights by least squares, with Tukey's biweight against outliers.
func (s *sketch) fit() error {
	const leastVoxels, aboutVoxels = 12, 1500
	var judged []int
	for i := range s.sure {
		if s.judged(i) {
			judged = append(judged, i)
		}
	}
	if len(judged) < leastVoxels {
		return ErrNoBrain
	}
	stride := len(judged)/aboutVoxels + 1
	n := len(judged) / stride
	// The columns are the terms, and then the logarithms of the brightness.
	var columns [sketchTerms + 1][]float32
	for t := range columns {
		columns[t] = make([]float32, n)
	}
	for k := range n {
		terms, logarithm := s.observe(judged[k*stride])
		for t, term := range terms {
			columns[t][k] = float32(term)
		}
		columns[sketchTerms][k] = float32(logarithm)
	}
	trust, misses := slices.Repeat([]float32{1}, n), make([]float32, n)
	for _, round := range sketchRounds {
		if !s.solve(&columns, round.terms, trust) {
			return ErrNoBrain
		}
		factors := [sketchTerms + 1]float32{sketchTerms: 1}
		for t, weight := range s.weights {
			factors[t] = float32(-weight)
		}
		simd.Combine(misses, columns[:], factors[:])
		s.deviation = deviationOf(misses)
		reach := round.deviations*s.deviation + 0.01
		for k, miss := range misses {
			root := max(1-miss*miss/float32(reach*reach), 0)
			trust[k] = root * root
		}
	}
	return nil
}

// solve sets the weights that best explain the last column by the first few, and reports whether there are any.
func (s *sketch) solve(columns *[sketchTerms + 1][]float32, few int, trust []float32) bool {
	normal, moments, weighed := mat.NewSymDense(few, nil), mat.NewVecDense(few, nil), make([]float32, len(trust))
	for t := range few {
		simd.Multiply(weighed, columns[t], trust)
		for u := t; u < few; u++ {
			normal.SetSym(t, u, float64(simd.Dot(weighed, columns[u])))
		}
		moments.SetVec(t, float64(simd.Dot(weighed, columns[sketchTerms])))
		// A little damping keeps terms at 0 that a partial brain says nothing about.
		if t > 0 {
			normal.SetSym(t, t, normal.At(t, t)+1e-4*normal.At(0, 0))
		}
	}
	var factors mat.Cholesky
	return factors.Factorize(normal) && factors.SolveVecTo(mat.NewVecDense(few, s.weights[:few]), moments) == nil
}

// bias returns the brightness of tissue that is half grey and half white, on another grid.
func (s *sketch) bias(grid volume.Grid) *volume.Volume {
	bias, voxelFromOther := volume.New(grid), s.VoxelFromWorld().Mul(grid.WorldFromVoxel)
	inBrain := make([]bool, grid.Len())
	parallel.For(grid.Size[2], func(_, z int) {
		for y := range grid.Size[1] {
			at, step := voxelFromOther.Apply(geom.Vec{0, float64(y), float64(z)}), voxelFromOther.Column(0)
			for i := grid.Index(0, y, z); i < grid.Index(0, y+1, z); i, at = i+1, at.Add(step) {
				terms := s.terms(at, 0.5)
				near, ok := s.nearest(at)
				bias.Data[i], inBrain[i] = float32(math.Exp(s.predict(&terms))), ok && s.sure[near] > 0
			}
		}
	})
	// Far from where it was fitted a quadratic runs wild.
	low, high := float32(math.MaxFloat32), float32(0)
	for i, factor := range bias.Data {
		if inBrain[i] {
			low, high = min(low, factor), max(high, factor)
		}
	}
	if low <= high {
		for i, factor := range bias.Data {
			bias.Data[i] = min(max(factor, low), high)
		}
	}
	return bias
}

// nearest returns the voxel at a place, if there is one.
func (s *sketch) nearest(at geom.Vec) (i int, ok bool) {
	for axis := 2; axis >= 0; axis-- {
		whole := int(math.Floor(at[axis] + 0.5))
		if whole < 0 || whole >= s.Size[axis] {
			return 0, false
		}
		i = i*s.Size[axis] + whole
	}
	return i, true
}
