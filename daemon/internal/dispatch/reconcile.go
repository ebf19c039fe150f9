package dispatch

import (
	"context"
	"maps"
	"slices"
	"time"

	"atlasd/daemon/internal/event"
	"atlasd/daemon/internal/queue"
)

const (
	// auditInterval is how often every job is checked, although the queue seems to hold them all.
	auditInterval = time.Minute
	// parkedLimit is how long a job waits for files that have gone. An outage
	// looks the same as a deletion, and may last over a holiday.
	parkedLimit = 14 * 24 * time.Hour
)

// Report is what [Dispatcher.Reconcile] found.
type Report struct {
	Depth    map[queue.Lane]int // of the whole queue, others' jobs included
	QueueErr error
	StateErr error
}

// Reconcile makes up for lost news, lost jobs and failed writes. Call it every second or so.
func (d *Dispatcher) Reconcile(ctx context.Context) Report {
	report := Report{Depth: map[queue.Lane]int{}}
	for _, lane := range queue.Lanes() {
		if report.Depth[lane], report.QueueErr = d.options.Queue.Depth(ctx, lane); report.QueueErr != nil {
			break
		}
	}
	for _, e := range d.doubted(report) {
		if ctx.Err() == nil {
			d.check(ctx, e) // locks for each, so that a new scan never waits for them all
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	report.QueueErr, report.StateErr = d.queueErr, d.stateErr
	return report
}

// Audit has the next [Dispatcher.Reconcile] check every job, as is due when a folder comes back.
func (d *Dispatcher) Audit() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.audited = time.Time{}
}

// doubted returns the jobs that may need attention, oldest first.
func (d *Dispatcher) doubted(report Report) []*entry {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queueErr, d.stateErr = report.QueueErr, nil
	audit := time.Since(d.audited) > auditInterval
	if audit {
		d.audited = time.Now()
	}
	missing := map[queue.Lane]int{}
	for lane, depth := range report.Depth {
		missing[lane] = -depth
	}
	for _, e := range d.pending.byID {
		if e.queued && e.active() {
			missing[e.Lane]++
		}
	}
	entries := slices.DeleteFunc(slices.Collect(maps.Values(d.pending.byID)), func(e *entry) bool {
		switch {
		case audit || !e.saved || e.reported:
			return false
		case !e.parked.IsZero():
			return e.refused || time.Since(e.parked) > auditInterval
		}
		return e.Held || e.queued && missing[e.Lane] <= 0
	})
	slices.SortFunc(entries, func(a, b *entry) int { return a.Scan.Arrived.Compare(b.Scan.Arrived) })
	return entries
}

func (d *Dispatcher) check(ctx context.Context, e *entry) {
	result, gone := e.Done(), false
	if result == nil && d.isParked(e) {
		gone = e.Scan.Changed() // without the lock, as a dead mount may hang
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.pending.byID[e.ID()] != e:
	case result != nil:
		d.finish(ctx, e, e.News(event.JobDone).Giving(result))
	case e.Held:
		d.plan(ctx, e.Job)
	case gone && time.Since(e.parked) > parkedLimit:
		d.pending.remove(e)
		d.ledger.pending.remove(e.ID())
	case !gone:
		e.parked, e.queued, e.reported = time.Time{}, false, false
		d.advance(ctx, e) // the queue ignores a job that it holds
	}
}

func (d *Dispatcher) isParked(e *entry) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !e.parked.IsZero()
}
