package worker

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"atlasd/daemon/internal/confine"
	"atlasd/daemon/internal/job"
	"atlasd/daemon/internal/queue"
	"atlasd/daemon/internal/watch"
	"atlasd/device"
	"atlasd/internal/phantom"
	"atlasd/internal/pipeline"
	"atlasd/volume"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a worker with one job to do.
type rig struct {
	*Worker
	job  job.Job
	news chan job.News
}

func newRig(t *testing.T, options Options) *rig {
	root := t.TempDir()
	must(0, volume.Write(filepath.Join(root, "T1.nii"), phantom.TinyHead(1), volume.Float32))
	scans, _, err := watch.List(root, root, nil)
	r := &rig{news: make(chan job.News, 100)}
	r.job = job.Job{Scan: must(scans, err)[0], Revision: 1, Lane: queue.Scanner, Root: root, Name: "result"}
	options.Atlas, options.Attempts, options.Tell = phantom.TinyAtlas(), 2, func(news job.News) { r.news <- news }
	r.Worker = must(New(t.Context(), options, Settings{Inputs: confine.Folders{root}, Outputs: confine.Folders{root}}))
	t.Cleanup(r.Close)
	return r
}

func TestEarlierRevisionNeverReplacesALaterOne(t *testing.T) {
	r := newRig(t, Options{Device: device.CPU})
	later := r.job
	later.Revision, later.Refusal = 2, job.Refusal{Verdict: "skipped", Reason: "later"}
	for _, j := range []job.Job{later, r.job} {
		if done, _ := r.do(t.Context(), j); !done || must(pipeline.ReadResult(j.Dir())).Verdict != "skipped" {
			t.Errorf("after revision %d the later result is not there", j.Revision)
		}
	}
}

func TestOneWorkerAtATimeHasAScan(t *testing.T) {
	r := newRig(t, Options{Device: device.CPU})
	first := must(r.claim(r.job))
	if _, err := r.claim(r.job); !errors.Is(err, errClaimed) {
		t.Error(err)
	}
	first.release()
	must(r.claim(r.job)).release()
}

func TestUrgentWorkInterruptsAndOvertakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := newTurns()
		var order []string
		start := func(name string, urgent bool) {
			go turns.take(t.Context(), urgent, func(ctx context.Context) error {
				if order = append(order, name); len(order) == 1 {
					<-ctx.Done()
				}
				return ctx.Err()
			})
			synctest.Wait()
		}
		start("backlog", false)
		start("backlog", false)
		start("scanner", true)
		if !slices.Equal(order, []string{"backlog", "scanner", "backlog", "backlog"}) {
			t.Error(order)
		}
	})
}

func TestFullDiskHoldsWorkBackAndIsNotBelievedForEver(t *testing.T) {
	root := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		var d disk
		shown, fresh, old := job.Job{Lane: queue.Scanner, Root: root}, job.Job{Lane: queue.Scanner, Revision: 2}, job.Job{Lane: queue.Backlog, Root: root}
		d.note(shown, syscall.ENOSPC)
		if d.admit(shown) || !d.admit(fresh) || d.admit(old) || d.probe() {
			t.Error("only a scan that has given no numbers may go ahead at once")
		}
		time.Sleep(shortDelay)
		if !d.admit(old) || d.admit(old) {
			t.Error("one job at a time should try for room")
		}
		time.Sleep(longDelay)
		if !d.probe() || len(must(os.ReadDir(root))) > 0 {
			t.Error("without jobs, the worker should find the room itself and leave no trace")
		}
	})
}
