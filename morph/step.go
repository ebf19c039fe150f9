package morph

import (
	"math"

	"atlasd/transform"
	"atlasd/volume"
)

// adam holds the constants of one iteration of Adam (Kingma and Ba, 2015), which
// gives weak edges as much say as strong ones. For each component of the force f:
//
//	momentum  += gainM·(f - momentum)
//	variation += gainV·(f² - variation)
//	move       = step·momentum / (sqrt(variation) + floor), at most ±step
//
// It has the layout of the struct Adam in morph.cu.
type adam struct{ gainM, gainV, floor, step float32 }

// adamAt folds the correction for the start from 0 into the gains. Iterations count from 1.
func adamAt(iteration int) adam {
	const (
		stepVoxels = 0.3
		// A force well below the floor moves a voxel in proportion to its size, so noise moves it little.
		floor = 0.15
	)
	gain := func(memory float64) float32 {
		return float32((1 - memory) / (1 - math.Pow(memory, float64(iteration))))
	}
	return adam{gain(0.5), gain(0.99), floor, stepVoxels}
}

// regulariser holds the terms that look at the warp alone. With J the least
// Jacobian of a voxel and its neighbours, the voxel's alarm is
//
//	urgency·(nearFold - J), from 0 to 1
//
// It cuts the step by that share, and raises the diffusion that far towards [mostDiffusion].
// It has the layout of the struct Regulariser in morph.cu.
type regulariser struct{ diffusion, nearFold, urgency float32 }

const (
	nearFold = 0.2
	// Past 1/6 a voxel would overshoot the mean of its neighbours.
	mostDiffusion = 0.15
)

// regulariserFor is stiffer on a coarse grid, where a wrong match does more harm.
func regulariserFor(w Weights, grid volume.Grid) regulariser {
	const diffusionAt1MM = 0.07
	return regulariser{float32(min(diffusionAt1MM*w.Smoothness*math.Sqrt(voxelMM(grid)), mostDiffusion)), nearFold, float32(2 * w.Jacobian / nearFold)}
}

// unfold smooths the warp, which it takes over, wherever it is close to a fold.
// It also returns the tally of the Jacobian within the mask.
func (m *Morpher) unfold(warp *transform.Warp) (*transform.Warp, tally, error) {
	const leastJacobian, mostRounds = 0.02, 60
	jacobian := warp.Jacobian()
	defer jacobian.Free()
	var step *transform.Warp
	defer func() { step.Free() }()
	for round := range mostRounds {
		if all, err := m.steps.tally(jacobian, nil); err != nil || all.least > leastJacobian {
			break
		}
		if step == nil {
			step = transform.NewWarp(m.dev, warp.Grid)
		}
		clearWarp(step)
		m.steps.update(step, warp, jacobian, regulariser{nearFold: nearFold + 0.02*float32(round), urgency: 10})
		warp, step = step, warp
		warp.JacobianInto(jacobian)
	}
	inMask, err := m.steps.tally(jacobian, m.mask)
	return warp, inMask, err
}
