package mic

import (
	"cmp"
	"fmt"
	"math"
)

// Estimator says how the characteristic matrix is filled.
type Estimator string

const (
	// Approx is the estimator of 2011, which tries each grid both ways round.
	Approx Estimator = "approx"
	// E is MICe, which cuts the axis with more bins evenly. It is faster and
	// less biased. On square grids x is cut evenly, so the order of a pair matters.
	E Estimator = "e"
)

// UnmarshalText accepts "approx" and "e".
func (e *Estimator) UnmarshalText(text []byte) error {
	switch estimator := Estimator(text); estimator {
	case Approx, E:
		*e = estimator
		return nil
	}
	return fmt.Errorf("estimator %q is not approx or e", text)
}

// MarshalText returns the estimator's name.
func (e Estimator) MarshalText() ([]byte, error) { return []byte(e), nil }

// The values that stand for a zero in [Options].
const (
	DefaultAlpha = 0.6
	DefaultC     = 15
)

// Options have the meaning that they have in minepy. The zero value is its defaults.
type Options struct {
	Estimator Estimator
	// Alpha limits the cells of a grid: to samples^Alpha if it is at most 1,
	// and to Alpha itself if it is 4 or more.
	Alpha float64
	// C is the number of places tried for each column's edge.
	C float64
	// Epsilon is the share of MIC that MCN may fall short of, from 0 to 1.
	Epsilon float64
}

func (o Options) withDefaults() Options {
	return Options{cmp.Or(o.Estimator, Approx), cmp.Or(o.Alpha, DefaultAlpha), cmp.Or(o.C, DefaultC), o.Epsilon}
}

// Validate returns an error for a value that is out of range.
func (o Options) Validate() error {
	switch o = o.withDefaults(); {
	case !(o.Alpha > 0 && o.Alpha <= 1 || o.Alpha >= 4):
		return fmt.Errorf("alpha is %v; it must be above 0 and at most 1, or else 4 or more", o.Alpha)
	case !(o.C > 0):
		return fmt.Errorf("c is %v; it must be above 0", o.C)
	case !(o.Epsilon >= 0 && o.Epsilon <= 1):
		return fmt.Errorf("epsilon is %v; it must be from 0 to 1", o.Epsilon)
	}
	return o.Estimator.UnmarshalText([]byte(o.Estimator))
}

// largestGrid returns the most cells that a grid may have.
func (o Options) largestGrid(samples int) int {
	if o.Alpha >= 4 {
		return max(int(min(o.Alpha, float64(samples))), 4)
	}
	return max(floorPow(float64(samples), o.Alpha), 4)
}

// floorPow returns ⌊n^alpha⌋ as a correctly rounded power gives it, which
// math.Pow is not. That matters where the result is all but whole: the float64
// nearest to 0.6 is below 3/5, so 32768^0.6 falls short of 512.
func floorPow(n, alpha float64) int {
	power := math.Pow(n, alpha)
	whole := math.Round(power)
	if math.Abs(power-whole) > 1e-9*whole {
		return int(power)
	}
	for denominator := 1.0; denominator < math.Log2(n)+1; denominator++ {
		excess := math.FMA(alpha, denominator, -math.Round(alpha*denominator)) / denominator
		if math.Abs(excess) < 1e-15 {
			return int(math.FMA(whole, excess*math.Log(n), whole))
		}
	}
	return int(power)
}
