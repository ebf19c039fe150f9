package watch

import (
	"time"

	"atlasd/internal/series"
	"atlasd/volume"
)

// Scan is one image or run in a watched folder.
type Scan struct {
	// ID stays the same from the first slice on, and across restarts. It may be logged.
	ID string `json:"id"`
	// Name is the result folder that it asks for, with slashes. It may name a patient.
	Name   string `json:"name"`
	Folder string `json:"folder"`
	series.Info
	// Source, Fingerprint and Stamp are set in [Ready] and [Rejected].
	series.Source
	// Fingerprint changes when the content does, so that the work must be done again.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Stamp changes when the files are so much as touched or renamed.
	Stamp string `json:"stamp,omitempty"`
	// Backlog says that the files came while nobody was watching.
	Backlog bool `json:"backlog,omitempty"`
	// Arrived is when its last file was noticed.
	Arrived time.Time `json:"arrived"`
	// Doubt says what a run lacks. Such a run must not be called ok.
	Doubt string `json:"doubt,omitempty"`
	// Note is a warning about how it was judged complete.
	Note string `json:"note,omitempty"`
}

// Read reads the scan, unless a link now leads its files out of the watched folder.
func (s Scan) Read() (*volume.Volume, series.Info, error) {
	for _, path := range s.Files {
		if leadsOutside(s.Folder, path) {
			return nil, series.Info{}, errOutside
		}
	}
	return s.Source.Read()
}

// Changed reports whether the files differ from those that were announced. If
// so, and unless they are gone, the scan will be announced again.
func (s Scan) Changed() bool {
	return s.Stamp != stampAll(s.Files, func(path string) stamp {
		now, _ := statFile(path)
		return now.stamp
	})
}

// Event is one of the types below. No text in an event but a scan's Name,
// Files and Description holds a patient field or a path below a watched folder.
type Event interface{ event() }

// Progress tells how much of a scan has come.
type Progress struct {
	Scan
	// Have of Want, which is 0 if unknown, in the Unit "slices" or "volumes".
	Have, Want int
	Unit       string
	// Missing says what has not come, once the scan has stalled.
	Missing string
}

// Ready is a whole scan, or a run that has ended.
type Ready struct {
	Scan
	// Volume is set if the scan was decoded as it came.
	Volume *volume.Volume
}

// Rejected is a scan that cannot be read, or is not one to align.
type Rejected struct {
	Scan
	Skipped bool
	Reason  string
}

// RunVolume is one volume of a BOLD run. Volumes can come late, twice or never.
type RunVolume struct {
	Scan
	// Index counts from 0 for DICOM, and is otherwise the number in the file's name.
	Index int
	// Want is the number of volumes planned, or 0.
	Want   int
	Volume *volume.Volume
}

// NewFrame says that a scanner has begun another exam, so positions from its earlier ones no longer hold.
type NewFrame struct{ Scanner, Exam string }

// FolderState comes once a folder has first been listed, and when it goes or returns.
type FolderState struct {
	Folder  string
	Missing bool
	Reason  string
}

// Trouble is something for the log that belongs to no scan.
type Trouble struct{ Folder, What, Reason string }

// What can be the trouble.
const (
	Overflow   = "overflow"
	NoEvents   = "no_events"
	Unreadable = "unreadable"
	Link       = "link"
	LedgerLost = "ledger"
)

func (Progress) event()    {}
func (Ready) event()       {}
func (Rejected) event()    {}
func (RunVolume) event()   {}
func (NewFrame) event()    {}
func (FolderState) event() {}
func (Trouble) event()     {}
