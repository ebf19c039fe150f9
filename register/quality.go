package register

import (
	"cmp"

	"atlasd/geom"
	"atlasd/internal/sample"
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
	// Coverage is the share of the atlas's mask that lies within the scan.
	Coverage float64 `json:"coverage"`
}

func (r *run) judge(scanFromModel geom.Affine) fit {
	brain := r.model.brain
	q := Quality{Coverage: r.coverage(scanFromModel)}
	agreement := func(energy Energy) float64 {
		for _, w := range r.best(brain.cloud(fine, brainPoints, energy), r.levels.images[fine], []*start{{Affine: scanFromModel}}, cube{}) {
			return -float64(w.energy)
		}
		return 0
	}
	q.Correlation = agreement(Correlation)
	q.Information = agreement(MutualInformation) / max(q.Coverage, 0.01)
	q.PatchMatch, q.PatchShift = r.model.patches.summarise(r.matchPatches(scanFromModel))
	return fit{scanFromModel, q}
}

// coverage counts a part of the scan that has been filled with zeros as missing too.
func (r *run) coverage(scanFromModel geom.Affine) float64 {
	image, err := r.levels.images[medium].Download()
	if r.err = cmp.Or(r.err, err); r.err != nil {
		return 0
	}
	read, covered := sample.Nearest(image), 0
	for _, p := range r.model.brain.points[:outlinePoints] {
		if read(scanFromModel.Apply(p)) > 2*flatFloor {
			covered++
		}
	}
	return float64(covered) / outlinePoints
}
