// Package gz reads streams that may be in gzip, and writes gzip on all cores.
package gz

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"

	"atlasd/internal/format"
)

const (
	magic      = "\x1f\x8b"
	bestRatio  = 1032 // the most that deflate can shrink anything
	bufferSize = 64 << 10
)

// Detect reports whether a file that starts with these bytes is in gzip.
func Detect(start []byte) bool { return bytes.HasPrefix(start, []byte(magic)) }

// Reader yields the content of a file, inflated if it is in gzip.
type Reader struct {
	*bufio.Reader
	// Most is a bound on the length of the content, to check a header's claims against.
	Most int64

	file    io.Reader
	size    int64
	members *members // nil unless the content is being inflated as it is read
}

// NewReader reads a file of the given size. A gzip stream's checksum has held
// once the Reader has returned io.EOF.
func NewReader(file io.Reader, size int64) (*Reader, error) {
	source := bufio.NewReaderSize(file, bufferSize)
	start, err := source.Peek(len(magic))
	if err != nil && err != io.EOF {
		return nil, err
	}
	if !Detect(start) {
		return &Reader{Reader: source, Most: size}, nil
	}
	stream := &members{source: source}
	if err := stream.next(); err != nil {
		return nil, explain(err)
	}
	return &Reader{bufio.NewReader(stream), size * bestRatio, file, size, stream}, nil
}

// ReadFile calls use on the content of the file at path.
func ReadFile(path string, use func(*Reader) error) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return format.Errorf(format.ErrUnknownFormat, "it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := NewReader(file, info.Size())
	if err != nil {
		return err
	}
	return use(content)
}

// members joins the members of a gzip file. Like gzip itself, it passes over
// padding after the last one.
type members struct {
	source    *bufio.Reader
	member    gzip.Reader
	delivered int
}

func (m *members) next() error {
	if start, _ := m.source.Peek(len(magic)); !Detect(start) {
		return io.EOF
	}
	err := m.member.Reset(m.source)
	m.member.Multistream(false)
	return err
}

func (m *members) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if n, err = m.member.Read(p); err == io.EOF {
			err = m.next()
		}
	}
	m.delivered += n
	return n, explain(err)
}

func explain(err error) error {
	switch {
	case err == io.ErrUnexpectedEOF:
		return format.Errorf(format.ErrTruncated, "its gzip stream ends early")
	case err == gzip.ErrChecksum:
		return format.Errorf(format.ErrCorrupt, "its gzip checksum does not match")
	case err == gzip.ErrHeader, errors.As(err, new(flate.CorruptInputError)):
		return format.Errorf(format.ErrCorrupt, "its gzip stream is damaged")
	}
	return err
}
