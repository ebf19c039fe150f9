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

// OfAffine judges an affine fit. docs/registration.md gives the figures of right and wrong fits behind each limit.
func OfAffine(fit register.Result) Judgement {
	const details = "the scan matches the atlas poorly in its details (%.2f): it may not show a whole head"
	j, q := New(), fit.Quality
	if fit.Energy == register.MutualInformation {
		j.atLeast(q.PatchMatch, floor{0.25, 0.21}, details, q.PatchMatch)
	} else {
		j.atLeast(q.Correlation, floor{0.35, 0.25}, "the scan matches the atlas poorly (correlation %.2f): it may not be a T1-weighted head", q.Correlation)
		j.atLeast(q.PatchMatch, floor{0.19, 0.165}, details, q.PatchMatch)
		j.atLeast(q.Coverage, floor{0.9, 0.5}, "the scan covers only %.0f%% of the brain", 100*q.Coverage)
		j.atLeast(-q.PatchShift, floor{-2.9, -3.1}, "the parts of the scan disagree on where they belong (%.1f voxels apart)", q.PatchShift)
	}
	if j.Verdict != Failed {
		j.judgeShape(fit)
	}
	return j
}

// judgeShape catches a fit that no head needs, which points to wrong voxel sizes in the header.
func (j *Judgement) judgeShape(fit register.Result) {
	const mostFactor, mostUneven = 1.45, 1.4
	_, stretches := fit.AtlasFromScan.Inverse().Polar()
	if most, least := stretches[0], stretches[2]; most > mostFactor || least < 1/mostFactor || most > mostUneven*least {
		j.Add(Doubtful, "the head is %.0f%% to %.0f%% of the atlas's size: check the scan's voxel sizes", 100*least, 100*most)
	}
}

// OfMorph judges a morph.
func OfMorph(q morph.Quality) Judgement {
	j := New()
	j.atLeast(q.Correlation, floor{0.65, 0.55}, "even after the morph the scan matches the atlas poorly (%.2f)", q.Correlation)
	if q.Folds > 0 {
		j.Add(Doubtful, "the warp folds at %d voxels", q.Folds)
	}
	return j
}
