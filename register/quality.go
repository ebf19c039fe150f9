package register

import (
	"atlasd/geom"
)

// Quality holds the evidence for a fit.
type Quality struct {
	// Correlation is that of the scan and the atlas over its mask, from -1 to 1.
	Correlation float64 `json:"correlation"`
	// Information is their mutual information where they overlap, in nats.
	Information float64 `json:"information"`
	// PatchMatch is the mean squared correlation of 8 mm patches in place, from 0 to 1.
	PatchMatch float64 `json:"patch_match"`
	// PatchShift is the root mean square of the shifts at which they would match best, in
	// voxels of the search (2 mm, or the atlas's if those are larger). Chance gives more than 3.
	PatchShift float64 `json:"patch_shift"`
	// PatchAgreement is how well the patches within the mask match in place, as a share of how well
	// they do at their best shifts. Since it is a share, it depends little on contrast and noise.
	PatchAgreement float64 `json:"patch_agreement"`
	// Coverage is the share of the atlas's mask that lies within the scan.
	Coverage float64 `json:"coverage"`
}

func (r *run) judge(v view, scanFromModel geom.Affine) fit {
	q := Quality{Coverage: r.coverage(scanFromModel)}
	agreement := func(energy Energy) float64 {
		return -r.energy(v.brain.cloud(fine, brainPoints, energy), r.levels.images[fine], scanFromModel)
	}
	q.Correlation = agreement(Correlation)
	if q.Information = agreement(MutualInformation); v.missing == nil {
		q.Information /= max(q.Coverage, 0.01)
	}
	r.model.patches.summarise(&q, r.matchPatches(v, scanFromModel))
	return fit{scanFromModel, q, v}
}

// coverage counts a part of the scan that has been filled with zeros as missing too.
func (r *run) coverage(scanFromModel geom.Affine) float64 {
	seen, brain, covered := r.seenUnder(medium, scanFromModel), r.model.depths.brain, 0
	for _, i := range brain {
		if seen != nil && seen.Data[i] > 2*flatFloor {
			covered++
		}
	}
	return float64(covered) / float64(max(len(brain), 1))
}
