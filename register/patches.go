package register

import (
	"cmp"
	"math"
	"sync"

	"gonum.org/v1/gonum/mat"

	"atlasd/geom"
	"atlasd/internal/simd"
	"atlasd/transform"
	"atlasd/volume"
)

// A global energy is ruled by the brain's outline and its ventricles. The finish gives each
// small patch an equal say: it finds where the patch fits the scan, and fits the map to that.
//
// A patch's shift is the mean of all shifts, weighted by a high power of their
// correlation. That varies smoothly, so the finish forgets its start and the devices agree.
const (
	patchSide   = 4 // voxels of the fine level
	patchReach  = 3 // the largest shift along an axis
	windowSide  = patchSide + 2*patchReach
	shiftsASide = 2*patchReach + 1
	patchVoxels = patchSide * patchSide * patchSide
	// flatVariance, summed over a patch, is what counts as no structure.
	flatVariance = 0.01
)

// patches are cubes of the template's fine level.
type patches struct {
	grid    volume.Grid // the template's, with a margin for the shifts
	corners []int32     // the index in grid at which each patch's window starts
	values  []float32   // patchVoxels each, with mean 0 and length 1
	centres []geom.Vec  // in model coordinates
	// products holds, for the centres written as (x, y, z, 1), the product of each two coordinates.
	products [4][4][]float32
	weights  []float64
	inner    []bool // the patch lies wholly within the mask
	// rest holds the shifts that the template shows against itself, which are not quite 0.
	rest []patchMatch
}

// patchMatch has the layout of the struct Match in search.cu.
type patchMatch struct {
	shift         [3]float32 // voxels
	best, inPlace float32    // squared correlations; 0 for a patch that the scan does not cover
}

func (s *Search) newPatches(template, mask *volume.Volume, centre geom.Vec) (*patches, error) {
	p := &patches{grid: template.Grid}
	p.grid.WorldFromVoxel = template.WorldFromVoxel.Mul(geom.Translation(geom.Vec{-patchReach, -patchReach, -patchReach}))
	for axis := range p.grid.Size {
		p.grid.Size[axis] += 2 * patchReach
	}
	size := template.Size
	for z := size[2] % patchSide / 2; z+patchSide <= size[2]; z += patchSide {
		for y := size[1] % patchSide / 2; y+patchSide <= size[1]; y += patchSide {
			for x := size[0] % patchSide / 2; x+patchSide <= size[0]; x += patchSide {
				p.add(template, mask, x, y, z, centre)
			}
		}
	}
	p.multiplyCentres()

	image := s.dev.Upload(template)
	defer image.Free()
	itself := transform.Resample(image, p.grid, transform.AffineMap(geom.Identity()), transform.Nearest)
	defer itself.Free()
	var err error
	p.rest, err = s.steps.match(p, itself, false)
	return p, err
}

// add takes the patch with that first voxel, with a weight that grows with its contrast and its share of the mask.
func (p *patches) add(template, mask *volume.Volume, x, y, z int, centre geom.Vec) {
	const leastInMask, fullContrast = 0.3, 0.1
	var values [patchVoxels]float32
	var mean, inMask, variance float32
	for i := range values {
		at := template.Index(x+i%patchSide, y+i/patchSide%patchSide, z+i/patchSide/patchSide)
		values[i] = template.Data[at]
		mean += values[i] / patchVoxels
		inMask += mask.Data[at] / patchVoxels
	}
	for _, value := range values {
		variance += (value - mean) * (value - mean)
	}
	if inMask <= leastInMask || variance <= flatVariance {
		return
	}
	for _, value := range values {
		p.values = append(p.values, (value-mean)/float32(math.Sqrt(float64(variance))))
	}
	const middle = (patchSide - 1) / 2.0
	p.corners = append(p.corners, int32(p.grid.Index(x, y, z)))
	p.centres = append(p.centres, template.WorldFromVoxel.Apply(geom.Vec{float64(x) + middle, float64(y) + middle, float64(z) + middle}).Sub(centre))
	p.inner = append(p.inner, inMask > 0.99)
	p.weights = append(p.weights, float64(min(4*(inMask-leastInMask), 1))*float64(variance-flatVariance)/(float64(variance)+fullContrast))
}

func (p *patches) multiplyCentres() {
	for row := range p.products {
		for column := range row + 1 {
			products := make([]float32, len(p.centres))
			for i, c := range p.centres {
				point := [4]float64{c[0], c[1], c[2], 1}
				products[i] = float32(point[row] * point[column])
			}
			p.products[row][column], p.products[column][row] = products, products
		}
	}
}

// matchPatches returns nothing once the run has failed.
func (r *run) matchPatches(v view, scanFromModel geom.Affine) (matches []patchMatch) {
	if r.err = cmp.Or(r.err, r.ctx.Err()); r.err != nil {
		return nil
	}
	scanFromAtlas := scanFromModel.Mul(geom.Translation(r.model.centre.Scale(-1)))
	scan := transform.Resample(r.levels.images[fine], r.model.patches.grid, transform.AffineMap(scanFromAtlas), transform.Linear)
	defer scan.Free()
	matches, r.err = r.steps.match(r.model.patches, scan, r.Energy == MutualInformation)
	for i := 0; v.missing != nil && i < len(matches); i++ {
		if !v.shows(r.model.patches.centres[i]) {
			matches[i] = patchMatch{}
		}
	}
	return matches
}

