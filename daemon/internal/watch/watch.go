// Package watch turns files that arrive in folders into whole scans.
//
// A file passes through three stages. A folder gives a hint that it may have
// changed, from the system's events or from a listing. It is then an arrival,
// which is read until what it holds can be believed. Last it joins a group, a
// series for instance, which is handed over when its count is full or it has
// been silent for long enough. One loop owns the arrivals and the groups, and
// leaves the reading and listing to other goroutines.
package watch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"atlasd/internal/format"
	"atlasd/internal/parallel"
	"atlasd/internal/series"
)

// Watcher watches folders.
type Watcher struct {
	ledger *ledger
	// inbox holds work that other goroutines have for the loop.
	inbox   chan func()
	stopped chan struct{}

	mutex sync.Mutex
	stats Stats

	// The rest belongs to the loop.
	config    Config
	handle    func(Event) error
	folders   map[string]*watched
	arrivals  map[string]*arrival // by path
	queue     queue
	groups    map[string]*group
	stirred   map[*group]bool // those to review
	awaited   map[string]int  // by group
	held      int
	scanners  map[string]scanner
	lastFile  time.Time
	saveFails bool
	running   sync.WaitGroup
}

type watched struct {
	*folder
	stop context.CancelFunc
	// told is the last state that the folder gave, and hung says that it has stopped answering.
	told FolderState
	hung bool
}

// Stats is a watcher's state in numbers, at most a second old.
type Stats struct {
	// Files have been read, and Waiting are noticed but not yet whole or not yet read.
	Files, Waiting int
	// Series are arriving or have lately done so.
	Series int
	// LastFile is when a scan's file last came, or zero.
	LastFile time.Time
}

// New checks the settings and loads the ledger. The folders need not exist yet.
func New(config Config) (*Watcher, error) {
	folders, err := checkFolders(config.Folders, config.Ignore)
	if err = errors.Join(err, config.Rules.Check()); err != nil {
		return nil, err
	}
	if min(config.Poll, config.Settle, config.Silence, config.Patience) < 0 {
		return nil, errors.New("a waiting time for watched folders is negative")
	}
	config.Folders = folders
	w := &Watcher{
		config: config.withDefaults(), inbox: make(chan func(), 1024), stopped: make(chan struct{}),
		folders: map[string]*watched{}, arrivals: map[string]*arrival{}, groups: map[string]*group{},
		stirred: map[*group]bool{}, awaited: map[string]int{}, scanners: map[string]scanner{},
	}
	w.ledger, err = openLedger(config.Ledger, func(path string) bool { return w.rootOf(path) != "" })
	return w, err
}

// Run calls handle with each event, from one goroutine, until the context ends.
// It can be called once.
//
// handle must be quick. A [Ready] or [Rejected] for which it returns an error
// is offered again. One that it accepts may still come again, as after a crash.
func (w *Watcher) Run(ctx context.Context, handle func(Event) error) error {
	w.handle = handle
	// Reading waits for disks and networks as much as for the processor.
	readers := min(2*parallel.Workers(), 16)
	toRead, read := make(chan *reading, readers), make(chan *reading, readers)
	for range readers {
		w.running.Go(func() {
			for r := range toRead {
				r.read()
				read <- r
			}
		})
	}
	defer w.stop(toRead)
	w.startFolders()
	upkeep := time.NewTicker(min(time.Second, w.config.Silence))
	defer upkeep.Stop()
	w.queue = queue{idle: readers, reserved: readers / 2}
	for {
		select {
		case <-ctx.Done():
			return nil
		case work := <-w.inbox:
			work()
		case r := <-read:
			w.conclude(r)
			w.queue.idle++
		case <-upkeep.C:
			w.keepUp()
		}
		for range len(w.inbox) {
			(<-w.inbox)()
		}
		for a := w.queue.pop(); a != nil; a = w.queue.pop() {
			toRead <- w.prepare(a)
		}
		for g := range w.stirred {
			delete(w.stirred, g)
			w.review(g)
		}
	}
}

