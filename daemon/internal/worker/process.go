package worker

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"syscall"
	"time"

	"atlasd/daemon/internal/event"
	"atlasd/daemon/internal/job"
	"atlasd/daemon/internal/queue"
	"atlasd/device"
	"atlasd/internal/connectome"
	"atlasd/internal/pipeline"
	"atlasd/internal/target"
	"atlasd/internal/verdict"
)

// describe turns a job into the pipeline's.
func (w *Worker) describe(j job.Job) pipeline.Job {
	return pipeline.Job{
		Dir: j.Dir(), Origin: j.Origin(), Started: time.Now(), Targets: w.settings.Load().Targets,
		Unchanged: func() error {
			if j.Aligns() && j.Scan.Changed() {
				return errChanged
			}
			return w.allow(j) // a link may have been put in the way meanwhile
		},
		OnTargets: func(sheet *target.Sheet) {
			news := j.News(event.JobTargets)
			news.Verdict, news.Reasons = sheet.Verdict, sheet.Reasons
			news.Targets, _ = json.Marshal(sheet) // without them the console reads the file
			w.tell(news)
		},
	}
}

// process reads a scan and writes its result, on the CPU if the GPU fails.
func (w *Worker) process(ctx context.Context, j job.Job) (*pipeline.Result, error) {
	spec := w.describe(j)
	scan, err := w.read(j)
	if isPassing(err) && !j.Scan.Changed() {
		return nil, err
	}
	if err != nil {
		return pipeline.Refuse(spec, verdict.Failed, event.Cause(err)).Write(ctx)
	}
	run := w.align
	if j.Lane == queue.Network {
		run = w.analyse
	}
	result, err := run(ctx, j, scan, spec, w.options.Device)
	if !device.IsFault(err) {
		return result, err
	}
	w.tell(j.News(event.GPUFault).Because(event.Cause(err)))
	if w.options.Device == device.GPU {
		return nil, err
	}
	scan.Warnings = append(scan.Warnings, "finished on the CPU after a failure of the "+event.Cause(err))
	return run(ctx, j, scan, spec, device.CPU)
}

// isPassing reports whether a failure to read is the storage's, and not the file's.
func isPassing(err error) bool {
	return errors.As(err, new(syscall.Errno)) && !errors.Is(err, fs.ErrPermission)
}

func (w *Worker) read(j job.Job) (*pipeline.Scan, error) {
	start := time.Now()
	v := w.borrow(j.Scan)
	if v == nil {
		var err error
		if v, _, err = j.Scan.Read(); err != nil {
			return nil, err
		}
	}
	scan := pipeline.NewScan(v, j.Scan.Info)
	scan.ReadTime, scan.Doubt = time.Since(start), j.Scan.Doubt
	if j.Scan.Note != "" {
		scan.Warnings = append(scan.Warnings, j.Scan.Note)
	}
	return scan, nil
}

// align holds the device only to compute, so that the writing overlaps the next scan's turn.
func (w *Worker) align(ctx context.Context, j job.Job, scan *pipeline.Scan, spec pipeline.Job, kind device.Kind) (*pipeline.Result, error) {
	var output *pipeline.Output
	err := w.engines.foreground(ctx, kind, j.Lane == queue.Scanner, func(ctx context.Context, e *engine) (err error) {
		output, err = compute(ctx, e, j, scan, spec)
		return err
	})
	if err != nil {
		return nil, err
	}
	return output.Write(ctx)
}

// analyse turns a BOLD run into a network, on a device of its own that gives way to all other work.
func (w *Worker) analyse(ctx context.Context, j job.Job, scan *pipeline.Scan, spec pipeline.Job, kind device.Kind) (*pipeline.Result, error) {
	e, err := w.engines.background(kind)
	if err != nil {
		return nil, err
	}
	defer e.close()
	spec.Targets, spec.OnTargets = nil, nil // the run is over, and its T1 has given the numbers
	spec.Extra = func(ctx context.Context, dir string, fit *pipeline.Alignment) (verdict.Judgement, error) {
		return connectome.FromBOLD(ctx, e.device, scan.Volume, fit, w.options.Network, dir)
	}
	output, err := compute(ctx, e, j, scan, spec)
	if err != nil {
		return nil, err
	}
	return output.Write(ctx)
}

func compute(ctx context.Context, e *engine, j job.Job, scan *pipeline.Scan, spec pipeline.Job) (*pipeline.Output, error) {
	if j.T1 == (job.T1{}) {
		return e.Compute(ctx, scan, spec)
	}
	t1, err := openT1(e, j.T1)
	if device.IsFault(err) {
		return nil, err
	}
	if err != nil {
		unpaired := *scan.Volume
		unpaired.Warnings = append(unpaired.Warnings, "the result of the exam's T1 cannot be used: "+event.Cause(err))
		scan = new(*scan)
		scan.Volume, j.T1 = &unpaired, job.T1{}
	}
	spec.T1, spec.Origin = t1, j.Origin()
	return e.Compute(ctx, scan, spec)
}

// openT1 always goes to the T1's folder, so that a result is the same on whichever worker it is made.
func openT1(e *engine, t1 job.T1) (*pipeline.Alignment, error) {
	alignment, err := e.Open(t1.Dir)
	if err == nil && t1.Result() == nil {
		return nil, errors.New("it has been replaced")
	}
	return alignment, err
}
