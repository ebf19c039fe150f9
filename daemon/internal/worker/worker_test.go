package worker

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"atlasd/daemon/internal/confine"
	"atlasd/daemon/internal/event"
	"atlasd/daemon/internal/job"
	"atlasd/daemon/internal/queue"
	"atlasd/daemon/internal/watch"
	"atlasd/device"
	"atlasd/internal/cuda"
	"atlasd/internal/cuda/cudatest"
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

// rig is a worker whose GPU, if it asks for one, is a fake.
type rig struct {
	*Worker
	driver *cudatest.Driver
	root   string
	job    job.Job
	news   chan job.News
}

func newRig(t *testing.T, kind device.Kind, prepare func(*cudatest.Driver)) *rig {
	r := &rig{driver: cudatest.New(1 << 30), root: t.TempDir(), news: make(chan job.News, 100)}
	path := filepath.Join(r.root, "T1.nii")
	must(0, volume.Write(path, phantom.TinyHead(1), volume.Float32))
	scans, _, err := watch.List(r.root, path, nil)
	r.job = job.Job{Scan: must(scans, err)[0], Revision: 1, Lane: queue.Scanner, Root: r.root, Name: "result"}
	prepare(r.driver)
	r.Worker = must(New(t.Context(), Options{
		Device: kind, Atlas: phantom.TinyAtlas(), Attempts: 2, Tell: func(news job.News) { r.news <- news },
		Open: func(kind device.Kind, background bool) (*device.Device, error) {
			if kind == device.CPU {
				return device.Host(), nil
			}
			stream, err := cuda.NewStream(r.driver, background)
			return device.FromStream(stream), err
		},
	}, Settings{Inputs: confine.Folders{r.root}, Outputs: confine.Folders{r.root}}))
	t.Cleanup(func() {
		if r.Close(); r.driver.Held() > 0 {
			t.Errorf("%d of the GPU's resources were never released", r.driver.Held())
		}
	})
	return r
}

func (r *rig) await(name string) {
	for (<-r.news).Event != name {
	}
}

// restoreGPU returns once the GPU is back.
func (r *rig) restoreGPU() {
	synctest.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	var restoring sync.WaitGroup
	restoring.Go(func() { r.engines.restore(ctx) })
	r.await(event.GPUBack)
	cancel()
	restoring.Wait()
}

func nothing(*cudatest.Driver) {}

func TestJobIsFinishedOnTheCPUAfterAnyDriverCallFails(t *testing.T) {
	calm := newRig(t, device.CPU, nothing)
	want := must(calm.obtain(t.Context(), calm.job))
	// Which calls a worker makes at its start, and which in a job.
	fake := newRig(t, device.Auto, nothing)
	atStart := map[string]int{}
	for _, call := range cudatest.Calls {
		atStart[call] = fake.driver.Count(call)
	}
	must(fake.obtain(t.Context(), fake.job))

	for _, call := range cudatest.Calls {
		if fake.driver.Count(call) == 0 {
			continue
		}
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				inJob := fake.driver.Count(call) > atStart[call]
				r := newRig(t, device.Auto, func(d *cudatest.Driver) { d.FailAt(call, min(atStart[call]+1, fake.driver.Count(call))) })
				got := must(r.obtain(t.Context(), r.job))
				if got.Device != device.CPU || got.Verdict != want.Verdict || *got.AtlasFromScan != *want.AtlasFromScan {
					t.Errorf("%+v", got)
				}
				loud := slices.ContainsFunc(got.Warnings, func(text string) bool { return strings.Contains(text, "finished on the CPU") })
				if r.await(event.GPUFault); loud != inJob || !r.State().GPULost {
					t.Errorf("warnings %q, state %+v", got.Warnings, r.State())
				}
				if r.restoreGPU(); r.State().Device != device.GPU || r.State().GPULost {
					t.Errorf("%+v", r.State())
				}
			})
		})
	}
}

func TestDeviceGPUNeverFallsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, device.GPU, nothing)
		for range r.options.Attempts {
			r.driver.FailAt("Launch", 1)
			for range 2 { // the second finds the GPU gone, which is not the scan's fault
				if done, _ := r.do(t.Context(), r.job); done {
					t.Fatal("the job was done without a GPU")
				}
			}
			r.restoreGPU()
		}
		if result := must(r.obtain(t.Context(), r.job)); result.Device != "" || !strings.Contains(result.Reasons[0], "set aside") {
			t.Errorf("%+v", result)
		}
	})
}

func TestEarlierRevisionNeverReplacesALaterOne(t *testing.T) {
	r := newRig(t, device.CPU, nothing)
	later := r.job
	later.Revision, later.Refusal = 2, job.Refusal{Verdict: "skipped", Reason: "later"}
	for _, j := range []job.Job{later, r.job} {
		if done, _ := r.do(t.Context(), j); !done || must(pipeline.ReadResult(j.Dir())).Verdict != "skipped" {
			t.Errorf("after revision %d the later result is not there", j.Revision)
		}
	}
}

func TestOneWorkerAtATimeHasAScan(t *testing.T) {
	r := newRig(t, device.CPU, nothing)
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