func (w *Watcher) stop(toRead chan *reading) {
	close(w.stopped)
	close(toRead)
	for _, f := range w.folders {
		f.stop()
	}
	w.save()
	w.running.Wait()
}

// Reload changes the folders, and the rules for scans that come from now on.
func (w *Watcher) Reload(folders []string, rules series.Rules) error {
	folders, err := checkFolders(folders, w.config.Ignore)
	if err = errors.Join(err, rules.Check()); err != nil {
		return err
	}
	w.post(func() {
		w.config.Folders, w.config.Rules = folders, rules
		for root := range w.folders {
			if !slices.Contains(folders, root) {
				w.dropFolder(root)
			}
		}
		w.startFolders()
	})
	return nil
}

// Stats may be called from any goroutine.
func (w *Watcher) Stats() Stats {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.stats
}

// post has the loop do something.
func (w *Watcher) post(work func()) {
	select {
	case w.inbox <- work:
	case <-w.stopped:
	}
}

// after has the loop do something later, in place of what the timer was set for.
func (w *Watcher) after(timer **time.Timer, wait time.Duration, work func()) {
	if *timer != nil {
		(*timer).Stop()
	}
	*timer = time.AfterFunc(wait, func() { w.post(work) })
}

// tell passes on an event that is only news, and so is not offered again.
func (w *Watcher) tell(event Event) { _ = w.handle(event) }

// rootOf returns the watched folder that holds a path, or "".
func (w *Watcher) rootOf(path string) string {
	for _, root := range w.config.Folders {
		if isWithin(root, path) {
			return root
		}
	}
	return ""
}

func (w *Watcher) startFolders() {
	for _, root := range w.config.Folders {
		if w.folders[root] != nil {
			continue
		}
		ctx, stop := context.WithCancel(context.Background())
		f := &watched{stop: stop, folder: &folder{
			root: root, ignore: w.config.Ignore, poll: w.config.Poll, ledger: w.ledger,
			subfolders: make(chan string, 1024), hint: w.postHints,
		}}
		f.report = func(event Event) { w.post(func() { w.relay(f, event) }) }
		f.stillAlive()
		w.folders[root] = f
		w.running.Go(func() { f.run(ctx) })
	}
}

func (w *Watcher) postHints(hints ...hint) {
	if len(hints) > 0 {
		w.post(func() {
			for _, h := range hints {
				w.notice(h)
			}
		})
	}
}

func (w *Watcher) relay(from *watched, event Event) {
	if state, ok := event.(FolderState); ok {
		from.told = state
	}
	if w.folders[from.root] == from {
		w.tell(event)
	}
}

func (w *Watcher) dropFolder(root string) {
	w.folders[root].stop()
	delete(w.folders, root)
	for _, a := range w.arrivals {
		if a.folder == root {
			w.dismiss(a)
		}
	}
	for _, path := range w.ledger.filesBelow(root) {
		w.ledger.remove(path)
	}
	maps.DeleteFunc(w.groups, func(_ string, g *group) bool {
		if g.folder == root {
			w.release(g)
		}
		return g.folder == root
	})
}

// keepUp does what need not be done for every file.
func (w *Watcher) keepUp() {
	w.save()
	for _, f := range w.folders {
		// Calls to a network mount whose server has gone do not fail: they never return.
		hung := time.Since(time.Unix(0, f.alive.Load())) > max(time.Minute, 10*w.config.Poll)
		if hung && !f.hung {
			w.tell(FolderState{f.root, true, "its file system does not answer"})
		} else if !hung && f.hung && f.told.Folder != "" {
			w.tell(f.told)
		}
		f.hung = hung
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.stats = Stats{w.ledger.size(), len(w.arrivals), len(w.groups), w.lastFile}
}

func (w *Watcher) save() {
	err := w.ledger.save()
	if err != nil && !w.saveFails {
		w.tell(Trouble{"", LedgerLost, "the list of files that have been read cannot be saved, so a restart will read some again: " + format.WithoutPath(err).Error()})
	}
	w.saveFails = err != nil
}
