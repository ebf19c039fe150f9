package dispatch

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"atlasd/daemon/internal/job"
	"atlasd/daemon/internal/live"
	"atlasd/internal/pipeline"
	"atlasd/internal/resultdir"
)

// Expire removes the results of watched scans that were finished before a
// time, and returns their ids. It follows no link, and leaves others' files.
func (d *Dispatcher) Expire(ctx context.Context, before time.Time) (removed []string, err error) {
	var names []string
	err = fs.WalkDir(os.DirFS(d.options.Root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == resultdir.ResultFile && entry.Type().IsRegular() {
			names = append(names, filepath.Dir(path))
		}
		return ctx.Err()
	})
	for _, name := range names {
		if ctx.Err() != nil {
			break
		}
		id, removeErr := d.expire(name, before)
		if err = errors.Join(err, removeErr); id != "" && removeErr == nil {
			removed = append(removed, id)
		}
	}
	return removed, errors.Join(err, d.forgetRemoved(ctx))
}

func (d *Dispatcher) expire(name string, before time.Time) (id string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	dir := filepath.Join(d.options.Root, name)
	if info, err := os.Stat(filepath.Join(dir, resultdir.ResultFile)); err != nil || !info.ModTime().Before(before) {
		return "", nil
	}
	result, err := pipeline.ReadResult(dir)
	if err != nil || !job.Watched(result) || d.pending.byID[job.Owner(result)] != nil {
		return "", nil
	}
	if err := cmp.Or(live.Remove(dir), resultdir.Remove(dir)); err != nil {
		return "", err
	}
	// The folders above may be named after the patient. Remove fails on one that is not empty.
	for name = filepath.Dir(name); name != "." && os.Remove(filepath.Join(d.options.Root, name)) == nil; {
		name = filepath.Dir(name)
	}
	return job.Owner(result), d.ledger.recent.remove(job.Owner(result))
}

// forgetRemoved drops from the exams the scans that have no result any more.
func (d *Dispatcher) forgetRemoved(ctx context.Context) error {
	exams, err := os.ReadDir(d.ledger.exams)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, exam := range exams {
		if ctx.Err() == nil {
			err = errors.Join(err, d.forget(d.ledger.exam(exam.Name())))
		}
	}
	return err
}

func (d *Dispatcher) forget(exam shelf) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	members, err := exam.jobs()
	for _, j := range members {
		if result, _ := j.Published(); result == nil && d.pending.byID[j.ID()] == nil {
			err = errors.Join(err, exam.remove(j.ID()))
		}
	}
	os.Remove(string(exam)) // if it is empty
	return err
}
