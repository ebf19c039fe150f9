package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"atlasd/internal/parallel"
)

// Error is a failure of the GPU or its driver, as opposed to a fault of the input.
type Error struct{ Cause error }

func (e *Error) Error() string { return "GPU: " + e.Cause.Error() }
func (e *Error) Unwrap() error { return e.Cause }

// Stream is an ordered queue of GPU work. It serves one goroutine at a time;
// work that should run side by side takes a stream each.
type Stream struct {
	driver Driver
	handle Handle
	err    error
	// debug waits for each launch and never reuses memory, so that a fault
	// shows where it happens and compute-sanitizer sees exact bounds.
	debug bool

	priority int
	pool     pool
	staging  staging
	loaded   *loaded
	profile  map[string]KernelTime
	beside   *Stream // once it has been needed
}

// KernelTime is what [Stream.Profile] has counted for one kernel.
type KernelTime struct {
	Launches int
	Total    time.Duration
}

// NewStream takes over the driver and closes it with the stream. The GPU
// starts the blocks of a background stream only when no others are waiting.
func NewStream(driver Driver, background bool) (*Stream, error) {
	s := &Stream{
		driver:   driver,
		debug:    os.Getenv("ATLASD_CUDA_DEBUG") != "",
		priority: -1, // lower is more urgent
		loaded:   &loaded{modules: map[*Module]Handle{}, functions: map[Kernel]*function{}},
	}
	if background {
		s.priority = 0
	}
	s.open()
	if err := s.err; err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Stream) open() {
	s.do(func() (err error) {
		if s.handle, err = s.driver.NewStream(s.priority); err != nil {
			return err
		}
		s.staging.memory, err = s.driver.AllocPinned(stagingBytes)
		return err
	})
}

// SideBySide calls own, which may use s, and at the same time other with a second stream, whose work
// starts after all that s has queued so far. That work is done when it returns, and its failure is then s's too.
// With little memory free, both use s, and own goes first.
func (s *Stream) SideBySide(own func(), other func(*Stream)) {
	if s.Sync() != nil || s.profile != nil || s.isTight() {
		own()
		other(s)
		return
	}
	if s.beside == nil {
		s.beside = &Stream{driver: s.driver, debug: s.debug, priority: s.priority, loaded: s.loaded}
		s.beside.open()
	}
	defer func() { s.err = cmp.Or(s.err, s.beside.Sync()) }()
	parallel.Do(own, func() { other(s.beside) })
}

// do runs driver calls on a thread that is bound to the GPU, unless the stream has failed.
func (s *Stream) do(calls func() error) {
	if s.err != nil {
		return
	}
	if err := s.bound(calls); err != nil {
		s.err = &Error{err}
	}
}

func (s *Stream) bound(calls func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := s.driver.Bind(); err != nil {
		return err
	}
	return calls()
}

// Info describes the GPU.
func (s *Stream) Info() Info { return s.driver.Info() }

// Err returns the first failure, an [*Error], without waiting for queued work.
// A stream that has failed can only be closed.
func (s *Stream) Err() error { return s.err }

// Sync waits for all queued work and returns the first failure.
func (s *Stream) Sync() error {
	s.do(s.synchronize)
	return s.err
}

func (s *Stream) synchronize() error {
	s.staging.used = 0
	return s.driver.Synchronize(s.handle)
}

// Profile runs work with each launch timed alone, and returns the times by kernel.
// They include some microseconds of latency for each launch.
func (s *Stream) Profile(work func()) map[string]KernelTime {
	s.profile = map[string]KernelTime{}
	defer func() { s.profile = nil }()
	work()
	return s.profile
}

// Close releases everything, also after a failure. It reports buffers that were never freed.
func (s *Stream) Close() error {
	streams := s.withBeside()
	var failures []error
	for _, stream := range streams {
		if leaked := len(stream.pool.lent); leaked > 0 && s.err == nil {
			failures = append(failures, fmt.Errorf("%d GPU buffers were never freed", leaked))
		}
	}
	failures = append(failures, s.bound(func() error {
		var failures []error
		for _, stream := range streams {
			failures = append(failures, stream.release())
		}
		for _, module := range s.loaded.modules {
			failures = append(failures, s.driver.UnloadModule(module))
		}
		return errors.Join(failures...)
	}), s.driver.Close())
	*s = Stream{driver: s.driver, loaded: new(loaded), err: &Error{errors.New("the device is closed")}}
	return errors.Join(failures...)
}

// withBeside lists the stream last, since the other may read its memory.
func (s *Stream) withBeside() []*Stream {
	if s.beside == nil {
		return []*Stream{s}
	}
	return []*Stream{s.beside, s}
}

func (s *Stream) release() error {
	var failures []error
	if s.handle != 0 {
		failures = append(failures, s.synchronize(), s.driver.DestroyStream(s.handle))
	}
	if s.staging.memory != nil {
		failures = append(failures, s.driver.FreePinned(s.staging.memory))
	}
	return errors.Join(append(failures, s.pool.close(s.driver))...)
}
