package daemon

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"go.uber.org/zap"

	"atlasd/daemon/internal/event"
	"atlasd/daemon/internal/monitor"
	"atlasd/daemon/internal/worker"
)

// every calls f at once and then after each pause, until the context ends.
func every(ctx context.Context, pause time.Duration, f func()) {
	for ctx.Err() == nil {
		f()
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// reconcile runs apart from the watchdog, as a dead mount can hold it up and a restart would not help.
func (s *service) reconcile(ctx context.Context) {
	every(ctx, tickInterval, func() {
		report := s.dispatcher.Reconcile(ctx)
		if ctx.Err() != nil {
			return
		}
		if report.QueueErr != nil && s.server != nil {
			s.server.Mend() // if it fails, so does the next round
		}
		s.note(monitor.QueueDown, "The queue does not answer", report.QueueErr, event.QueueDown, event.QueueBack)
		s.note(monitor.StateUnwritable, "The state folder cannot be written", report.StateErr, event.StateUnwritable, event.StateBack)
		var disk syscall.Statfs_t
		syscall.Statfs(s.config.Out, &disk) // a folder that is gone has no room
		s.monitor.Update(func(status *monitor.Status) {
			status.Queue, status.DiskFreeBytes = report.Depth, disk.Bavail*uint64(disk.Bsize)
		})
	})
}

// note keeps a problem in step with an error, and logs its beginning and its end.
func (s *service) note(problem monitor.Problem, description string, err error, began, ended string) {
	if err == nil && s.setProblem(problem, false, "") {
		s.log.Info(ended)
	}
	if err != nil && s.setProblem(problem, true, description+": "+event.Cause(err)+".") {
		s.log.Error(began, event.Reason(err))
	}
}

// setProblem tells the health check and the operator, and reports whether that was news.
func (s *service) setProblem(problem monitor.Problem, present bool, description string) bool {
	if !present {
		description = ""
	}
	changed := s.monitor.Set(problem, description)
	if changed {
		s.console.SetAlert(string(problem), description)
	}
	return changed
}

func (s *service) tick(stuck bool) {
	s.publishURL()
	own := s.worker.State()
	s.setProblem(monitor.Stuck, stuck, "An alignment has hung.")
	s.setProblem(monitor.GPULost, own.GPULost, "The GPU has failed. Scans take longer until it is back.")
	s.setProblem(monitor.DiskFull, own.DiskFull, "The disk is full. Numbers are still shown; results are written once there is room.")
	lastFile := s.watcher.Stats().LastFile
	s.monitor.Update(func(status *monitor.Status) { status.LastFile = lastFile })
	for _, name := range s.monitor.ForgetSilent(time.Now().Add(-3 * worker.AliveInterval)) {
		s.log.Warn(event.WorkerLost, zap.String("worker", name))
	}
}

func (s *service) heartbeat() []zap.Field {
	status := s.monitor.Status()
	fields := []zap.Field{
		zap.Bool("healthy", len(status.Problems) == 0),
		zap.Reflect("problems", append([]monitor.Problem{}, slices.Sorted(maps.Keys(status.Problems))...)),
		zap.Reflect("folders", status.Folders), zap.Reflect("queue", status.Queue), zap.Reflect("scans", status.Scans),
		zap.Reflect("workers", status.Workers), zap.Uint64("disk_free_bytes", status.DiskFreeBytes),
	}
	if !status.LastFile.IsZero() {
		fields = append(fields, zap.Duration("since_last_file_ms", time.Since(status.LastFile)))
	}
	return fields
}

// updateFolders changes what is known of the watched folders.
func (s *service) updateFolders(change func(available map[string]bool)) {
	missing := 0
	s.monitor.Update(func(status *monitor.Status) {
		change(status.Folders)
		for _, available := range status.Folders {
			if !available {
				missing++
			}
		}
	})
	s.setProblem(monitor.FolderMissing, missing > 0, "A watched folder cannot be read, so its scans do not arrive.")
}

func (s *service) watchAnew(config Config) {
	if err := s.watcher.Reload(config.Watch, config.Series); err != nil {
		s.log.Error(event.SettingsRefused, zap.String("reason", fmt.Sprint("the folders stay as they were: ", err)))
		return
	}
	s.updateFolders(func(available map[string]bool) {
		maps.DeleteFunc(available, func(folder string, _ bool) bool { return !slices.Contains(config.Watch, folder) })
	})
}

func (s *service) expire(ctx context.Context) {
	if s.config.RetentionDays == 0 {
		return
	}
	age := Seconds(s.config.RetentionDays * 24 * 60 * 60).duration()
	every(ctx, min(max(age/10, tickInterval), time.Hour), func() {
		removed, err := s.dispatcher.Expire(ctx, time.Now().Add(-age))
		for _, id := range removed {
			s.log.Info(event.ResultsRemoved, zap.String("job", id))
		}
		if err != nil && ctx.Err() == nil {
			s.log.Warn(event.RetentionFailed, event.Reason(err))
		}
	})
}
