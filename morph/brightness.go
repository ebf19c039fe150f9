package morph

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"atlasd/atlas"
	"atlasd/geom"
	"atlasd/internal/parallel"
	"atlasd/internal/simd"
	"atlasd/transform/filter"
	"atlasd/volume"
)

// ceilingFor returns the brightness at which images are clipped, where the template's white matter is 1. Beyond 1.1 lie
// only fat, vessels and spikes, whose edges would outweigh the brain's. One person's scan also has noise in its white matter.
func ceilingFor(a *atlas.Atlas) float32 {
	if a.Name == atlas.Individual {
		return 0.95
	}
	return 1.1
}

// whiteLevel returns the brightness of the bright tissue within a mask, or 0.
func whiteLevel(template, mask *volume.Volume) float32 {
	const samples, quantile = 20011, 0.88
	var values []float32
	for i := 0; i < mask.Len(); i += mask.Len()/samples | 1 {
		if mask.Data[i] > 0 {
			values = append(values, template.Data[i])
		}
	}
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[int(quantile*float64(len(values)))]
}

// brightness finds the smooth factor that makes a scan as bright as the template everywhere.
// Its logarithm is a polynomial, so a coil's bias of that shape leaves no trace.
type brightness struct {
	// The factor is fitted at some voxels of the overview, where the template is bright.
	overview  volume.Grid
	voxels    []int
	logs      []float32 // of the template there
	weights   []float32
	terms     [][]float32
	grid      volume.Grid // on which the factor is given
	gridTerms [][]float32
	ceiling   float32
}

const (
	overviewMM = 6
	// reachMM is how far beyond the region a warp may carry a point and still find the scan.
	reachMM = 24
)

// newBrightness takes the template and the mask on the overview's grid.
func newBrightness(template, mask *volume.Volume, ceiling float32) *brightness {
	const leastInMask, dimmest = 0.98, 0.15
	b := &brightness{overview: template.Grid, grid: filter.Coarser(template.Grown(reachMM), 1.5*overviewMM), ceiling: ceiling}
	centre, spacing := template.Centre(), template.SpacingMM()
	radiusMM := 90.0 // at least that of a head: a coil's bias is no sharper across a small region
	for axis, n := range template.Size {
		radiusMM = max(radiusMM, float64(n)*spacing[axis]/2)
	}
	var points, gridPoints []geom.Vec
	for i, value := range template.Data {
		if mask.Data[i] > leastInMask && value > dimmest {
			b.voxels, points = append(b.voxels, i), append(points, template.WorldAt(i).Sub(centre).Scale(1/radiusMM))
			b.logs, b.weights = append(b.logs, log(value)), append(b.weights, (value-dimmest)*(value-dimmest))
		}
	}
	for i := range b.grid.Len() {
		p := b.grid.WorldAt(i).Sub(centre).Scale(1 / radiusMM)
		gridPoints = append(gridPoints, p.Scale(1/max(p.Norm(), 1)))
	}
	b.terms, b.gridTerms = monomials(points), monomials(gridPoints)
	return b
}

// How many of the [monomials] have a degree of at most 1, and 2.
const linearTerms, quadraticTerms = 4, 10

// exponents lists the powers of x, y and z in each term of a quartic, by rising degree.
var exponents = func() (terms [][3]int) {
	for degree := range 5 {
		for x := range degree + 1 {
			for y := range degree - x + 1 {
				terms = append(terms, [3]int{x, y, degree - x - y})
			}
		}
	}
	return terms
}()

// monomials returns a row for each of the [exponents].
func monomials(points []geom.Vec) (terms [][]float32) {
	for _, e := range exponents {
		row := make([]float32, len(points))
		for i, p := range points {
			row[i] = power(p[0], e[0]) * power(p[1], e[1]) * power(p[2], e[2])
		}
		terms = append(terms, row)
	}
	return terms
}

func power(base float64, n int) float32 {
	product := 1.0
	for range n {
		product *= base
	}
	return float32(product)
}

func log(x float32) float32 { return float32(math.Log(float64(x))) }

