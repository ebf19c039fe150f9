package watch

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"atlasd/daemon/internal/intake"
	"atlasd/pipeline/scan"
	"atlasd/volume"
)

// A group is a series, a run or a lone image while files are coming for it.
// Some time after it has been handed over it is dropped, and only the ledger
// knows its files. If another then comes, they are recalled: read again.
type group struct {
	content
	id, folder string
	files      map[string]bool
	backlog    bool
	// arrived is when its last file was noticed, and grew when that was added.
	arrived, grew time.Time
	// modified and touched are the latest of its files' times.
	modified, touched time.Time
	// open says that files have come since it was last handed over.
	open      bool
	inLine    bool // at the outlet
	recalling int
	held      int // bytes of decoded pixels, at most
	told      map[string]*told
	timer     *time.Timer
	rested    time.Time
}

// A review takes longer the more files there are, so in a burst a long run is not reviewed for each.
const manyFiles, restPerReview = 1000, 4

// told is what the handler has heard of a scan.
type told struct {
	have               int
	missing            string
	fingerprint, stamp string
	refused            time.Time
}

// admit takes in a file that has been believed.
func (w *Watcher) admit(f finding, a *arrival) {
	id, start := groupOf(f, w.config.Rules)
	w.forget(f.path)
	if !a.backlog && scan.IsSidecar(f.path) {
		w.noticeImagesOf(f.path)
	}
	if id == "" {
		w.ledger.put(f.path, record{stamp: f.Stamp})
		if !isSystemError(f.err) { // or a restart tries it again
			w.ledger.finish(f.path)
		}
		if f.err == intake.ErrOutside {
			w.tell(Trouble{f.folder, Link, f.err.Error()})
		} else if f.err != nil {
			w.tell(Trouble{f.folder, Unreadable, f.err.Error()})
		}
		return
	}
	g := w.groups[id]
	if g == nil {
		g = &group{content: start(), id: id, folder: f.folder, files: map[string]bool{}, backlog: true, told: map[string]*told{}}
		w.groups[id] = g
		w.recall(g)
	}
	w.ledger.put(f.path, record{stamp: f.Stamp, group: id})
	g.add(f)
	g.modified, g.touched = later(g.modified, f.Modified), later(g.touched, f.Touched)
	g.files[f.path], g.open, g.grew, w.stirred[g] = true, true, time.Now(), true
	if a.recalled == nil {
		g.backlog, g.arrived, w.lastFile = g.backlog && a.backlog, a.noticed, g.grew
	}
	if f.dicom != nil && a.recalled == nil {
		w.noteFrame(f, a)
	}
	w.hold(g, f.decodedBytes())
}

