package cuda

import (
	"errors"
	"math/bits"
	"slices"
)

// idleLimitBytes bounds what the pool keeps for reuse when it has to grow.
// It holds the working set of one registration.
const idleLimitBytes = 1 << 30

type block struct {
	address Address
	bytes   int
}

// pool keeps freed blocks, so that a warm stream asks the driver for nothing.
// Work on a stream runs in order, which makes it safe to hand a block out again at once.
type pool struct {
	idle       []block // oldest first
	lent       map[Address]int
	held, peak int // bytes
}

// PeakBytes returns the most GPU memory that the stream has held at once.
func (s *Stream) PeakBytes() (bytes int) {
	for _, stream := range s.withBeside() {
		bytes += stream.pool.peak
	}
	return bytes
}

// HeldBytes returns the GPU memory that the stream has now, in use or not.
func (s *Stream) HeldBytes() (bytes int) {
	for _, stream := range s.withBeside() {
		bytes += stream.pool.held
	}
	return bytes
}

// AvailableBytes returns how much more the stream could allocate, or 0 after a failure.
func (s *Stream) AvailableBytes() int {
	available := 0
	s.do(func() error {
		free, err := s.driver.FreeBytes()
		if err == nil {
			available = free + s.pool.idleBytes()
		}
		return err
	})
	return available
}

// isTight reports whether two pools, neither of which can take the other's idle blocks, might run
// out of memory where one would not. It then empties the second.
func (s *Stream) isTight() (tight bool) {
	const ampleBytes = 2 << 30
	s.do(func() error {
		free, err := s.driver.FreeBytes()
		if tight = free < ampleBytes; err == nil && tight && s.beside != nil {
			err = s.beside.pool.trim(s.driver, 0)
		}
		return err
	})
	return tight || s.err != nil
}

// Trim gives back the memory that is kept for reuse, so that other streams can have it.
func (s *Stream) Trim() {
	for _, stream := range s.withBeside() {
		s.do(func() error { return stream.pool.trim(s.driver, 0) })
	}
}

func (p *pool) idleBytes() int {
	total := 0
	for _, b := range p.idle {
		total += b.bytes
	}
	return total
}

// reuse lends the smallest idle block that fits and is at most twice too large.
func (p *pool) reuse(bytes int) (Address, bool) {
	best := -1
	for i, b := range p.idle {
		if bytes <= b.bytes && b.bytes <= 2*sizeClass(bytes) && (best < 0 || b.bytes < p.idle[best].bytes) {
			best = i
		}
	}
	if best < 0 {
		return 0, false
	}
	b := p.idle[best]
	p.idle = slices.Delete(p.idle, best, best+1)
	p.lent[b.address] = b.bytes
	return b.address, true
}

// sizeClass rounds up by at most a sixteenth, so that similar scans share blocks.
func sizeClass(bytes int) int {
	step := max(512, 1<<bits.Len(uint(bytes))>>5)
	return (bytes + step - 1) / step * step
}

// grow lends a new block from the driver, giving idle ones back if there is no room.
func (p *pool) grow(driver Driver, bytes int) (Address, error) {
	if err := p.trim(driver, idleLimitBytes); err != nil {
		return 0, err
	}
	address, err := driver.Alloc(bytes)
	if errors.Is(err, ErrOutOfMemory) && len(p.idle) > 0 {
		if err := p.trim(driver, 0); err != nil {
			return 0, err
		}
		address, err = driver.Alloc(bytes)
	}
	if err != nil {
		return 0, err
	}
	if p.lent == nil {
		p.lent = map[Address]int{}
	}
	p.lent[address] = bytes
	p.held += bytes
	p.peak = max(p.peak, p.held)
	return address, nil
}

func (p *pool) release(address Address) {
	bytes, ok := p.lent[address]
	if !ok {
		panic("cuda: buffer freed twice")
	}
	delete(p.lent, address)
	p.idle = append(p.idle, block{address, bytes})
}

// trim frees the oldest idle blocks until the rest fit the limit.
// The driver's Free waits for the work that still uses them.
func (p *pool) trim(driver Driver, limitBytes int) error {
	var failures []error
	for p.idleBytes() > limitBytes {
		failures = append(failures, driver.Free(p.idle[0].address))
		p.held -= p.idle[0].bytes
		p.idle = p.idle[1:]
	}
	return errors.Join(failures...)
}

func (p *pool) close(driver Driver) error {
	for address := range p.lent {
		p.release(address)
	}
	return p.trim(driver, 0)
}
