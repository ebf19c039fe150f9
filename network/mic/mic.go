// Package mic computes the maximal information coefficient and its relatives
// (Reshef et al., Science 334:1518, 2011; JMLR 17(211), 2016).
//
// Two variables are laid on every grid of r rows and l columns up to a size
// that grows with the number of samples. In one pass, one variable is cut into
// r rows of equal weight, and dynamic programming finds the columns of the
// other that share the most information with them. The normalised results
// form the characteristic matrix, of which [Scores] are summaries.
//
// Only the order and the ties of the values matter.
package mic

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"atlasd/device"
)

// Scores summarise the characteristic matrix of one pair.
type Scores struct {
	MIC        float64 // the largest cell: strength, from 0 to 1
	MAS        float64 // the largest gap between mirrored cells: departure from a monotone relation
	MEV        float64 // the largest cell with two rows or two columns: closeness to a function
	MCN        float64 // log₂ of the smallest grid that reaches (1-Epsilon)·MIC: complexity
	GeneralMCN float64 // the same for MIC²
	TIC        float64 // the sum of the cells
	MeanTIC    float64 // their mean
}

// Visit receives the scores of the variables x and y. An error ends the work.
type Visit func(x, y int, scores Scores) error

// AllPairs visits each pair x < y, in the order (0, 1), (0, 2), ..., (1, 2), ....
// The variables must be of one length and hold only finite values.
func AllPairs[T float32 | float64](ctx context.Context, dev *device.Device, variables [][]T, opts Options, visit Visit) error {
	plan, err := planFor(variables, opts)
	if err != nil {
		return err
	}
	pairs := func(yield func(pair) bool) {
		for x := range int32(len(variables)) {
			for y := x + 1; int(y) < len(variables); y++ {
				if !yield(pair{x, y}) {
					return
				}
			}
		}
	}
	return score(ctx, dev, plan, variables, pairs, visit)
}

// slabValues is how many values [OneAgainstRest] ranks at a time, so that a
// seed against all voxels takes little memory beyond its input.
const slabValues = 1 << 22

// OneAgainstRest visits x with each other variable in turn.
func OneAgainstRest[T float32 | float64](ctx context.Context, dev *device.Device, variables [][]T, x int, opts Options, visit Visit) error {
	plan, err := planFor(variables, opts)
	if err != nil {
		return err
	}
	if x < 0 || x >= len(variables) {
		return fmt.Errorf("there is no variable %d among %d", x, len(variables))
	}
	first := 0
	for slab := range slices.Chunk(variables, max(slabValues/plan.samples, 1)) {
		seed := int32(len(slab))
		pairs := func(yield func(pair) bool) {
			for y := range seed {
				if first+int(y) != x && !yield(pair{seed, y}) {
					return
				}
			}
		}
		err := score(ctx, dev, plan, append(slab, variables[x]), pairs, func(_, y int, s Scores) error {
			return visit(x, first+y, s)
		})
		if err != nil {
			return err
		}
		first += len(slab)
	}
	return nil
}

type pair struct{ x, y int32 }

// scorer is a device's part of the work.
type scorer interface {
	// batchSteps is the work, as [plan.steps] counts it, that takes a fraction of a second.
	batchSteps() int
	// start begins to fill the pairs' matrices. The function returned waits for their scores.
	start(ctx context.Context, pairs []pair) func() ([]Scores, error)
	close()
}

func newScorer(dev *device.Device, plan *plan, ranks *ranks) (scorer, error) {
	if dev.Stream() != nil {
		return newGPU(dev, plan, ranks)
	}
	return newCPU(plan, ranks), nil
}

// The most that one batch holds.
const (
	batchPairs = 1 << 15
	batchCells = 1 << 23
)

// score works through the pairs in batches. A GPU is at work on the next one
// while the last is visited.
func score[T float32 | float64](ctx context.Context, dev *device.Device, plan *plan, variables [][]T, pairs iter.Seq[pair], visit Visit) error {
	ranks, err := rank(plan, variables)
	if err != nil {
		return err
	}
	scorer, err := newScorer(dev, plan, ranks)
	if err != nil {
		return err
	}
	defer scorer.close()

	size := max(min(scorer.batchSteps()/plan.steps(ranks.mostGroups), batchCells/len(plan.cells), batchPairs), 1)
	var (
		finished []pair
		scores   []Scores
	)
	for batch := range batches(pairs, size) {
		if err := ctx.Err(); err != nil {
			return err
		}
		wait := scorer.start(ctx, batch)
		if err := visitAll(finished, scores, visit); err != nil {
			return err
		}
		if scores, err = wait(); err != nil {
			return err
		}
		finished = batch
	}
	return visitAll(finished, scores, visit)
}

func batches(pairs iter.Seq[pair], size int) iter.Seq[[]pair] {
	return func(yield func([]pair) bool) {
		var batch []pair
		for p := range pairs {
			if batch = append(batch, p); len(batch) == size {
				if !yield(batch) {
					return
				}
				batch = nil
			}
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}

func visitAll(pairs []pair, scores []Scores, visit Visit) error {
	for i, p := range pairs {
		if err := visit(int(p.x), int(p.y), scores[i]); err != nil {
			return err
		}
	}
	return nil
}
