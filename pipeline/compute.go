package pipeline

import (
	"context"
	"errors"
	"sync"
	"time"

	"atlasd/device"
	"atlasd/internal/format"
	"atlasd/internal/resultdir"
	"atlasd/pipeline/align"
	"atlasd/pipeline/target"
	"atlasd/pipeline/tissue"
	"atlasd/pipeline/verdict"
)

// Request says what to make of a scan, and where.
type Request struct {
	// Dir is the result folder. Only files of an earlier result are ever removed from it.
	Dir string
	// OneSeries says that any earlier result in Dir is of this very series, perhaps before it was whole.
	OneSeries bool
	// Keeps, if set, may say that an earlier result of the same scan has something that the next will lack.
	Keeps func(earlier, next *Result) bool
	align.Options
	Targets []target.Definition
	// Origin is copied to result.json, to say whose result it is.
	Origin map[string]string
	// Started is when the total time starts. If it is zero, that is when reading began.
	Started time.Time
	// OnTargets, if set, is called as soon as the targets are known, before anything
	// is written. It is not called for a failed fit, and must not change the sheet.
	OnTargets func(*target.Sheet)
	// Unchanged, if set, is asked before the targets are announced and before the result is
	// published. An error from it ends the work, withdraws the targets and is returned as it is.
	Unchanged func() error
	// Fence, if set, is the [resultdir.Writer]'s. It also frees [Engine.Compute] of waiting for Dir:
	// the targets are then written in the background, and are left if the work fails.
	Fence func() error
	// Extra, if set, is called by [Output.Write] unless the fit failed. The files that it puts
	// in dir are published with the rest, and its judgement is merged into the result's.
	Extra func(ctx context.Context, dir string, a *align.Alignment) (verdict.Judgement, error)
}

// Output is a result that has not been written yet. It no longer needs the device.
type Output struct {
	req        Request
	writer     *resultdir.Writer
	announcing sync.WaitGroup
	result     Result
	alignment  *align.Alignment
	sheet      *target.Sheet
	tissue     *tissue.Maps
	images
	// located holds the files of a spectrum's result, which has no alignment.
	located *batch
}

// Refuse returns the result for a scan that is not aligned at all, because it
// cannot be read ([verdict.Failed]) or is not wanted ([verdict.Skipped]).
func Refuse(req Request, v verdict.Verdict, reason string) *Output {
	o := newOutput(req, 0)
	o.result.Add(v, "%s", reason)
	return o
}

func newOutput(req Request, readTime time.Duration) *Output {
	if req.Started.IsZero() {
		req.Started = time.Now().Add(-readTime)
	}
	result := Result{Judgement: verdict.New(), Warnings: []string{}, Device: device.CPU, Version: Version(), Origin: req.Origin}
	o := &Output{req: req, writer: resultdir.NewWriter(req.Dir), result: result}
	o.writer.Fence = req.Fence
	return o
}

// Judgement returns the verdict on the fit.
func (o *Output) Judgement() verdict.Judgement { return o.result.Judgement }

// Compute does all of a request that needs the device, and writes targets.json on the way.
// A scan that does not fit gets a verdict, not an error.
func (e *Engine) Compute(ctx context.Context, scan *Scan, req Request) (*Output, error) {
	release, err := e.reserve(scan)
	if errors.Is(err, format.ErrTooLarge) {
		return Refuse(req, verdict.Failed, err.Error()), nil
	} else if err != nil {
		return nil, err
	}
	defer release()
	o := newOutput(req, scan.ReadTime)
	image := scan.image()
	if scan.Exam.Scout && req.T1 != nil {
		image.Contrast = align.Other // its own morph would be coarser than the T1's
	}
	opts, dropUnused := req.Options, func() {}
	opts.OnMorph = sync.OnceFunc(func() { dropUnused = e.dev.Expect(e.downloads(scan)...) })
	defer func() { dropUnused() }()
	f, err := e.aligner.Fit(ctx, image, opts)
	if err != nil {
		return nil, err
	}
	defer f.Free()
	o.alignment = f.Alignment
	o.result.record(e, scan, f, req.Options)
	if f.Tissue != nil {
		if o.tissue, err = f.Tissue.Maps(f.Scan.Grid); err != nil {
			return nil, err
		}
	}
	if err := o.announce(f, scan.Exam); err != nil {
		return nil, err
	}
	defer o.result.TimingsMS.Resample.addSince(time.Now())
	if o.images, err = e.resample(f); err != nil {
		if req.Fence == nil {
			err = o.retract(err)
		}
		return nil, err
	}
	return o, nil
}

func (o *Output) announce(f *align.Fit, exam target.Exam) error {
	a := o.alignment
	if a.Verdict == verdict.Failed || len(o.req.Targets) == 0 {
		return nil
	}
	started := time.Now()
	subject := subjectOf(a, exam, o.tissue)
	if subject.Warp == nil && f.DeviceWarp != nil {
		var err error
		if subject.Warp, err = coarseWarp(f.DeviceWarp); err != nil {
			return err
		}
	}
	o.sheet = target.Place(o.req.Targets, subject)
	o.sheet.NameFiles()
	o.result.TimingsMS.Targets.addSince(started)
	content, err := resultdir.Encode(o.sheet)
	if err != nil {
		return err
	}
	if err := o.checkInput(); err != nil {
		return err
	}
	if o.req.OnTargets != nil {
		o.req.OnTargets(o.sheet)
	}
	// If the disk is full, Write tries again and reports it.
	result := o.result
	o.writer.Supersedes = func() bool { return o.supersedes(result) }
	o.announcing.Go(func() { _ = o.writer.Announce(TargetsFile, content) })
	if o.req.Fence == nil {
		o.announcing.Wait()
	}
	return nil
}

func (o *Output) checkInput() error {
	if o.req.Unchanged == nil {
		return nil
	}
	return o.req.Unchanged()
}

// retract withdraws the targets of a request that ends with an error, and returns that error.
func (o *Output) retract(cause error) error {
	// What cannot be removed now is listed, and the folder's next writer removes it.
	_ = o.writer.Retract()
	return cause
}
