package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"atlasd/daemon/internal/event"
	"atlasd/daemon/internal/job"
	"atlasd/daemon/internal/queue"
	"atlasd/device"
	"atlasd/internal/imagefile"
	"atlasd/internal/pipeline"
	"atlasd/internal/verdict"
)

// How long a job that is given back waits: for what passes by itself, and for what needs a person.
const (
	shortDelay = time.Second
	longDelay  = 30 * time.Second
)

var (
	errChanged = errors.New("its files have changed or gone")
	errInput   = errors.New("its files lie outside the folders that this worker may read")
	errOutput  = errors.New("its result would lie outside the folders that this worker may write")
	errWaiting = errors.New("there is no room on the disk yet")
)

// do works on a job, tells the outcome, and returns what the queue is to do with it.
func (w *Worker) do(ctx context.Context, j job.Job) (done bool, delay time.Duration) {
	result, err := w.obtain(ctx, j)
	switch {
	case err == nil:
		w.tell(j.News(event.JobDone).Giving(result))
		return true, 0
	case ctx.Err() != nil:
		return false, 0
	case errors.Is(err, errChanged):
		w.tell(j.News(event.JobDropped).Because(errChanged.Error()))
		return true, 0
	case errors.Is(err, errInput), errors.Is(err, errOutput):
		w.tell(j.News(event.JobRefused).Because(err.Error()))
		return true, 0
	case errors.Is(err, errWaiting) && j.Lane != queue.Scanner:
		sleep(ctx, shortDelay) // and not race through the whole backlog
		return false, 0
	case errors.Is(err, errWaiting), errors.Is(err, errClaimed):
		return false, shortDelay
	}
	w.tell(j.News(event.JobPostponed).Because(event.Cause(err)))
	if isFull(err) || device.IsFault(err) || errors.Is(err, errNoGPU) {
		return false, shortDelay
	}
	return false, longDelay
}

// obtain returns a job's result, which it makes unless that has been done.
func (w *Worker) obtain(ctx context.Context, j job.Job) (*pipeline.Result, error) {
	if err := w.allow(j); err != nil {
		return nil, err
	}
	if !w.disk.admit(j) {
		return nil, errWaiting
	}
	claim, err := w.claim(j)
	if err != nil {
		return nil, err
	}
	if result := j.Done(); result != nil {
		claim.release()
		return result, nil
	}

	result, err := w.attempt(ctx, j, claim)
	switch {
	case device.IsFault(err):
		claim.abandon() // so that a scan that no GPU can take is set aside in the end
	case errors.Is(err, errNoGPU):
		claim.excuse()
	default:
		claim.release()
	}
	w.noteDisk(j, err)
	return result, err
}

// allow checks a job against the configured folders, as anyone with the queue's credentials can send one.
func (w *Worker) allow(j job.Job) error {
	settings := w.settings.Load()
	var files []string
	for _, file := range j.Scan.Files {
		files = append(files, imagefile.Files(file)...) // both halves of a pair
	}
	switch {
	case !settings.Outputs.Hold(j.Root, j.Dir()), j.T1.Dir != "" && !settings.Outputs.Hold(j.T1.Dir):
		return errOutput
	case j.Aligns() && !settings.Inputs.Hold(files...):
		return errInput
	}
	return nil
}

// suspectAfter is the number of deaths after which a job runs alone.
const suspectAfter = 2

func (w *Worker) attempt(ctx context.Context, j job.Job, claim *claim) (*pipeline.Result, error) {
	if !j.Aligns() {
		return pipeline.Refuse(w.describe(j), j.Refusal.Verdict, j.Refusal.Reason).Write(ctx)
	}
	if j.Scan.Changed() {
		return nil, errChanged
	}
	if claim.deaths >= w.options.Attempts {
		reason := fmt.Sprintf("set aside: its worker died or lost the GPU in each of %d attempts", claim.deaths)
		w.tell(j.News(event.JobSetAside).Because(reason))
		return pipeline.Refuse(w.describe(j), verdict.Failed, reason).Write(ctx)
	}
	if claim.deaths >= suspectAfter {
		w.alone.Lock()
		defer w.alone.Unlock()
	} else {
		w.alone.RLock()
		defer w.alone.RUnlock()
	}
	claim.begin()
	w.tell(j.News(event.JobStarted))
	return w.process(ctx, j)
}
