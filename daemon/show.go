package daemon

import (
	"cmp"
	"path"
	"strings"

	"atlasd/daemon/internal/console"
	"atlasd/daemon/internal/event"
	"atlasd/daemon/internal/job"
	"atlasd/daemon/internal/watch"
	"atlasd/internal/verdict"
)

// update changes how a scan is shown on the console page.
func (s *service) update(scan watch.Scan, change func(*console.Scan)) {
	s.console.Update(scan.ID, func(c *console.Scan) {
		c.Title, c.Kind = cmp.Or(scan.Description, path.Base(scan.Name)), strings.ToUpper(string(scan.Kind))
		c.Source, c.Vendor, c.Scanner, c.Acquired = scan.Folder, scan.Vendor, scan.Scanner, scan.Acquired
		if scan.Scanner != "" {
			c.Frame = scan.Exam
		}
		if c.Arrived = scan.Arrived; !scan.Arrived.IsZero() && scan.Arrived.Before(c.Started) {
			c.Started = scan.Arrived
		}
		change(c)
	})
}

func (s *service) showProgress(e watch.Progress) {
	s.update(e.Scan, func(c *console.Scan) {
		c.Stage, c.Received, c.Expected, c.Unit = console.Arriving, e.Have, e.Want, e.Unit
		c.Verdict, c.Reasons, c.Targets = "", nonEmpty(e.Missing), nil
	})
}

func (s *service) show(j job.Job, news job.News) {
	s.update(j.Scan, func(c *console.Scan) {
		c.Folder = j.Name
		switch news.Event {
		case event.JobQueued:
			c.Stage, c.Verdict, c.Reasons, c.Targets = console.Waiting, "", nonEmpty(news.Reason), nil
			// New content under an old name is a new scan, which the page must follow.
			// A series keeps its start, since that decides whose numbers are withdrawn.
			if j.Revision > 1 && c.Frame == "" {
				c.Started = cmp.Or(c.Arrived, c.Started)
			}
		case event.JobStarted:
			c.Stage = console.Working
		case event.JobTargets:
			c.Stage, c.Verdict, c.Reasons, c.Targets = console.Working, string(news.Verdict), news.Reasons, news.Targets
		case event.JobDropped, event.JobRefused:
			c.Stage, c.Verdict, c.Reasons, c.Targets, c.Folder = console.Done, string(verdict.Skipped), nonEmpty(news.Reason), nil, ""
		case event.JobDone, event.JobUnchanged:
			c.Stage, c.Verdict, c.Reasons, c.Targets = console.Done, string(news.Verdict), news.Reasons, nil
		}
	})
}

// showRecent gives a restarted console the scans that it last showed.
func (s *service) showRecent() error {
	recent, unfinished, err := s.dispatcher.Recent()
	for _, j := range recent {
		if result := j.Done(); result != nil {
			s.show(j, j.News(event.JobDone).Giving(result))
		}
	}
	for _, j := range unfinished {
		s.show(j, j.News(event.JobQueued))
	}
	return err
}

func nonEmpty(text string) []string {
	if text == "" {
		return nil
	}
	return []string{text}
}
