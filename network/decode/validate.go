package decode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"atlasd/device"
	"atlasd/internal/parallel"
	"atlasd/network/internal/memory"
)

// Validation is how each run was decoded by a model of the other runs.
type Validation struct {
	// Accuracy is the share of all samples that were right.
	Accuracy float64 `json:"accuracy"`
	// BalancedAccuracy is the mean over the classes of their shares.
	BalancedAccuracy float64 `json:"balanced_accuracy"`
	// Chance is one over the number of classes. Majority is what always naming the commonest would get.
	Chance   float64 `json:"chance"`
	Majority float64 `json:"majority"`

	Samples int      `json:"samples"`
	Classes []string `json:"classes"`
	// Confusion counts samples by their true class, then by the class decoded.
	Confusion [][]int `json:"confusion"`
	Folds     []Fold  `json:"folds"`
}

// Fold is one held-out run. A run with no sample makes no fold.
type Fold struct {
	Run     int `json:"run"` // from 1
	Samples int `json:"samples"`
	Correct int `json:"correct"`
	// Unseen lists the run's labels that no other run has, so that they could not be decoded.
	Unseen []string `json:"unseen,omitempty"`
}

// Validate leaves out one run at a time. progress, which may be nil, is called after each, from any goroutine.
func Validate(ctx context.Context, dev *device.Device, data Data, method Method, progress func()) (*Validation, error) {
	s, err := newStudy(dev, data, method)
	if err != nil {
		return nil, err
	}
	defer s.close()
	runs := slices.Compact(slices.Clone(s.run))
	if len(runs) < 2 {
		return nil, errors.New("leaving one run out needs at least two runs with labels")
	}

	// Folds run side by side as far as memory allows, unless each needs its own features.
	together := max(memory.Available(device.Host())/2/s.fitBytes(), 1)
	if s.learnsNeighbours() {
		together = 1
	}
	var d description
	decoded := make([]int, len(s.windows))
	for group := range slices.Chunk(runs, together) {
		if s.learnsNeighbours() || d.gram.samples == 0 {
			if d, err = s.describe(ctx, group[0]); err != nil {
				return nil, err
			}
			d.features.free()
		}
		failures := make([]error, len(group))
		parallel.For(len(group), func(_, i int) {
			if failures[i] = s.decodeHeldOut(ctx, decoded, d.gram, group[i]); progress != nil {
				progress()
			}
		})
		if err := cmp.Or(failures...); err != nil {
			return nil, err
		}
	}
	return s.tally(runs, decoded), nil
}

// classesWithout returns the classes that all runs but one have between them, sorted.
func (s *study) classesWithout(heldOut int) (known []int) {
	for _, sample := range s.samplesWithout(heldOut) {
		known = append(known, s.class[sample])
	}
	slices.Sort(known)
	return slices.Compact(known)
}

// decodeHeldOut sets the decoded class of one run's samples.
func (s *study) decodeHeldOut(ctx context.Context, decoded []int, g gram, heldOut int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	training, known := s.samplesWithout(heldOut), s.classesWithout(heldOut)
	if len(known) < 2 {
		return fmt.Errorf("without run %d only the label %q is left to train on", heldOut+1, s.classes[known[0]])
	}
	classes := make([]int, len(training))
	for i, sample := range training {
		classes[i] = slices.Index(known, s.class[sample])
	}
	classifier, err := s.method.fit(ctx, g, training, classes)
	if err != nil {
		return err
	}
	for sample, run := range s.run {
		if run == heldOut {
			scores := s.method.Classifier.scores(classifier.outputs(g.row(sample), training), len(known))
			decoded[sample] = known[floats.MaxIdx(scores)]
		}
	}
	return nil
}

func (s *study) tally(runs, decoded []int) *Validation {
	v := &Validation{Samples: len(decoded), Classes: s.classes, Chance: 1 / float64(len(s.classes))}
	for range s.classes {
		v.Confusion = append(v.Confusion, make([]int, len(s.classes)))
	}
	sizes, correct := make([]int, len(s.classes)), 0
	for sample, truth := range s.class {
		v.Confusion[truth][decoded[sample]]++
		sizes[truth]++
	}
	for class, size := range sizes {
		correct += v.Confusion[class][class]
		v.BalancedAccuracy += float64(v.Confusion[class][class]) / float64(size) * v.Chance
	}
	v.Accuracy, v.Majority = float64(correct)/float64(v.Samples), float64(slices.Max(sizes))/float64(v.Samples)
	for _, run := range runs {
		v.Folds = append(v.Folds, s.fold(run, decoded))
	}
	return v
}

func (s *study) fold(heldOut int, decoded []int) Fold {
	fold, known := Fold{Run: heldOut + 1}, s.classesWithout(heldOut)
	for sample, truth := range s.class {
		if s.run[sample] != heldOut {
			continue
		}
		fold.Samples++
		if decoded[sample] == truth {
			fold.Correct++
		}
		if !slices.Contains(known, truth) && !slices.Contains(fold.Unseen, s.classes[truth]) {
			fold.Unseen = append(fold.Unseen, s.classes[truth])
		}
	}
	return fold
}
