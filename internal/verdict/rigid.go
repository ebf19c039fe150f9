package verdict

import "atlasd/register"

// OfRigid judges a rigid fit by mutual information between two scans that should be one person's.
// Such scans' patches match by 0.3 or more in any contrast, and different people's by 0.22 or less.
func OfRigid(fit register.Result) Judgement {
	j, q := New(), fit.Quality
	j.atLeast(q.PatchMatch, floor{0.28, 0.24}, "the two scans match poorly in their details (%.2f): they may not show the same head", q.PatchMatch)
	j.atLeast(q.Coverage, floor{0.25, 0.05}, "the two scans overlap by only %.0f%%, which may not fix their angle", 100*q.Coverage)
	return j
}
