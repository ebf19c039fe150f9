package dispatch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"atlasd/daemon/internal/job"
	"atlasd/internal/atomicfile"
	"atlasd/internal/format"
)

// shelf is a folder of the state, with a file for each of some jobs. Finished
// scans are on none that is read at the start, so their number costs nothing.
type shelf string

func (s shelf) path(id string) string { return filepath.Join(string(s), id+".json") }

func (s shelf) put(j job.Job) error {
	content, err := j.Encode()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	if err := atomicfile.WriteBytes(s.path(j.ID()), content); err != nil {
		return err
	}
	return atomicfile.SyncDir(string(s))
}

func (s shelf) remove(id string) error {
	if err := os.Remove(s.path(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// jobs returns the shelf's jobs in the order of their arrival, and clears away interrupted writes.
func (s shelf) jobs() ([]job.Job, error) {
	entries, err := os.ReadDir(string(s))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var jobs []job.Job
	for _, entry := range entries {
		path := filepath.Join(string(s), entry.Name())
		if atomicfile.IsTemporary(path) {
			os.Remove(path)
			continue
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		j, err := job.Decode(content)
		if err != nil {
			return nil, format.InFile(path, err)
		}
		jobs = append(jobs, j)
	}
	slices.SortStableFunc(jobs, func(a, b job.Job) int { return a.Scan.Arrived.Compare(b.Scan.Arrived) })
	return jobs, nil
}

// keptRecent is how many finished jobs a restarted console shows.
const keptRecent = 30

// ledger is what a dispatcher keeps on disk.
type ledger struct {
	pending, recent shelf
	exams           string
	recentIDs       []string // oldest first
}

func newLedger(dir string) *ledger {
	return &ledger{
		pending: shelf(filepath.Join(dir, "pending")),
		recent:  shelf(filepath.Join(dir, "recent")),
		exams:   filepath.Join(dir, "exams"),
	}
}

// exam returns the shelf of an exam's finished scans, which a later scan may need.
func (l *ledger) exam(key string) shelf { return shelf(filepath.Join(l.exams, key)) }

// retire moves a job from pending to recent. Only the console loses if it does not get there.
func (l *ledger) retire(id string) error {
	if os.MkdirAll(string(l.recent), 0o700) != nil || os.Rename(l.pending.path(id), l.recent.path(id)) != nil {
		return l.pending.remove(id)
	}
	l.recentIDs = append(slices.DeleteFunc(l.recentIDs, func(other string) bool { return other == id }), id)
	for ; len(l.recentIDs) > keptRecent; l.recentIDs = l.recentIDs[1:] {
		l.recent.remove(l.recentIDs[0])
	}
	return nil
}
