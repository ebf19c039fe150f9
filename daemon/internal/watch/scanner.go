package watch

import (
	"slices"
	"time"

	"atlasd/internal/series"
)

// scanner is what one machine has been doing.
type scanner struct {
	exams  []string // the last few
	latest time.Time
}

// noteFrame announces an exam at its first file. A resend from an earlier exam is no new one.
func (w *Watcher) noteFrame(info series.Info, backlog bool) {
	const remembered = 64
	s := w.scanners[info.Scanner]
	if info.Exam == "" || slices.Contains(s.exams, info.Exam) || backlog && info.Acquired.Before(s.latest) {
		return
	}
	w.scanners[info.Scanner] = scanner{append(s.exams[max(0, len(s.exams)-remembered):], info.Exam), info.Acquired}
	w.tell(NewFrame{info.Scanner, info.Exam})
}
