package watch

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"atlasd/internal/imagefile"
	"atlasd/internal/series"
)

// A stamp stands for a file's size and times, which change when its content does.
type stamp uint64

type fileState struct {
	stamp    stamp
	size     int64
	modified time.Time
	// touched is when anything last changed. Unlike modified, a copy cannot set it back.
	touched time.Time
	regular bool
}

// statFile looks at a file, and at its other half if it has one.
func statFile(path string) (state fileState, err error) {
	var facts []byte
	for _, half := range imagefile.Files(path) {
		var stat unix.Stat_t
		if err := statRetrying(half, &stat); err != nil {
			if half == path {
				return fileState{}, err
			}
			continue
		}
		if stat.Mode&unix.S_IFMT != unix.S_IFREG {
			return fileState{}, nil
		}
		for _, fact := range []int64{stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()} {
			facts = binary.LittleEndian.AppendUint64(facts, uint64(fact))
		}
		state = fileState{size: state.size + stat.Size, modified: time.Unix(stat.Mtim.Unix()), touched: time.Unix(stat.Ctim.Unix()), regular: true}
	}
	hash := fnv.New64a()
	hash.Write(facts)
	state.stamp = stamp(hash.Sum64())
	return state, nil
}

// statRetrying exists because network file systems can be interrupted by the runtime's signals.
func statRetrying(path string, stat *unix.Stat_t) error {
	for {
		if err := unix.Stat(path, stat); err != unix.EINTR {
			return err
		}
	}
}

func isGone(err error) bool { return errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ENOTDIR) }

func stampAll(files []string, stampOf func(path string) stamp) string {
	facts := make([]any, 0, 2*len(files))
	for _, path := range files {
		facts = append(facts, mainFile(path), stampOf(path))
	}
	return series.Digest(facts...)
}

var errOutside = errors.New("a link leads out of the watched folder, and is not followed")

func leadsOutside(folder, path string) bool {
	folder = resolve(folder)
	return slices.ContainsFunc(imagefile.Files(path), func(half string) bool { return !isWithin(folder, resolve(half)) })
}

// hasHole reports whether part of a file has never been written. It moves the file's offset.
func hasHole(file *os.File, size int64) bool {
	hole, err := file.Seek(0, unix.SEEK_HOLE)
	return err == nil && hole < size
}

// blankMeter looks at what is written to it for the zeros of a file that has
// its full size and not yet its content. A scanner's noise leaves no such stretch.
type blankMeter struct {
	total, zeros int // zeros counts those at the end so far
	found        bool
}

const blankBlock, blankTail, blankStretch = 256, 1024, 4096

func (m *blankMeter) Write(p []byte) (int, error) {
	for block := range slices.Chunk(p, blankBlock) {
		if slices.ContainsFunc(block, func(b byte) bool { return b != 0 }) {
			m.zeros = 0
		} else if m.zeros += len(block); m.zeros >= blankStretch {
			m.found = true
		}
	}
	m.total += len(p)
	return len(p), nil
}

func (m *blankMeter) blank() bool {
	return m.found || m.total > 0 && m.zeros >= min(m.total, blankTail)
}

func isBlank(content []byte) bool {
	var meter blankMeter
	meter.Write(content)
	return meter.blank()
}
