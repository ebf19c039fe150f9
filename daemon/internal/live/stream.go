package live

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"atlasd/daemon/internal/sse"
)

// ServeHTTP sends each line of the journals as a server-sent event: from now on,
// or with ?run=ID all of that run's, or those after the Last-Event-ID.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reader := s.newReader(r.URL.Query().Get("run"), r.Header.Get("Last-Event-ID"))
	sse.Serve(w, r, &s.changes, func(stream sse.Stream) error { return reader.send(stream, s.currentFeeds()) })
}

func (s *Service) currentFeeds() []*feed {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.feeds)
}

// reader is a client's place in the journals. It is all that a client costs, however far behind it is.
type reader struct {
	only    string           // a run's id, or "" for all
	offsets map[string]int64 // by run
}

func (s *Service) newReader(only, lastEventID string) *reader {
	r := &reader{only, map[string]int64{}}
	feeds := s.currentFeeds()
	known := len(feeds) // those before this are heard from now on, the others from their start
	if at := strings.LastIndexByte(lastEventID, ':'); at > 0 {
		run := lastEventID[:at]
		if offset, err := strconv.ParseInt(lastEventID[at+1:], 10, 64); err == nil && offset >= 0 {
			r.offsets[run] = offset
			known = max(0, slices.IndexFunc(feeds, func(f *feed) bool { return f.ID == run }))
		}
	}
	for _, f := range feeds[:known] {
		if _, end, ok := f.journal.bounds(); ok && only == "" {
			r.offsets[f.ID] = end
		}
	}
	return r
}

func (r *reader) send(stream sse.Stream, feeds []*feed) error {
	for _, f := range feeds {
		first, end, ok := f.journal.bounds()
		if !ok || r.only != "" && f.ID != r.only {
			continue
		}
		offset, seen := r.offsets[f.ID]
		if !seen && r.only == "" {
			offset = first // a stimulus must not act on states from before a restart
		}
		// A power cut or a cleared folder can leave a reader beyond the end.
		r.offsets[f.ID] = min(offset, end)
		if offset >= end {
			continue
		}
		err := f.journal.readFrom(offset, func(line []byte, next int64) error {
			r.offsets[f.ID] = next
			return stream.Send(fmt.Sprintf("%s:%d", f.ID, next), line)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
