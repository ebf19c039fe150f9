package daemon

import (
	"context"

	"go.uber.org/zap"

	"atlasd/daemon/internal/confine"
	"atlasd/daemon/internal/event"
	"atlasd/daemon/internal/job"
	"atlasd/daemon/internal/live"
	"atlasd/daemon/internal/watch"
	"atlasd/internal/series"
)

// arrive acts on what the watcher sees. After an error the watcher offers it again.
func (s *service) arrive(ctx context.Context, e watch.Event) error {
	switch e := e.(type) {
	case watch.Progress:
		s.logProgress(e)
		s.showProgress(e)
	case watch.RunVolume:
		if run := s.liveRun(e.Scan); run != nil {
			s.live.Add(*run, e.Index, e.Volume, e.Arrived)
		}
	case watch.Ready:
		s.endArrival(e.Scan)
		if e.Volume != nil && e.Kind != series.BOLD {
			s.worker.Lend(e.Scan, e.Volume)
		}
		return s.dispatcher.Accept(ctx, e.Scan, job.Refusal{})
	case watch.Rejected:
		s.endArrival(e.Scan)
		return s.dispatcher.Accept(ctx, e.Scan, job.RefusalOf(e))
	case watch.NewFrame:
		s.console.NewFrame(e.Scanner, e.Exam)
	case watch.FolderState:
		s.noteFolder(e)
	case watch.Trouble:
		s.log.Warn(event.FolderTrouble, zap.String("folder", e.Folder), zap.String("what", e.What), zap.String("reason", e.Reason))
	}
	return nil
}

// arrival is a scan of which only a part has come.
type arrival struct {
	missing string // as last logged
	run     *live.Run
}

func (s *service) arrival(scan watch.Scan) *arrival {
	const mostRemembered = 10_000 // a series that is deleted half way is never heard of again
	if len(s.arriving) > mostRemembered {
		clear(s.arriving)
	}
	if s.arriving[scan.ID] == nil {
		s.arriving[scan.ID] = new(arrival)
		s.log.Info(event.ScanArriving, zap.String("job", scan.ID), zap.String("kind", string(scan.Kind)))
	}
	return s.arriving[scan.ID]
}

func (s *service) endArrival(scan watch.Scan) {
	delete(s.arriving, scan.ID)
	s.live.End(scan.ID)
}

func (s *service) logProgress(e watch.Progress) {
	a := s.arrival(e.Scan)
	if e.Missing != "" && e.Missing != a.missing {
		s.log.Warn(event.ScanStalled, zap.String("job", e.ID), zap.String("reason", e.Missing))
	}
	a.missing = e.Missing
}

// liveRun returns nil if the run's folder lies outside the results, for which its job will be refused.
func (s *service) liveRun(scan watch.Scan) *live.Run {
	a := s.arrival(scan)
	if a.run != nil {
		return a.run
	}
	if j := s.dispatcher.Place(scan); (confine.Folders{s.config.Out}).Hold(j.Dir()) {
		a.run = &live.Run{ID: scan.ID, Dir: j.Dir(), RepetitionSeconds: scan.RepetitionSeconds,
			Anatomy: func() string { return s.dispatcher.Place(scan).T1.Dir }}
	}
	return a.run
}

func (s *service) noteFolder(e watch.FolderState) {
	s.updateFolders(func(available map[string]bool) { available[e.Folder] = !e.Missing })
	if e.Missing {
		s.log.Error(event.FolderMissing, zap.String("folder", e.Folder), zap.String("reason", e.Reason))
		return
	}
	s.log.Info(event.FolderAvailable, zap.String("folder", e.Folder))
	s.dispatcher.Audit()
}

// hear takes the news of any worker, this process's included.
func (s *service) hear(ctx context.Context, news job.News) {
	s.monitor.See(news)
	if news.Submitted || news.ID == "" || news.Event == event.GPUFault {
		news.Log(s.log)
		s.monitor.Count(news)
		return
	}
	s.dispatcher.Hear(ctx, news)
}

// observe passes on what happens to a watched scan's job.
func (s *service) observe(j job.Job, news job.News) {
	s.show(j, news)
	s.monitor.Count(news)
	if s.config.Log.Names {
		news.Log(s.log, zap.String("result", j.Name))
	} else {
		news.Log(s.log)
	}
}
