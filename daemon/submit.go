package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"atlasd/daemon/internal/confine"
	"atlasd/daemon/internal/dispatch"
	"atlasd/daemon/internal/event"
	"atlasd/daemon/internal/group"
	"atlasd/daemon/internal/job"
	"atlasd/internal/pipeline"
)

// Submission is a group's scans, and where their results go.
type Submission struct {
	// Inputs are image files, folders of DICOM or image files, or BIDS datasets.
	Inputs []string
	Out    string
	// Progress, if set, is called whenever a scan is finished.
	Progress func(finished, total int)
}

// Group is the outcome of a submission.
type Group = group.Group

// Submit queues scans behind those of the scanners, waits for them, and writes
// the group's table and BIDS derivatives. Scans that have a result are not done
// again, so a submission that was interrupted can simply be repeated. It sets
// the process's umask.
func Submit(ctx context.Context, config Config, submission Submission) (*Group, error) {
	config, err := config.resolved("")
	if err != nil {
		return nil, err
	}
	if _, err := confine.Restrict(config.Group); err != nil {
		return nil, err
	}
	if submission.Out, err = filepath.Abs(submission.Out); err != nil {
		return nil, err
	}
	jobs, err := group.Find(ctx, submission.Inputs, submission.Out, config.Series)
	if err != nil {
		return nil, err
	}
	q, err := config.dial()
	if err != nil {
		return nil, err
	}
	defer q.Close()
	state, err := os.MkdirTemp("", "atlasd-submit-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(state)

	t := &tally{total: len(jobs), progress: submission.Progress, members: map[string]group.Member{}, changed: make(chan struct{}, 1)}
	dispatcher, err := dispatch.Open(dispatch.Options{Queue: q, State: state, Root: submission.Out, Submitted: true, Observe: t.observe})
	if err != nil {
		return nil, err
	}
	if err := hear(q, func(news job.News) { dispatcher.Hear(ctx, news) }); err != nil {
		return nil, err
	}
	for _, j := range jobs {
		if err := cmp.Or(ctx.Err(), dispatcher.Accept(ctx, j.Scan, j.Refusal)); err != nil {
			return nil, err
		}
	}
	if err := t.wait(ctx, dispatcher); err != nil {
		return nil, err
	}
	return t.write(submission.Out)
}

// tally follows the jobs of a submission.
type tally struct {
	total    int
	progress func(finished, total int)
	changed  chan struct{}

	mu      sync.Mutex
	members map[string]group.Member // those that are finished, by id
}

func (t *tally) observe(j job.Job, news job.News) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch news.Event {
	case event.JobQueued:
		delete(t.members, j.ID())
	case event.JobDone, event.JobUnchanged, event.JobDropped, event.JobRefused:
		t.members[j.ID()] = group.Member{Job: j, Failure: news.Reason}
	default:
		return
	}
	if t.progress != nil {
		t.progress(len(t.members), t.total)
	}
	select {
	case t.changed <- struct{}{}:
	default:
	}
}

func (t *tally) wait(ctx context.Context, dispatcher *dispatch.Dispatcher) error {
	ticks := time.Tick(tickInterval)
	for dispatcher.Unfinished() > 0 {
		select {
		case <-t.changed:
		case <-ticks:
			if err := dispatcher.Reconcile(ctx).StateErr; err != nil {
				return err
			}
		case <-ctx.Done():
			return errors.New("interrupted: the queued scans go on; submit them again to finish the group")
		}
	}
	return nil
}

func (t *tally) write(out string) (*Group, error) {
	t.mu.Lock()
	members := slices.Collect(maps.Values(t.members))
	t.mu.Unlock()
	if !slices.ContainsFunc(members, func(m group.Member) bool { return m.Failure == "" }) {
		return nil, fmt.Errorf("no scan was taken on: %s (see inputs and outputs under [submit] in the settings)", members[0].Failure)
	}
	return group.Write(out, members, pipeline.Version())
}
