package verdict

import (
	"atlasd/morph"
	"atlasd/register"
)

// floor holds the values under which a figure makes a fit doubtful, and makes it fail.
type floor struct{ doubtful, failed float64 }

func (j *Judgement) atLeast(value float64, f floor, format string, args ...any) {
	switch {
	case !(value >= f.failed):
		j.Add(Failed, format, args...)
	case value < f.doubtful:
		j.Add(Doubtful, format, args...)
	}
}

// OfAffine judges an affine fit.
func OfAffine(fit register.Result) Judgement {
	j, q := New(), fit.Quality
	if fit.Energy != register.MutualInformation {
		j.atLeast(q.Correlation, floor{0.45, 0.35}, "the scan matches the atlas poorly (correlation %.2f): it may not be a T1-weighted head", q.Correlation)
		j.atLeast(q.Coverage, floor{0.9, 0.5}, "the scan covers only %.0f%% of the brain", 100*q.Coverage)
	}
	return j
}

// OfMorph judges a morph.
func OfMorph(q morph.Quality) Judgement {
	j := New()
	if q.Folds > 0 {
		j.Add(Doubtful, "the warp folds at %d voxels", q.Folds)
	}
	return j
}