// noticeImagesOf hastens the look at the images whose stamps a sidecar may have changed.
func (w *Watcher) noticeImagesOf(sidecar string) {
	folder := filepath.Dir(sidecar)
	paths := w.ledger.filesBelow(folder)
	for path, a := range w.arrivals {
		if a.busy && intake.IsWithin(folder, path) { // its reader may have looked just too early
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		if scan.MayDescribe(sidecar, path) {
			w.notice(hint{path: path, op: fsnotify.Chmod})
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// forget drops a file that has gone or changed.
func (w *Watcher) forget(path string) {
	known, _ := w.ledger.get(path)
	w.ledger.remove(path)
	if g := w.groups[known.group]; g != nil && g.files[path] {
		g.remove(path)
		delete(g.files, path)
		w.stirred[g] = true
	}
}

func (w *Watcher) recall(g *group) {
	for _, path := range w.ledger.filesOf(g.id) {
		a := w.arrivals[path]
		if a == nil {
			a = &arrival{folder: g.folder, path: path}
			w.arrivals[path] = a
			w.enqueue(a)
		}
		if a.recalled == nil {
			a.recalled = g
			g.recalling++
		}
	}
}

// hold bounds the pixels kept for series that never finish.
func (w *Watcher) hold(g *group, bytes int) {
	const mostBytes = 512 << 20
	g.held += bytes
	if w.held += bytes; w.held > mostBytes {
		for _, other := range w.groups {
			if other != g {
				w.release(other)
			}
		}
	}
}

func (w *Watcher) release(g *group) {
	if g.held > 0 {
		g.release()
		w.held, g.held = w.held-g.held, 0
	}
}

// review tells the handler what is new about a group, and sets the time for the next review.
func (w *Watcher) review(g *group) {
	if g.recalling > 0 || w.groups[g.id] != g {
		return
	}
	stir, start := func() { w.stirred[g] = true }, time.Now()
	if start.Before(g.rested) {
		w.after(&g.timer, g.rested.Sub(start), stir)
		return
	}
	if len(g.files) > manyFiles {
		defer func() { g.rested = start.Add(min(restPerReview*time.Since(start), w.config.stall())) }()
	}
	quiet, next := start.Sub(g.grew), time.Duration(0)
	candidates := g.candidates()
	w.tellGone(g, candidates)
	for _, c := range candidates {
		c.Folder, c.Backlog, c.Arrived, c.Modified, c.Touched = g.folder, g.backlog, g.arrived, g.modified, g.touched
		if wait := w.advance(g, c, quiet); wait > 0 && (next == 0 || wait < next) {
			next = wait
		}
	}
	if next == 0 {
		if next = w.close(g) - quiet; next <= 0 {
			delete(w.groups, g.id)
			return
		}
	}
	w.after(&g.timer, next, stir)
}

// tellGone takes back the scans that were arriving and have no files left.
func (w *Watcher) tellGone(g *group, left []candidate) {
	for id, heard := range g.told {
		if heard.fingerprint == "" && heard.have > 0 && !slices.ContainsFunc(left, func(c candidate) bool { return c.ID == id }) {
			delete(g.told, id)
			w.tell(Gone{id})
		}
	}
}

// close ends the work on a group, and returns how long after its last file it is kept for resends.
func (w *Watcher) close(g *group) time.Duration {
	w.release(g)
	for path := range g.files {
		w.ledger.finish(path)
	}
	if g.open = false; g.backlog {
		return w.config.stall()
	}
	return w.config.Patience
}

// advance takes one scan as far as it can go. It returns when to try again, or 0 if the scan is dealt with.
func (w *Watcher) advance(g *group, c candidate, quiet time.Duration) time.Duration {
	if g.told[c.ID] == nil {
		g.told[c.ID] = new(told)
	}
	if !g.open {
		return w.handOver(g, c)
	}
	stall := w.config.stall() + runPause(c)
	w.tellProgress(g, c, quiet >= stall)
	rest := w.restToEnd(c)
	switch {
	case quiet < min(stall, rest):
		return min(stall, rest) - quiet
	case quiet < rest:
		return rest - quiet
	case rest > 0 && w.mayGrow(g):
		return max(w.config.Poll, min(quiet/8, w.config.stall()))
	case c.Kind == scan.BOLD && len(g.files) == 1 && !g.backlog && quiet < w.config.stall() && w.readsEarlierImage(g):
		// That may be its T1, without which the run would be done for nothing.
		return max(shortWait, quiet/8)
	}
	return w.handOver(g, c)
}

const shortWait = 5 * time.Millisecond

// readsEarlierImage reports whether an image that came no later than a group's last, or just after it, is still being read.
func (w *Watcher) readsEarlierImage(g *group) bool {
	for a := range w.folders[g.folder].queue.reading {
		if _, isImage := volume.Stem(a.path); isImage && a.noticed.Before(g.arrived.Add(w.config.Settle)) {
			return true
		}
	}
	return false
}

// runPause is how long a run can be silent just because its next volume is being taken.
func runPause(c candidate) time.Duration {
	const longestSeconds = 30
	if c.Kind != scan.BOLD {
		return 0
	}
	return time.Duration(max(0, min(2*c.RepetitionSeconds, longestSeconds)) * float64(time.Second))
}

// restToEnd returns how long no file must come before a scan is taken as it is.
func (w *Watcher) restToEnd(c candidate) time.Duration {
	switch {
	case c.Complete:
		return 0
	case c.skip != "" && c.skip != scan.TooThin, c.refusal != nil:
		return w.config.stall()
	case c.Missing == "":
		return w.config.Silence + runPause(c)
	}
	return w.config.Patience + runPause(c)
}

// mayGrow reports whether a group's silence may be our own slowness, a slow copy, or a share that hangs.
func (w *Watcher) mayGrow(g *group) bool {
	f := w.folders[g.folder]
	return w.awaited[g.id] > 0 || len(f.queue.fresh) > 0 || g.backlog && len(f.queue.backlog) > 0 || f.lateness() > w.config.stall()
}

func (w *Watcher) tellProgress(g *group, c candidate, stalled bool) {
	heard := g.told[c.ID]
	if !stalled {
		c.Missing = ""
	}
	news := c.Have != heard.have || c.Missing != "" && c.Missing != heard.missing
	if news && c.skip == "" && c.refusal == nil && (!g.backlog || stalled && c.Missing != "") {
		*heard = told{have: c.Have, missing: c.Missing}
		w.tell(Progress{c.Item, c.Have, c.Want, c.Unit, c.Missing})
	}
	if c.landed != nil {
		for index, v := range c.landed {
			w.hold(g, -min(g.held, 4*len(v.Data)))
			w.tell(RunVolume{c.Item, index, c.Want, v})
		}
	}
}

// handOver gives the handler a scan's outcome, unless it has that already.
func (w *Watcher) handOver(g *group, c candidate) (retry time.Duration) {
	heard := g.told[c.ID]
	c.seal(&c.Item)
	c.Stamp = intake.StampAll(c.Files, func(i int) intake.Stamp {
		known, _ := w.ledger.get(c.Files[i])
		return known.stamp
	})
	// Files that are only taken away leave a result as it is.
	if same := c.Fingerprint == heard.fingerprint; same && c.Stamp == heard.stamp || !same && !g.open {
		return 0
	}
	if wait := w.config.stall() - time.Since(heard.refused); wait > 0 {
		return wait
	}
	if !w.outlet.admits(g) {
		return w.config.Patience
	}
	outcome := c.outcome()
	if ready, ok := outcome.(Ready); ok && c.decoded != nil && heard.refused.IsZero() {
		ready.Volume = c.decoded()
		outcome = ready
	}
	w.send(g, outcome, func(err error) {
		if err != nil {
			heard.refused = time.Now()
		} else {
			heard.fingerprint, heard.stamp, heard.refused = c.Fingerprint, c.Stamp, time.Time{}
		}
	})
	return w.config.Patience // the answer comes sooner
}