// finish repeats the fit until the patches agree with it. Patches that are unsure
// shift too little, so each step is lengthened by what the last one shows, as Barzilai and Borwein do.
func (r *run) finish(v view, scanFromModel geom.Affine) geom.Affine {
	const mostRounds, settledMM, mostGain = 30, 0.002, 6
	gain := 1.0
	var last motion
	for round := range mostRounds {
		step, ok := r.model.patches.explain(r.matchPatches(v, scanFromModel), r.DOF)
		if !ok || step.dot(step) < settledMM*settledMM {
			break
		}
		if change := last.plus(step, -1); round > 0 {
			if gain *= last.dot(change) / change.dot(change); !(gain > 0) {
				gain = mostGain / 2 // still on the way in
			}
			gain = min(max(gain, 1), mostGain)
		}
		scanFromModel, last = constrain(scanFromModel.Mul(motion{}.plus(step, gain).affine()), r.DOF), step
	}
	return scanFromModel
}

// votes returns the weight of each patch's vote, and that times its shift in voxels along each axis.
func (p *patches) votes(matches []patchMatch) (weights []float32, pulls [3][]float32) {
	const outlierMM = 2.5
	n, spacing := len(matches), p.grid.SpacingMM()
	outliersPerVoxel := [3]float32{float32(spacing[0] / outlierMM), float32(spacing[1] / outlierMM), float32(spacing[2] / outlierMM)}
	all := make([]float32, 4*n)
	weights, pulls = all[3*n:], [3][]float32{all[:n], all[n : 2*n], all[2*n : 3*n]}
	for i := range matches {
		m, rest := &matches[i], &p.rest[i].shift
		x, y, z := m.shift[0]-rest[0], m.shift[1]-rest[1], m.shift[2]-rest[2]
		a, b, c := x*outliersPerVoxel[0], y*outliersPerVoxel[1], z*outliersPerVoxel[2]
		weight := float32(p.weights[i]) * m.best * m.best / (1 + a*a + b*b + c*c)
		weights[i], pulls[0][i], pulls[1][i], pulls[2][i] = weight, weight*x, weight*y, weight*z
	}
	return weights, pulls
}

// explain returns the small map, of dof parameters, that best explains the shifts. It fails if too few patches match.
func (p *patches) explain(matches []patchMatch, dof int) (step motion, ok bool) {
	const leastVotes = 2
	// With a point written as (x, y, z, 1): the sums of point·pointᵀ and of shift·pointᵀ.
	var moments, pull geom.Affine
	weights, pulls := p.votes(matches)
	for row := range moments {
		for column := range moments[row] {
			moments[row][column] = float64(simd.Dot(weights, p.products[row][column]))
			if row < len(pulls) {
				pull[row][column] = float64(simd.Dot(pulls[row], p.products[3][column]))
			}
		}
	}
	pull = p.grid.WorldFromVoxel.Linear().Mul(pull)
	if moments[3][3] < leastVotes {
		return step, false
	}

	slopes := motionSlopes()
	normal, right := mat.NewSymDense(dof, nil), mat.NewVecDense(dof, nil)
	for k := range dof {
		right.SetVec(k, innerProduct(slopes[k], pull))
		weighted := slopes[k].Mul(moments)
		for l := k; l < dof; l++ {
			normal.SetSym(k, l, innerProduct(weighted, slopes[l]))
		}
	}
	var factors mat.Cholesky
	ok = factors.Factorize(normal) && factors.SolveVecTo(mat.NewVecDense(dof, step[:dof]), right) == nil
	return step, ok
}

// motionSlopes returns the derivative of [motion.affine] by each parameter, at rest.
var motionSlopes = sync.OnceValue(func() (slopes [len(motion{})]geom.Affine) {
	const nudge = 1e-6
	rest := geom.Identity()
	for k := range slopes {
		var m motion
		m[k] = nudge
		for row, values := range m.affine() {
			for column, value := range values {
				slopes[k][row][column] = (value - rest[row][column]) / nudge
			}
		}
	}
	return slopes
})

func innerProduct(a, b geom.Affine) (sum float64) {
	for row := range 3 {
		for column := range 4 {
			sum += a[row][column] * b[row][column]
		}
	}
	return sum
}

// summarise fills in the patch figures, over the patches that the scan covers.
func (p *patches) summarise(q *Quality, matches []patchMatch) {
	total, inner := 1e-9, 1e-9
	var inPlace, shift, innerInPlace float64
	for i, m := range matches {
		if m.best == 0 {
			continue
		}
		weight := p.weights[i]
		total, inPlace = total+weight, inPlace+weight*float64(m.inPlace)
		for axis, rest := range p.rest[i].shift {
			shift += weight * float64((m.shift[axis]-rest)*(m.shift[axis]-rest))
		}
		if p.inner[i] {
			inner, innerInPlace = inner+weight*float64(m.best), innerInPlace+weight*float64(m.inPlace)
		}
	}
	q.PatchMatch, q.PatchShift, q.PatchAgreement = inPlace/total, math.Sqrt(shift/total), innerInPlace/inner
}