// gain returns the factor for a scan on the overview's grid. Voxels count less by the share that is ignored.
func (b *brightness) gain(scan, ignored *volume.Volume) *volume.Volume {
	n := len(b.voxels)
	wanted, say := make([]float32, n), make([]float32, n)
	for i, voxel := range b.voxels {
		if value := scan.Data[voxel]; value > 0 {
			wanted[i], say[i] = b.logs[i]-log(value), b.weights[i]*(1-ignored.Data[voxel])
		}
	}
	// Voxels that stray, such as those of wide ventricles, lose their say step by step.
	fitted, weights, coefficients := make([]float32, n), slices.Clone(say), make([]float32, len(b.terms))
	for _, round := range []struct {
		terms  int
		spread float32
	}{{linearTerms, 0.4}, {linearTerms, 0.25}, {quadraticTerms, 0.15}, {len(b.terms), 0.15}, {len(b.terms), 0.15}} {
		if !leastSquares(coefficients, b.terms[:round.terms], wanted, weights) {
			return volume.New(b.grid)
		}
		simd.Combine(fitted, b.terms, coefficients)
		for i := range weights {
			off := (wanted[i] - fitted[i]) / round.spread
			weights[i] = say[i] / (1 + off*off)
		}
	}
	// Where nothing holds it, a polynomial runs away.
	least, most := float32(math.Inf(1)), float32(math.Inf(-1))
	for i, value := range fitted {
		if say[i] > 0 {
			least, most = min(least, value), max(most, value)
		}
	}
	const leeway = 0.3
	gain := volume.New(b.grid)
	simd.Combine(gain.Data, b.gridTerms, coefficients)
	parallel.Ranges(gain.Len(), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			gain.Data[i] = float32(math.Exp(float64(min(max(gain.Data[i], least-leeway), most+leeway))))
		}
	})
	return gain
}

// likeness returns the correlation of the template with a scan on the overview's grid, or 0 if either is flat.
func (b *brightness) likeness(scan, ignored *volume.Volume) float64 {
	n := len(b.voxels)
	template, seen, say := make([]float64, n), make([]float64, n), make([]float64, n)
	for i, voxel := range b.voxels {
		if value := scan.Data[voxel]; value > 0 {
			template[i], seen[i], say[i] = math.Exp(float64(b.logs[i])), float64(value), float64(1-ignored.Data[voxel])
		}
	}
	if r := stat.Correlation(template, seen, say); !math.IsNaN(r) {
		return r
	}
	return 0
}

// leastSquares sets the first coefficients, and reports whether there is an answer.
func leastSquares(coefficients []float32, terms [][]float32, values, weights []float32) bool {
	normal, right := normalMatrix(terms, weights), mat.NewVecDense(len(terms), nil)
	// Sums in float32 lose a large constant, such as that of a scan in other units.
	mean := simd.Dot(weights, values) / simd.Dot(weights, terms[0])
	weighted := make([]float32, len(values))
	for i, weight := range weights {
		weighted[i] = weight * (values[i] - mean)
	}
	for t, term := range terms {
		right.SetVec(t, float64(simd.Dot(weighted, term)))
	}
	// Damping keeps terms at 0 that a partial brain says nothing about, and the higher ones from following anatomy.
	for t := 1; t < len(terms); t++ {
		damping := 2e-5
		if t >= quadraticTerms {
			damping = 1e-3
		}
		normal.SetSym(t, t, normal.At(t, t)+damping*normal.At(0, 0))
	}
	var (
		factors  mat.Cholesky
		solution mat.VecDense
	)
	if !(normal.At(0, 0) > 0) || !factors.Factorize(normal) || factors.SolveVecTo(&solution, right) != nil {
		return false
	}
	for t := range terms {
		coefficients[t] = float32(solution.AtVec(t))
	}
	coefficients[0] += mean
	return true
}

// normalMatrix returns the weighted products of some [monomials]. Most pairs multiply to the same monomial as another pair, and a GPU waits for this.
func normalMatrix(terms [][]float32, weights []float32) *mat.SymDense {
	normal, weighted, sums := mat.NewSymDense(len(terms), nil), make([]float32, len(weights)), map[[3]int]float32{}
	for t, term := range slices.Backward(terms) {
		weighed := false
		for u, other := range terms[:t+1] {
			product := [3]int{exponents[t][0] + exponents[u][0], exponents[t][1] + exponents[u][1], exponents[t][2] + exponents[u][2]}
			sum, known := sums[product]
			if !known {
				if !weighed {
					simd.Multiply(weighted, term, weights)
				}
				sum, weighed = simd.Dot(weighted, other), true
				sums[product] = sum
			}
			normal.SetSym(u, t, float64(sum))
		}
	}
	return normal
}
