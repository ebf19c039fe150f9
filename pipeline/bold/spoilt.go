package bold

import (
	"cmp"
	"math"
	"slices"

	"atlasd/internal/parallel"
	"atlasd/internal/simd"
	"atlasd/register"
	"atlasd/volume"
)

// The rules for a spoilt volume. Most go by the
// volume's match: its correlation with the reference after the fit, which is
// above 0.99 in a good run. A finished run is judged against its own median,
// and a live one, which has no median yet, against fixed levels.
const (
	worstShortfall = 0.05 // below the median match, in a finished run
	soundMatch     = 0.95 // below it a live volume is spoilt, as by a spike
	likeMatch      = 0.9  // if most volumes are below it, the reference is the odd one
	fittedMatch    = 0.8  // below it the fit means nothing
)

// Blank reports whether a volume is flat, or holds values that are not numbers.
func Blank(frame *volume.Volume) bool {
	var zeros [1024]float32
	for values := range slices.Chunk(frame.Data, len(zeros)) {
		if simd.Dot(values, zeros[:]) != 0 { // NaN and infinity give NaN
			return true
		}
	}
	return !slices.ContainsFunc(frame.Data, func(value float32) bool { return value != frame.Data[0] })
}

// brightnessOf returns the sum of the sizes of a volume's values.
func brightnessOf(frame *volume.Volume) (sum float64) {
	for _, value := range frame.Data {
		sum += math.Abs(float64(value))
	}
	return sum
}

// Spoilt marks the volumes of a finished run that are blank, much darker or
// brighter than the others, or that fit much worse, as a spiked one does. The
// others are those that are not dropped. movements is nil for an aligned run.
func Spoilt(run *volume.Volume, movements []register.Movement, drop int) []bool {
	const leastChange, deviations = 0.05, 8 // of the median brightness, and median ones from it
	spoilt, brightness := make([]bool, run.Frames()), make([]float64, run.Frames())
	parallel.For(len(spoilt), func(_, t int) { brightness[t], spoilt[t] = brightnessOf(run.Frame(t)), Blank(run.Frame(t)) })
	usual, changes := median(after(brightness, drop)), make([]float64, len(spoilt))
	for t := range changes {
		changes[t] = math.Abs(brightness[t] - usual)
	}
	most, least := max(leastChange*usual, deviations*median(after(changes, drop))), 0.0
	if movements != nil {
		least = medianMatch(after(movements, drop)) - worstShortfall
	}
	for t := range spoilt {
		spoilt[t] = spoilt[t] || changes[t] > most || movements != nil && (movements[t].Match == 0 || movements[t].Match < least)
	}
	return spoilt
}

// Reference chooses the volume to align, and to measure motion against: the
// first after those dropped that is as like its neighbours as they are.
func Reference(run *volume.Volume, drop int) int {
	const candidates, voxels, farthest = 9, 5000, 2 // times the median distance
	first := min(drop, run.Frames()-1)
	distances := make([]float64, min(candidates, run.Frames()-first))
	values := make([]float64, len(distances))
	for i := range min(voxels, run.Len()) {
		for t := range values {
			values[t] = float64(run.Data[(first+t)*run.Len()+i*run.Len()/min(voxels, run.Len())])
		}
		typical := median(values)
		for t, value := range values {
			distances[t] += math.Abs(value - typical)
		}
	}
	most := farthest * median(distances)
	return first + max(slices.IndexFunc(distances, func(d float64) bool { return d <= most }), 0)
}

// Unsteady counts the volumes at the start that are spoilt, or that were taken
// before the magnetisation had settled and so are brighter than those that follow.
func Unsteady(brightness []float64, spoilt []bool) (count int) {
	const first, deviations, leastExcess = 50, 5.2, 0.01 // 3.5 standard deviations, as fMRIPrep has it
	early := brightness[:min(first, len(brightness))]
	usual, changes := median(early), make([]float64, len(early))
	for t, value := range early {
		changes[t] = math.Abs(value - usual)
	}
	for count < len(early)/2 && (spoilt[count] || early[count]-usual > max(deviations*median(changes), leastExcess*usual)) {
		count++
	}
	return count
}

// Sound reports whether a volume of a live run may be used.
func Sound(m register.Movement) bool { return m.Match >= soundMatch }

// Fitted reports whether a movement means anything.
func Fitted(m register.Movement) bool { return m.Match >= fittedMatch }

// UnlikeReference reports whether most of a run does not look like the volume against which its motion was measured.
func UnlikeReference(movements []register.Movement, drop int) bool {
	return medianMatch(after(movements, drop)) < likeMatch
}

// Moved reports whether a framewise displacement is past a limit, unless that is 0.
func Moved(displacementMM, limitMM float64) bool { return limitMM > 0 && displacementMM > limitMM }

func medianMatch(movements []register.Movement) float64 {
	matches := make([]float64, len(movements))
	for t, m := range movements {
		matches[t] = m.Match
	}
	return median(matches)
}

// after leaves out the dropped frames, unless they are all that there is.
func after[T any](frames []T, drop int) []T {
	if drop >= len(frames) {
		return frames
	}
	return frames[drop:]
}

func median[T cmp.Ordered](values []T) T {
	sorted := slices.Clone(values)
	slices.Sort(sorted)
	return sorted[len(sorted)/2]
}
