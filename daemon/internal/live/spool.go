package live

import (
	"cmp"
	"os"
	"slices"
	"sync"
	"time"
	"unsafe"

	"atlasd/volume"
)

// arrival is a volume as it was handed over.
type arrival struct {
	index int
	frame *volume.Volume
	time  time.Time
}

// spoolMemory is how many bytes of voxels a spool holds before it turns to the disk.
const spoolMemory = 16 << 20

// spool is a queue of volumes, the lowest index first. A burst, such as a whole
// run copied at once, goes to a nameless file and not to memory.
type spool struct {
	dir string

	mu       sync.Mutex
	waiting  []spooled
	inMemory int
	file     *os.File
	fileEnd  int64
}

type spooled struct {
	arrival
	onDisk bool
	offset int64
}

func (s *spool) push(a arrival) {
	s.mu.Lock()
	defer s.mu.Unlock()
	item, voxels := spooled{arrival: a}, bytesOf(a.frame.Data)
	// With the disk full as well, memory is the lesser evil.
	if s.inMemory >= spoolMemory && s.write(voxels) == nil {
		empty := *a.frame
		empty.Data = nil
		item.frame, item.onDisk, item.offset = &empty, true, s.fileEnd
		s.fileEnd += int64(len(voxels))
	} else {
		s.inMemory += len(voxels)
	}
	// After those of the same index, so that the newest version counts.
	at, _ := slices.BinarySearchFunc(s.waiting, a.index, func(w spooled, index int) int { return cmp.Or(cmp.Compare(w.index, index), -1) })
	s.waiting = slices.Insert(s.waiting, at, item)
}

func (s *spool) write(voxels []byte) error {
	if s.file == nil {
		if err := os.MkdirAll(s.dir, 0o777); err != nil {
			return err
		}
		file, err := os.CreateTemp(s.dir, ".spool-")
		if err != nil {
			return err
		}
		os.Remove(file.Name())
		s.file, s.fileEnd = file, 0
	}
	_, err := s.file.WriteAt(voxels, s.fileEnd)
	return err
}

// pop returns ok false if the spool is empty. After an error the arrival has no voxels.
func (s *spool) pop() (_ arrival, ok bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 {
		return arrival{}, false, nil
	}
	item := s.waiting[0]
	s.waiting = slices.Delete(s.waiting, 0, 1)
	if item.onDisk {
		item.frame.Data = make([]float32, item.frame.Len())
		_, err = s.file.ReadAt(bytesOf(item.frame.Data), item.offset)
	} else {
		s.inMemory -= len(bytesOf(item.frame.Data))
	}
	if len(s.waiting) == 0 {
		s.reset()
	}
	return item.arrival, true, err
}

func (s *spool) len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.waiting)
}

func (s *spool) discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reset()
}

func (s *spool) reset() {
	if s.file != nil {
		s.file.Close()
	}
	s.waiting, s.inMemory, s.file = nil, 0, nil
}

func bytesOf(voxels []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(voxels))), 4*len(voxels))
}
