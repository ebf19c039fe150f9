package bold

import (
	"slices"

	"gonum.org/v1/gonum/floats"
)

// negligible is the share of a series' length that counts as rounding.
const negligible = 1e-9

// basis holds series of length 1 that are at right angles to each other.
type basis [][]float64

// add extends the basis to span the series, in their order. One that it spans already adds nothing.
func (b *basis) add(series ...[]float64) {
	for _, s := range series {
		b.addAbove(negligible*floats.Norm(s, 2), s)
	}
}

// addAbove adds the part of a series that is new, if that is longer than least.
func (b *basis) addAbove(least float64, series []float64) {
	rest := slices.Clone(series)
	for range 2 { // the second pass removes the rounding of the first
		for _, unit := range *b {
			floats.AddScaled(rest, -floats.Dot(rest, unit), unit)
		}
	}
	if length := floats.Norm(rest, 2); length > least {
		floats.Scale(1/length, rest)
		*b = append(*b, rest)
	}
}

// project sets dst to the part of src that the basis spans, and returns it.
func (b basis) project(dst, src []float64) []float64 {
	clear(dst)
	for _, unit := range b {
		floats.AddScaled(dst, floats.Dot(src, unit), unit)
	}
	return dst
}

// without returns a basis of what b spans at right angles to all the series.
// It works in b's own coordinates, so that no rounding can lead out of that span.
func (b basis) without(series [][]float64) basis {
	var inner basis
	for _, s := range series {
		coordinates := make([]float64, len(b))
		for i, unit := range b {
			coordinates[i] = floats.Dot(s, unit)
		}
		inner.addAbove(negligible*floats.Norm(s, 2), coordinates)
	}
	removed := len(inner)
	for i := range b {
		axis := make([]float64, len(b))
		axis[i] = 1
		inner.add(axis)
	}
	rest := make(basis, len(inner)-removed)
	for i, coordinates := range inner[removed:] {
		rest[i] = make([]float64, len(b[0]))
		for j, unit := range b {
			floats.AddScaled(rest[i], coordinates[j], unit)
		}
	}
	return rest
}
