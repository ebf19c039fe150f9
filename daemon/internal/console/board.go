package console

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"atlasd/daemon/internal/sse"
)

// Stage is how far a scan has come.
type Stage string

const (
	Arriving Stage = "arriving"
	Waiting  Stage = "waiting"
	Working  Stage = "working"
	Done     Stage = "done"
)

// Scan is one series or file, as the operator sees it.
type Scan struct {
	Title  string `json:"title"`
	Kind   string `json:"kind"`
	Source string `json:"source"` // the label of the watched folder
	Vendor string `json:"vendor"`

	// Scanner and Frame are keys of the machine and of its frame of reference.
	// Numbers are never withdrawn where either is unknown.
	Scanner string `json:"-"`
	Frame   string `json:"-"`

	Stage    Stage  `json:"stage"`
	Received int    `json:"received"`
	Expected int    `json:"expected"` // 0 if unknown
	Unit     string `json:"unit"`     // "slices" or "volumes"

	Started  time.Time `json:"started"`           // when its first file came
	Arrived  time.Time `json:"arrived,omitzero"`  // when its last file came
	Acquired time.Time `json:"acquired,omitzero"` // by the scanner's clock

	Verdict string   `json:"verdict"`
	Reasons []string `json:"reasons"`
	// Targets is the content of targets.json. If nil, it is read from Folder once the scan is done.
	Targets json.RawMessage `json:"targets,omitempty"`
	// Folder is relative to [Options.Results].
	Folder string `json:"-"`
}

// entry is a scan on the board, and in the API.
type entry struct {
	ID       string `json:"id"`
	Revision int    `json:"revision"` // rises with each change
	Scan
	// Withdrawn says why the scan's numbers no longer hold.
	Withdrawn string `json:"withdrawn,omitempty"`

	folderRead bool
}

const (
	shownScans = 50
	keptScans  = 200 // finished ones
)

// board is the state of the page. Readers look at it when they are ready, so none can hold up the daemon.
type board struct {
	mu       sync.Mutex
	entries  map[string]*entry
	alerts   map[string]string
	frames   map[string]*entry // for each scanner, a stand-in for the first series of its latest frame
	revision int
	pruneAt  int
	changes  sse.Signal
}

// Update creates or changes a scan. change must not call the console.
func (b *board) Update(id string, change func(*Scan)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.entries[id]
	if e == nil {
		e = &entry{ID: id, Scan: Scan{Stage: Arriving, Started: time.Now()}}
		b.entries[id] = e
	}
	if e.folderRead {
		e.Targets = nil // the folder may have been written anew
	}
	e.Reasons = slices.Clone(e.Reasons) // readers may hold the old ones
	change(&e.Scan)
	b.revision++
	e.Revision, e.folderRead = b.revision, false
	if len(b.entries) > b.pruneAt {
		b.prune()
	}
	b.changes.Raise()
}

// NewFrame withdraws the numbers of a scanner's other frames, without waiting for a series to show.
func (b *board) NewFrame(scanner, frame string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.frames[scanner] = &entry{Scan: Scan{Scanner: scanner, Frame: frame, Started: time.Now()}}
	b.changes.Raise()
}

// SetAlert shows a banner, or with no text takes it down.
func (b *board) SetAlert(key, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alerts[key] = text; text == "" {
		delete(b.alerts, key)
	}
	b.changes.Raise()
}

func (b *board) prune() {
	all := b.newestFirst()
	for _, e := range all[min(keptScans, len(all)):] {
		if e.Stage == Done {
			delete(b.entries, e.ID)
		}
	}
	b.pruneAt = 2 * max(len(b.entries), keptScans)
}

func (b *board) newestFirst() []*entry {
	return slices.SortedFunc(maps.Values(b.entries), func(x, y *entry) int {
		return cmp.Or(y.Started.Compare(x.Started), cmp.Compare(x.ID, y.ID))
	})
}

// view returns copies of the newest scans of each source, and the alerts.
func (b *board) view() (scans []entry, alerts []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	all, shown := b.newestFirst(), map[string]int{}
	others := slices.AppendSeq(slices.Clone(all), maps.Values(b.frames))
	for _, e := range all {
		// A busy drop folder must not push a scanner's series off the page.
		if shown[e.Source]++; shown[e.Source] <= shownScans {
			scans = append(scans, *e)
			scans[len(scans)-1].Withdrawn = withdrawal(e, others)
		}
	}
	return scans, slices.Sorted(maps.Values(b.alerts))
}

// withdrawal goes by both clocks. Where they disagree, as when an old exam is
// sent again, there is no knowing who is in the scanner, and neither exam has numbers.
func withdrawal(e *entry, others []*entry) string {
	if e.Scanner == "" || e.Frame == "" {
		return ""
	}
	for _, other := range others {
		switch {
		case other.Scanner != e.Scanner || other.Frame == "" || other.Frame == e.Frame:
		case other.Started.After(e.Started):
			return "The scanner has started a new frame of reference: a new subject, or the same one positioned anew."
		case !e.Acquired.IsZero() && other.Acquired.After(e.Acquired):
			return "This scan was acquired before another frame of reference on the same scanner."
		}
	}
	return ""
}

// folder returns a scan's result folder, or "".
func (b *board) folder(id string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.entries[id]; e != nil {
		return e.Folder
	}
	return ""
}

// keepTargets stores what was read from a scan's folder, unless the scan has changed since.
func (b *board) keepTargets(read entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.entries[read.ID]; e != nil && e.Revision == read.Revision {
		e.Targets, e.folderRead = read.Targets, true
	}
}
