package dispatch

import (
	"time"

	"atlasd/daemon/internal/job"
	"atlasd/daemon/internal/queue"
)

// entry is a job without a result yet. Its Job never changes.
type entry struct {
	job.Job
	saved    bool      // it is in the ledger
	queued   bool      // the queue has taken it
	parked   time.Time // when a worker turned it down
	refused  bool      // and did so because of its own settings
	reported bool      // it is done, and only the ledger does not say so
}

// active reports whether the job belongs in the queue.
func (e *entry) active() bool { return !e.Held && e.parked.IsZero() && !e.reported }

// nextRevision returns the least revision for a job that replaces this one, which may be nil.
func (e *entry) nextRevision() int {
	switch {
	case e == nil:
		return 1
	case e.Held: // no worker has seen it
		return e.Revision
	}
	return e.Revision + 1
}

// asks reports whether another job is the same request.
func (e *entry) asks(j job.Job) bool {
	j.Revision = e.Revision
	return e.Held == j.Held && e.Key() == j.Key()
}

// pending indexes the entries.
type pending struct {
	byID   map[string]*entry
	byExam map[string]map[string]*entry
	names  map[string]bool
	urgent map[string]bool // the ids of those for whose targets an operator waits
}

func newPending() *pending {
	return &pending{map[string]*entry{}, map[string]map[string]*entry{}, map[string]bool{}, map[string]bool{}}
}

func (p *pending) add(e *entry) {
	p.byID[e.ID()], p.names[e.Name] = e, true
	if e.Lane == queue.Scanner && e.active() {
		p.urgent[e.ID()] = true
	}
	if exam := e.Scan.Exam; exam != "" {
		if p.byExam[exam] == nil {
			p.byExam[exam] = map[string]*entry{}
		}
		p.byExam[exam][e.ID()] = e
	}
}

func (p *pending) remove(e *entry) {
	delete(p.byID, e.ID())
	delete(p.names, e.Name)
	delete(p.urgent, e.ID())
	delete(p.byExam[e.Scan.Exam], e.ID())
	if len(p.byExam[e.Scan.Exam]) == 0 {
		delete(p.byExam, e.Scan.Exam)
	}
}
