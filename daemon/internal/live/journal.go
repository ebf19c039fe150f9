package live

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"atlasd/daemon/internal/sse"
	"atlasd/internal/format"
)

// journal is a run's JSON Lines file. It has one writer and any number of
// readers. What the disk refuses stays in memory, where readers still find it.
type journal struct {
	path    string
	changes *sse.Signal
	file    *os.File // nil while closed

	mu        sync.Mutex
	opened    bool
	inherited int64 // bytes that were there when it was first opened
	written   int64
	unwritten []byte
}

// replay applies the events so far, and leaves the journal ready for more. It
// ends at a line that a crash has torn, which the next event overwrites.
func (j *journal) replay(apply func(event)) (err error) {
	var length int64
	// A file that cannot be opened is no reason to withhold the stream.
	if file, missing := os.Open(j.path); missing == nil {
		defer file.Close()
		var saved io.Reader = file
		if j.opened {
			saved = io.LimitReader(file, j.written) // the rest is from a write that failed
		}
		length, err = replayLines(saved, apply)
	}
	replayLines(bytes.NewReader(j.unwritten), apply)

	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.opened {
		j.opened, j.inherited = true, length
	}
	j.written = length
	j.changes.Raise()
	return err
}

func replayLines(r io.Reader, apply func(event)) (length int64, err error) {
	for lines := bufio.NewReader(r); ; {
		line, err := lines.ReadBytes('\n')
		if err == io.EOF {
			return length, nil
		} else if err != nil {
			return length, err
		}
		e, err := parseEvent(line)
		if errors.Is(err, format.ErrUnsupported) {
			return length, err
		} else if err != nil {
			return length, nil
		}
		if e != nil {
			apply(e)
		}
		length += int64(len(line))
	}
}

// append gives the event to the readers first, as the disk may be slow. After an error it is not lost.
func (j *journal) append(e event) error {
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	j.mu.Lock()
	j.unwritten = append(append(j.unwritten, line...), '\n')
	j.mu.Unlock()
	j.changes.Raise()
	return j.flush()
}

func (j *journal) flush() error {
	if len(j.unwritten) == 0 {
		return nil
	}
	if j.file == nil {
		if err := j.openToWrite(); err != nil {
			return err
		}
	}
	if _, err := j.file.WriteAt(j.unwritten, j.written); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.written, j.unwritten = j.written+int64(len(j.unwritten)), nil
	return nil
}

func (j *journal) openToWrite() error {
	if err := os.MkdirAll(filepath.Dir(j.path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(j.path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if err := file.Truncate(j.written); err != nil {
		file.Close()
		return err
	}
	j.file = file
	return nil
}

func (j *journal) close() error {
	err := j.flush()
	if j.file != nil {
		err = errors.Join(err, j.file.Sync(), j.file.Close())
		j.file = nil
	}
	return err
}

// bounds returns the offsets at which this process's events begin and end. ok
// is false until the journal has been opened.
func (j *journal) bounds() (first, last int64, ok bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.inherited, j.written + int64(len(j.unwritten)), j.opened
}

// readFrom visits each whole line from an offset on, with the offset after it.
func (j *journal) readFrom(offset int64, visit func(line []byte, next int64) error) error {
	j.mu.Lock()
	written, unwritten := j.written, j.unwritten // appending leaves these bytes as they are
	j.mu.Unlock()
	if offset < written {
		// If the folder has been cleared away, so have the events.
		if file, err := os.Open(j.path); err == nil {
			defer file.Close()
			if err := readLines(file, offset, written, 0, visit); err != nil {
				return err
			}
		}
	}
	return readLines(bytes.NewReader(unwritten), max(offset-written, 0), int64(len(unwritten)), written, visit)
}

// readLines passes over the rest of a line if from lies within one.
func readLines(r io.ReaderAt, from, to, base int64, visit func(line []byte, next int64) error) error {
	at := max(from-1, 0)
	lines := bufio.NewReader(io.NewSectionReader(r, at, max(to-at, 0)))
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return nil
		}
		isWhole := at >= from
		if at += int64(len(line)); isWhole {
			if err := visit(line[:len(line)-1], base+at); err != nil {
				return err
			}
		}
	}
}
