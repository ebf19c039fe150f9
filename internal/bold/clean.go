package bold

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"atlasd/internal/parallel"
	"atlasd/network"
)

// Confounds is what is known of a run apart from its signal. Each series has a
// value for each frame, and any part may be nil.
type Confounds struct {
	// Motion holds three shifts in millimetres and three turns in degrees.
	Motion [][]float64
	// Others are removed as they are.
	Others         [][]float64
	DisplacementMM []float64
	Spoilt         []bool
}

// Cleaning says what to take out of a run, beyond each node's mean and linear trend.
type Cleaning struct {
	// Drop is the number of frames to leave out at the start.
	Drop int `toml:"drop" json:"drop"`
	// ScrubMM leaves out the frames with a larger framewise displacement; 0 keeps all.
	ScrubMM float64 `toml:"scrub_mm" json:"scrub_mm"`
	// HighPassHz and LowPassHz bound the band that is kept; 0 leaves an end open.
	HighPassHz float64 `toml:"high_pass_hz" json:"high_pass_hz"`
	LowPassHz  float64 `toml:"low_pass_hz" json:"low_pass_hz"`
	// MotionTerms is 0, 6, 12 with their changes, or 24 with the squares of those.
	MotionTerms int `toml:"motion_terms" json:"motion_terms"`
}

// DefaultCleaning is usual for resting-state runs.
func DefaultCleaning() Cleaning {
	return Cleaning{Drop: 4, ScrubMM: 0.5, HighPassHz: 0.01, LowPassHz: 0.1, MotionTerms: 24}
}

// Validate checks that the numbers are in range.
func (c Cleaning) Validate() error {
	switch {
	case c.Drop < 0:
		return fmt.Errorf("cannot drop %d volumes", c.Drop)
	case !(c.ScrubMM >= 0 && c.ScrubMM < 1000):
		return fmt.Errorf("cannot scrub at %v mm", c.ScrubMM)
	case !(c.HighPassHz >= 0 && c.LowPassHz >= 0 && c.HighPassHz+c.LowPassHz < 1000) || c.LowPassHz > 0 && c.LowPassHz <= c.HighPassHz:
		return fmt.Errorf("%v to %v Hz is not a band", c.HighPassHz, c.LowPassHz)
	case !slices.Contains([]int{0, 6, 12, 24}, c.MotionTerms):
		return fmt.Errorf("there are 0, 6, 12 or 24 motion terms, not %d", c.MotionTerms)
	}
	return nil
}

// Cleaner scrubs, filters and removes confounds in a single projection. Done one
// after another, each of those steps would bring back some of what the others removed.
type Cleaner struct {
	// Kept lists the frames that stay.
	Kept []int
	// Freedom is the number of independent values left in a clean series.
	Freedom int

	// The clean series is what lies in the basis if inBasis is set, and otherwise the rest.
	basis   basis
	inBasis bool
}

// NewCleaner plans the cleaning of a run. frameSeconds counts only for a band.
func NewCleaner(c Cleaning, frames int, frameSeconds float64, confounds Confounds) *Cleaner {
	cleaner := new(Cleaner)
	for t := c.Drop; t < frames; t++ {
		moved := c.ScrubMM > 0 && confounds.DisplacementMM != nil && confounds.DisplacementMM[t] > c.ScrubMM
		if !moved && (confounds.Spoilt == nil || !confounds.Spoilt[t]) {
			cleaner.Kept = append(cleaner.Kept, t)
		}
	}
	if len(cleaner.Kept) > 0 {
		cleaner.plan(c, frameSeconds, slices.Concat(motionTerms(confounds.Motion, c.MotionTerms), confounds.Others))
	}
	return cleaner
}

func (c *Cleaner) plan(settings Cleaning, frameSeconds float64, confounds [][]float64) {
	first := c.Kept[0]
	span := c.Kept[len(c.Kept)-1] + 1 - first
	cosine := func(halfCycles int) []float64 {
		return c.atKept(func(t int) float64 {
			return math.Cos(math.Pi * float64(halfCycles) * (float64(t-first) + 0.5) / float64(span))
		})
	}
	halfCyclesAt := func(hz float64) float64 { return min(2*float64(span)*frameSeconds*hz, float64(span)) }

	nuisance := [][]float64{cosine(0), c.atKept(func(t int) float64 { return float64(t) })}
	for k := 1; float64(k) < halfCyclesAt(settings.HighPassHz); k++ {
		nuisance = append(nuisance, cosine(k))
	}
	for _, confound := range confounds {
		nuisance = append(nuisance, c.atKept(func(t int) float64 { return confound[t] - confound[first] }))
	}
	fastest := int(halfCyclesAt(settings.LowPassHz))
	if settings.LowPassHz == 0 || fastest >= len(c.Kept)-1 {
		c.basis.add(nuisance...)
		c.Freedom = len(c.Kept) - len(c.basis)
		return
	}

	// What is slow enough and at right angles to the slow part of a confound is so to all of it.
	var slow basis
	for k := range fastest + 1 {
		slow.add(cosine(k))
	}
	c.basis, c.inBasis = slow.without(nuisance), true
	c.Freedom = len(c.basis)
}

func (c *Cleaner) atKept(value func(t int) float64) []float64 {
	values := make([]float64, len(c.Kept))
	for i, t := range c.Kept {
		values[i] = value(t)
	}
	return values
}

// motionTerms expands six series as Satterthwaite et al. (2013) do.
func motionTerms(motion [][]float64, count int) (terms [][]float64) {
	terms = slices.Clone(motion)
	for _, series := range motion {
		change := make([]float64, len(series))
		floats.SubTo(change[1:], series[1:], series[:len(series)-1])
		terms = append(terms, change)
	}
	for _, series := range terms {
		terms = append(terms, floats.MulTo(make([]float64, len(series)), series, series))
	}
	return terms[:min(count, len(terms))]
}

// Clean returns the clean series of the kept frames. One of which only rounding is left becomes 0.
func (c *Cleaner) Clean(raw network.Series) network.Series {
	clean := network.NewSeries(raw.Nodes, len(c.Kept))
	parallel.Ranges(raw.Nodes, func(lo, hi int) {
		kept := make([]float64, len(c.Kept))
		for v := lo; v < hi; v++ {
			src, dst := raw.Node(v), clean.Node(v)
			for i, t := range c.Kept {
				kept[i] = src[t] - src[c.Kept[0]]
			}
			if c.basis.project(dst, kept); !c.inBasis {
				floats.SubTo(dst, kept, dst)
			}
			if floats.Dot(dst, dst) <= negligible*negligible*floats.Dot(kept, kept) {
				clear(dst)
			}
		}
	})
	return clean
}
