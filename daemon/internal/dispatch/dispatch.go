// Package dispatch turns scans into jobs and follows each until its result is
// whole. It names result folders, pairs scans with their exam's T1, and queues
// again whatever the queue has lost.
package dispatch

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"atlasd/daemon/internal/event"
	"atlasd/daemon/internal/job"
	"atlasd/daemon/internal/queue"
	"atlasd/daemon/internal/watch"
	"atlasd/internal/pipeline"
	"atlasd/internal/series"
)

// Queue is what a dispatcher needs of a [queue.Queue].
type Queue interface {
	Push(ctx context.Context, lane queue.Lane, id string, job []byte) error
	Depth(ctx context.Context, lane queue.Lane) (int, error)
}

// Options configure a [Dispatcher].
type Options struct {
	Queue     Queue
	State     string // a folder for the dispatcher alone
	Root      string // the folder of results
	HashNames bool
	Submitted bool
	// Observe is told what happens to each job, in order. It must be quick, and must not call the dispatcher.
	Observe func(job.Job, job.News)
	// Bypass, if set, is given the urgent jobs that the queue does not take.
	Bypass func(job.Job)
}

// Dispatcher is safe for several goroutines.
type Dispatcher struct {
	options Options

	mu       sync.Mutex
	ledger   *ledger
	pending  *pending
	queueErr error // of the last exchange
	stateErr error // of the last write
	audited  time.Time
}

// Open resumes the work recorded in the state folder. [Dispatcher.Reconcile] queues it.
func Open(options Options) (*Dispatcher, error) {
	d := &Dispatcher{options: options, ledger: newLedger(options.State), pending: newPending()}
	recent, err := d.ledger.recent.jobs()
	if err != nil {
		return nil, err
	}
	for _, j := range recent {
		d.ledger.recentIDs = append(d.ledger.recentIDs, j.ID())
	}
	unfinished, err := d.ledger.pending.jobs()
	for _, j := range unfinished {
		j.Root = options.Root
		d.pending.add(&entry{Job: j, saved: true})
	}
	return d, err
}

// Recent returns the last jobs to finish, and those that have not.
func (d *Dispatcher) Recent() (finished, unfinished []job.Job, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.pending.byID {
		unfinished = append(unfinished, e.Job)
	}
	finished, err = d.ledger.recent.jobs()
	return finished, unfinished, err
}

// Accept takes on a scan. After an error the work goes ahead, but would not survive a crash.
func (d *Dispatcher) Accept(ctx context.Context, scan watch.Scan, refusal job.Refusal) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	j := d.newJob(scan)
	j.Refusal = refusal
	return d.plan(ctx, j)
}

// Place returns the job that a scan still arriving would get now, for its folder and its T1.
func (d *Dispatcher) Place(scan watch.Scan) (j job.Job) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if j = d.newJob(scan); j.NeedsT1() {
		j.T1, _ = d.bestT1(scan.Exam) // Accept will report a state that cannot be read
	}
	return j
}

func (d *Dispatcher) newJob(scan watch.Scan) job.Job {
	j := job.Job{Scan: scan, Root: d.options.Root, Submitted: d.options.Submitted}
	j.Name = d.name(j)
	return j
}

// name chooses a result folder: the one that the scan has already, else its own name unless that is taken.
func (d *Dispatcher) name(j job.Job) string {
	if e := d.pending.byID[j.ID()]; e != nil {
		return e.Name
	}
	if d.options.HashNames {
		return j.ID()
	}
	plain, suffixed := j, j
	plain.Name, suffixed.Name = j.Scan.Name, j.Scan.Name+"_"+j.ID()
	if result, _ := suffixed.Published(); result != nil || d.pending.names[plain.Name] {
		return suffixed.Name
	}
	if result, err := pipeline.ReadResult(plain.Dir()); errors.Is(err, fs.ErrNotExist) || err == nil && job.Owner(result) == j.ID() {
		return plain.Name
	}
	return suffixed.Name
}

