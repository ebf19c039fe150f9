package pipeline

import (
	"context"
	"fmt"
	"time"

	"atlasd/device"
	"atlasd/internal/resultdir"
	"atlasd/internal/segment"
	"atlasd/internal/target"
	"atlasd/internal/verdict"
)

// Job says what to make of a scan, and where.
type Job struct {
	// Dir is the result folder. Only files of an earlier result are ever removed from it.
	Dir string
	Options
	Targets []target.Definition
	// Origin is copied to result.json, to say whose result it is.
	Origin map[string]string
	// Started is when the total time starts. If it is zero, that is when reading began.
	Started time.Time
	// OnTargets, if set, is called as soon as the targets are known, before anything
	// is written. It is not called for a failed fit, and must not change the sheet.
	OnTargets func(*target.Sheet)
	// Unchanged, if set, is asked before the targets are announced and before the result is
	// published. An error from it ends the job, withdraws the targets and is returned as it is.
	Unchanged func() error
	// Extra, if set, is called by [Output.Write] unless the fit failed. The files that it puts
	// in dir are published with the rest, and its judgement is merged into the result's.
	Extra func(ctx context.Context, dir string, a *Alignment) (verdict.Judgement, error)
}

// Output is a result that has not been written yet. It no longer needs the device.
type Output struct {
	job       Job
	writer    *resultdir.Writer
	result    Result
	alignment *Alignment
	sheet     *target.Sheet
	tissue    *segment.Tissue
	images
}

// Refuse returns the result for a scan that is not aligned at all, because it
// cannot be read ([verdict.Failed]) or is not wanted ([verdict.Skipped]).
func Refuse(job Job, v verdict.Verdict, reason string) *Output {
	o := newOutput(job, 0)
	o.result.Add(v, "%s", reason)
	return o
}

func newOutput(job Job, readTime time.Duration) *Output {
	if job.Started.IsZero() {
		job.Started = time.Now().Add(-readTime)
	}
	result := Result{Judgement: verdict.New(), Warnings: []string{}, Device: device.CPU, Version: Version(), Origin: job.Origin}
	return &Output{job: job, writer: resultdir.NewWriter(job.Dir), result: result}
}

// Compute does all of a job that needs the device, and writes targets.json on the way.
// A scan that does not fit gets a verdict, not an error.
func (e *Engine) Compute(ctx context.Context, scan *Scan, job Job) (*Output, error) {
	o := newOutput(job, scan.ReadTime)
	f, err := e.fit(ctx, scan, job.Options)
	if err != nil {
		return nil, err
	}
	defer f.free()
	o.alignment = f.Alignment
	o.result.record(e, scan, f, job.Options)
	if err := o.announce(scan.Exam); err != nil {
		return nil, err
	}
	defer o.result.TimingsMS.Resample.addSince(time.Now())
	if o.images, err = e.resample(f); err != nil {
		return nil, o.retract(err)
	}
	return o, nil
}

func (o *Output) announce(exam target.Exam) error {
	a := o.alignment
	if a.Verdict == verdict.Failed {
		return nil
	}
	started := time.Now()
	var err error
	if o.tissue, err = a.fitTissue(o.result.Scan.Contrast); err != nil {
		o.result.Warnings = append(o.result.Warnings, fmt.Sprintf("there are no tissue maps: %v", err))
	}
	if len(o.job.Targets) == 0 {
		return nil
	}
	o.sheet = target.Place(o.job.Targets, a.subject(exam, o.tissue))
	o.sheet.NameFiles()
	o.result.TimingsMS.Targets.addSince(started)
	content, err := resultdir.Encode(o.sheet)
	if err != nil {
		return err
	}
	if err := o.checkInput(); err != nil {
		return err
	}
	if o.job.OnTargets != nil {
		o.job.OnTargets(o.sheet)
	}
	// If the disk is full, Write tries again and reports it.
	_ = o.writer.Announce(TargetsFile, content)
	return nil
}

func (o *Output) checkInput() error {
	if o.job.Unchanged == nil {
		return nil
	}
	return o.job.Unchanged()
}

// retract withdraws the targets of a job that ends with an error, and returns that error.
func (o *Output) retract(cause error) error {
	// What cannot be removed now is listed, and the folder's next writer removes it.
	_ = o.writer.Retract()
	return cause
}
