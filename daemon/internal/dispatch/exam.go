package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"atlasd/daemon/internal/job"
	"atlasd/internal/verdict"
)

// pair gives a job the best T1 of its exam, or holds it while one is being aligned.
func (d *Dispatcher) pair(j *job.Job) (err error) {
	j.T1, j.Held = job.T1{}, false
	if !j.NeedsT1() {
		return nil
	}
	for _, e := range d.pending.byExam[j.Scan.Exam] {
		if e.IsT1() && e.active() && e.ID() != j.ID() {
			j.Held = true
			return nil
		}
	}
	j.T1, err = d.bestT1(j.Scan.Exam)
	return err
}

// bestT1 chooses by verdict, then the later series, then the later name, so
// that the order of arrival makes no difference. It may find none.
func (d *Dispatcher) bestT1(exam string) (job.T1, error) {
	members, err := d.ledger.exam(exam).jobs()
	slices.SortFunc(members, func(a, b job.Job) int {
		return cmp.Or(cmp.Compare(b.Scan.Number, a.Scan.Number), cmp.Compare(b.Scan.Name, a.Scan.Name), cmp.Compare(b.ID(), a.ID()))
	})
	var best job.T1
	for _, member := range members {
		if !member.IsT1() {
			continue
		}
		switch result := member.AsT1().Result(); {
		case result == nil:
		case result.Verdict == verdict.OK:
			return member.AsT1(), nil
		case result.Verdict == verdict.Doubtful && best == job.T1{}:
			best = member.AsT1()
		}
	}
	return best, err
}

// joinExam records a finished scan for the scans of its exam that come later.
func (d *Dispatcher) joinExam(ctx context.Context, j job.Job) error {
	switch {
	case j.IsT1():
		j.Scan.Files = nil // only its result is needed
		return cmp.Or(d.ledger.exam(j.Scan.Exam).put(j), d.pairAgain(ctx, j.Scan.Exam))
	case j.NeedsT1():
		return d.ledger.exam(j.Scan.Exam).put(j)
	case j.Scan.Exam != "":
		return d.ledger.exam(j.Scan.Exam).remove(j.ID())
	}
	return nil
}

// pairAgain does anew the scans of an exam that would now get another T1.
func (d *Dispatcher) pairAgain(ctx context.Context, exam string) error {
	members, err := d.ledger.exam(exam).jobs()
	members = slices.DeleteFunc(members, func(j job.Job) bool {
		// What retention or a person has removed stays removed, and what cannot be read again stays as it is.
		result, _ := j.Published()
		return result == nil || d.pending.byID[j.ID()] != nil || j.NeedsT1() && j.Scan.Changed()
	})
	for _, e := range d.pending.byExam[exam] {
		members = append(members, e.Job)
	}
	for _, j := range members {
		paired := j
		if err = errors.Join(err, d.pair(&paired)); paired.T1 != j.T1 && !paired.Held || j.Held && !paired.Held {
			err = errors.Join(err, d.plan(ctx, j))
		}
	}
	return err
}
