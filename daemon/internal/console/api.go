package console

import (
	"encoding/json"
	"net/http"
	"time"

	"atlasd/daemon/internal/sse"
)

const apiFormat = 1

// state is the answer of /api/scans.
type state struct {
	Format int       `json:"format"`
	Now    time.Time `json:"now"` // for ages, as a console's clock may be wrong
	Device string    `json:"device"`
	Alerts []string  `json:"alerts"`
	Scans  []entry   `json:"scans"` // the newest first
}

// state is the only way to the scans, and leaves out numbers that must not be used.
func (c *Console) state() state {
	scans, alerts := c.view()
	for i := range scans {
		e := &scans[i]
		if e.Stage == Done && e.Targets == nil && !e.folderRead && e.mayShowNumbers() {
			e.Targets = c.readTargets(e.Folder)
			c.keepTargets(*e)
		}
		if !e.mayShowNumbers() || !json.Valid(e.Targets) {
			e.Targets = nil
		}
		e.Reasons = append([]string{}, e.Reasons...)
	}
	return state{apiFormat, time.Now(), c.options.Device, append([]string{}, alerts...), append([]entry{}, scans...)}
}

func (e *entry) mayShowNumbers() bool {
	return e.Withdrawn == "" && e.Stage != Arriving && e.Verdict != "failed" && e.Verdict != "skipped"
}

func (c *Console) serveScans(w http.ResponseWriter, _ *http.Request) { writeJSON(w, c.state()) }

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	json.NewEncoder(w).Encode(value)
}

// update is an event of /api/events. Its scans are those that the reader has not seen as they are now.
type update struct {
	state
	Order []string `json:"order"` // the ids of all scans
}

func (c *Console) serveEvents(w http.ResponseWriter, r *http.Request) {
	// Slices come by the hundred each second, and an old console draws slowly.
	const pause = 25 * time.Millisecond
	type version struct {
		revision  int
		withdrawn string
	}
	var (
		seen map[string]version
		last time.Time
	)
	sse.Serve(w, r, &c.changes, func(stream sse.Stream) error {
		time.Sleep(time.Until(last.Add(pause)))
		last = time.Now()
		event, now := update{c.state(), []string{}}, map[string]version{}
		changed := event.Scans[:0]
		for _, e := range event.Scans {
			event.Order = append(event.Order, e.ID)
			if now[e.ID] = (version{e.Revision, e.Withdrawn}); now[e.ID] != seen[e.ID] {
				changed = append(changed, e)
			}
		}
		event.Scans, seen = changed, now
		data, err := json.Marshal(event)
		if err != nil {
			return err
		}
		return stream.Send("", data)
	})
}
