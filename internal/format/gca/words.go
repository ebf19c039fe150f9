package gca

import (
	"encoding/binary"
	"io"
	"math"

	"atlasd/internal/format"
)

// words reads big-endian words, of which a file has tens of millions. After
// the first error it gives zeros.
type words struct {
	from   io.Reader
	buffer [64 << 10]byte
	unread []byte
	err    error
}

// take returns the next n bytes, which must fit the buffer.
func (w *words) take(n int) []byte {
	if len(w.unread) < n {
		w.refill(n)
	}
	taken := w.unread[:n]
	w.unread = w.unread[n:]
	return taken
}

func (w *words) refill(need int) {
	have := copy(w.buffer[:], w.unread)
	if w.err == nil {
		var n int
		n, w.err = io.ReadAtLeast(w.from, w.buffer[have:], need-have)
		have += n
	}
	if w.err != nil {
		have = need
		clear(w.buffer[:have])
	}
	w.unread = w.buffer[:have]
}

func (w *words) int() int       { return int(int32(binary.BigEndian.Uint32(w.take(4)))) }
func (w *words) float() float32 { return math.Float32frombits(binary.BigEndian.Uint32(w.take(4))) }

func (w *words) decode(into any) {
	binary.Decode(w.take(binary.Size(into)), binary.BigEndian, into) // the length is right, so it cannot fail
}

// count reads a number from 0 to most.
func (w *words) count(what string, most int) int {
	n := w.int()
	if n < 0 || n > most {
		w.fail("it gives %d as %s", n, what)
		return 0
	}
	return n
}

func (w *words) fail(details string, args ...any) {
	if w.err == nil {
		w.err, w.unread = format.Errorf(format.ErrCorrupt, details, args...), nil
	}
}

// atEnd reports whether nothing more can be read. The end itself is no error.
func (w *words) atEnd() bool {
	if len(w.unread) == 0 && w.err == nil {
		if w.refill(1); w.err == io.EOF {
			w.err, w.unread = nil, nil
			return true
		}
	}
	return w.err != nil
}