// plan makes a job pending, unless that work is pending or done.
func (d *Dispatcher) plan(ctx context.Context, j job.Job) error {
	if err := d.pair(&j); err != nil {
		d.stateErr = err
		return err
	}
	result, revision := j.Published()
	old := d.pending.byID[j.ID()]
	switch {
	case old == nil && !j.Held && j.Repeats(result):
		j.Revision = revision
		d.options.Observe(j, j.News(event.JobUnchanged).Giving(result))
		return d.joinExam(ctx, j)
	case old != nil && old.asks(j):
		return d.advance(ctx, old)
	case old != nil:
		d.pending.remove(old)
	}
	j.Revision, j.Lane = max(revision+1, old.nextRevision()), d.lane(j)
	e := &entry{Job: j}
	d.pending.add(e)
	news := j.News(event.JobQueued)
	if j.Held {
		news.Reason = "it waits for the exam's T1"
	}
	d.options.Observe(j, news)
	return d.advance(ctx, e)
}

// Past these numbers of scans that wait for their targets, more of them are a
// batch that someone has copied in, and not a scanner at work.
const (
	urgentFiles  = 2
	urgentSeries = 8
)

func (d *Dispatcher) lane(j job.Job) queue.Lane {
	limit := urgentFiles
	if j.Scan.Scanner != "" {
		limit = urgentSeries
	}
	switch {
	case j.Scan.Kind == series.BOLD && j.Aligns():
		return queue.Network
	case j.Submitted || j.Scan.Backlog || len(d.pending.urgent) >= limit:
		return queue.Backlog
	}
	return queue.Scanner
}

// advance records and queues a job, where that is yet to be done.
func (d *Dispatcher) advance(ctx context.Context, e *entry) (err error) {
	if !e.saved {
		err = d.ledger.pending.put(e.Job)
		e.saved, d.stateErr = err == nil, err
	}
	if e.queued || !e.active() {
		return err
	}
	urgent := e.Lane == queue.Scanner && d.options.Bypass != nil
	// The queue is likely to share the state's full disk, and would be slow to say so.
	if d.queueErr == nil && (e.saved || !urgent) {
		d.queueErr = d.push(ctx, e.Job)
		e.queued = d.queueErr == nil
	}
	if urgent && !e.queued {
		d.options.Bypass(e.Job)
	}
	return err
}

// pushTimeout is the longest that a silent queue holds up the operator.
const pushTimeout = 500 * time.Millisecond

func (d *Dispatcher) push(ctx context.Context, j job.Job) error {
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	message, err := j.Encode()
	if err != nil {
		return err
	}
	return d.options.Queue.Push(ctx, j.Lane, j.Key(), message)
}

// Hear takes a worker's news, and ignores all that is not about a pending job.
func (d *Dispatcher) Hear(ctx context.Context, news job.News) {
	d.mu.Lock()
	defer d.mu.Unlock()
	e := d.pending.byID[news.ID]
	if e == nil || e.reported || e.Key() != news.Key {
		return
	}
	switch news.Event {
	case event.JobDone:
		d.finish(ctx, e, news)
		return
	case event.JobTargets, event.JobPostponed:
		delete(d.pending.urgent, e.ID())
	case event.JobDropped, event.JobRefused:
		e.refused = news.Event == event.JobRefused
		d.park(ctx, e)
	}
	d.options.Observe(e.Job, news)
}

// finish lets go of a job whose result is whole. If the state cannot be
// written the job stays, and is finished by a later [Dispatcher.Reconcile].
func (d *Dispatcher) finish(ctx context.Context, e *entry, news job.News) {
	if !e.reported {
		e.reported = true
		d.options.Observe(e.Job, news)
	}
	d.pending.remove(e)
	if d.stateErr = d.joinExam(ctx, e.Job); d.stateErr == nil {
		d.stateErr = d.ledger.retire(e.ID())
	}
	if d.stateErr != nil {
		d.pending.add(e)
	}
}

// park sets a job aside until its files are back as they were, or it is replaced.
func (d *Dispatcher) park(ctx context.Context, e *entry) {
	e.parked, e.queued = time.Now(), false
	delete(d.pending.urgent, e.ID())
	if e.IsT1() {
		d.stateErr = cmp.Or(d.pairAgain(ctx, e.Scan.Exam), d.stateErr)
	}
}

// Unfinished returns the number of jobs that a worker is still to finish.
func (d *Dispatcher) Unfinished() (n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.pending.byID {
		if e.parked.IsZero() {
			n++
		}
	}
	return n
}
