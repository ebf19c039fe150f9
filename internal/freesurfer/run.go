package freesurfer

import (
	"context"
	"math"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/verdict"
	"atlasd/morph"
	"atlasd/register"
	"atlasd/transform"
	"atlasd/volume"
)

// Result says how a job went.
type Result struct {
	verdict.Judgement
	Warnings []string    `json:"warnings"`
	Notes    []string    `json:"notes"`
	Device   device.Kind `json:"device"`
	// Output is empty after a failed fit, for which nothing is written.
	Output        string            `json:"output"`
	AtlasFromScan geom.Affine       `json:"atlas_from_scan"`
	Affine        *register.Quality `json:"affine,omitempty"`
	Morph         *morph.Quality    `json:"morph,omitempty"`
}

// Run does the job and writes its output.
func (in *Inputs) Run(ctx context.Context, dev *device.Device) (*Result, error) {
	result := &Result{Judgement: verdict.New(), Warnings: append([]string{}, in.scan.Warnings...), Notes: in.job.Notes, Device: dev.Kind()}
	if in.scan.SidesUncertain {
		result.Add(verdict.Doubtful, "the scan's header does not tell left from right")
	}
	scan := dev.Upload(in.scan)
	defer scan.Free()

	out := &transform.Registration{Spaces: in.spaces()}
	// Even with a start, the search is what shows whether the scan fits the atlas at all.
	err := in.findAffine(ctx, scan, result)
	if err == nil && in.job.Program == CARegister && result.Verdict != verdict.Failed {
		out.Field, err = in.findMorph(ctx, scan, result)
	}
	if err != nil || result.Verdict == verdict.Failed {
		return result, err
	}
	out.FixedFromMoving, out.Labels, result.Output = result.AtlasFromScan, in.atlas.Labels, in.job.Out
	return result, transform.Write(in.job.Out, out, transform.WriteOptions{Format: in.job.format})
}

func (in *Inputs) spaces() transform.Spaces {
	fixed := in.atlas.Grid()
	if in.atlas.Priors != nil {
		fixed = in.atlas.Priors.Grid()
	}
	return transform.Spaces{
		Moving: transform.Space{Grid: in.scan.Grid, Name: in.job.Scan},
		Fixed:  transform.Space{Grid: fixed, Name: in.job.Atlas},
	}
}

func (in *Inputs) findAffine(ctx context.Context, scan *device.Image, result *Result) error {
	search, err := register.NewSearch(scan.Device(), in.atlas)
	if err != nil {
		return err
	}
	defer search.Close()
	var opts register.Options
	if in.atlas.Likeliest != nil {
		opts.Energy = register.LogLikelihood
	}
	if in.job.rigid {
		opts.DOF = 6
	}
	if in.start != nil {
		opts.Start = &in.start.FixedFromMoving
	}
	found, err := search.Run(ctx, scan, opts)
	if err != nil {
		return err
	}
	result.AtlasFromScan, result.Affine = found.AtlasFromScan, &found.Quality
	result.Merge(verdict.OfAffine(found))
	return nil
}

// findMorph returns the field on the nodes of the whole atlas.
func (in *Inputs) findMorph(ctx context.Context, scan *device.Image, result *Result) (*transform.Field, error) {
	morpher, err := morph.New(scan.Device(), in.atlas)
	if err != nil {
		return nil, err
	}
	defer morpher.Close()
	opts := in.morphOptions()
	if in.start != nil && in.start.Field != nil {
		result.AtlasFromScan, opts.Start = in.start.FixedFromMoving, transform.UploadField(scan.Device(), in.start.Field)
		defer opts.Start.Free()
	}
	found, err := morpher.Run(ctx, scan, result.AtlasFromScan, opts)
	if err != nil {
		return nil, err
	}
	defer found.Warp.Free()
	result.Morph = &found.Quality
	result.Merge(verdict.OfMorph(found.Quality))
	onNodes := found.Warp.Onto(in.nodes())
	defer onNodes.Free()
	field, err := onNodes.Download()
	if err != nil {
		return nil, err
	}
	if left := unfold(field); left > 0 {
		result.Add(verdict.Doubtful, "the morph folds at %d nodes", left)
	}
	return field, nil
}

func (in *Inputs) morphOptions() morph.Options {
	opts := morph.DefaultOptions()
	if in.atlas.Likeliest != nil {
		opts.Weights.Likelihood = morph.UsualLikelihood
	}
	if in.job.smoothness > 0 {
		opts.Weights.Smoothness *= in.job.smoothness
	}
	// As in FreeSurfer, it is the coarse levels that are left out.
	if n := in.job.levels; n > 0 && n < len(opts.Levels) {
		opts.Levels = opts.Levels[len(opts.Levels)-n:]
	}
	for i, level := range opts.Levels {
		if in.job.iterations > 0 {
			opts.Levels[i].Iterations = min(level.Iterations, in.job.iterations)
		}
	}
	return opts
}

// nodes returns the grid of the morph's nodes, which mri_ca_label expects to be that of the priors.
func (in *Inputs) nodes() volume.Grid {
	spacing := 2
	if in.atlas.Priors != nil {
		spacing = max(1, int(math.Round(in.atlas.Priors.CellSpacing)))
	}
	return in.spaces().Fixed.Nodes(spacing)
}
