package verdict

import "atlasd/register"

// OfRigid judges a rigid fit by mutual information between two scans that should be one person's.
// Across contrasts, such scans' patches match by 0.3 or more, and different people's by 0.22 or less.
func OfRigid(fit register.Result) Judgement {
	j, q := New(), fit.Quality
	j.atLeast(q.PatchMatch, floor{0.28, 0.24}, "the two scans match poorly in their details (%.2f): they may not show the same head", q.PatchMatch)
	j.atLeast(q.Coverage, floor{0.25, 0.05}, "the two scans overlap by only %.0f%%, which may not fix their angle", 100*q.Coverage)
	return j
}

// OfRevisit is [OfRigid] for two T1s from different visits. In one contrast, the same
// person's patches match by 0.88 or more, and different people's by about 0.3.
func OfRevisit(fit register.Result) Judgement {
	j, q := New(), fit.Quality
	j.atLeast(q.PatchMatch, floor{0.6, 0.42}, "the two visits match poorly in their details (%.2f): they may not be T1s of the same person", q.PatchMatch)
	return j
}
