package cuda

import "atlasd/internal/parallel"

// A stream starts with little staging, since every page fault in the process waits while it is pinned,
// at about 0.7 ms a megabyte. With more, a large copy takes half the time, as the cores wake once for all of it.
const stagingBytes, wideStagingBytes = 8 << 20, 64 << 20

// staging is pinned memory through which all copies pass. The GPU reaches it
// at the full speed of the bus, and Go's own memory is never lent to the driver.
type staging struct {
	memory []byte
	used   int // bytes that queued copies may still need
}

// WidenStaging makes large copies quicker.
func (s *Stream) WidenStaging() {
	if len(s.staging.memory) == wideStagingBytes {
		return
	}
	s.do(func() error {
		if err := s.synchronize(); err != nil {
			return err
		}
		wide, err := s.driver.AllocPinned(wideStagingBytes)
		if err != nil {
			return err
		}
		narrow := s.staging.memory
		s.staging.memory = wide
		return s.driver.FreePinned(narrow)
	})
}

// halfFor returns the half through which a part of a large copy passes. One crosses the bus while the host copies the other.
func (s *staging) halfFor(done, total int) []byte {
	return s.memory[done%len(s.memory):][:min(len(s.memory)/2, total-done)]
}

// stage reserves pinned memory, first waiting for queued copies if it is all in use.
func (s *Stream) stage(bytes int) ([]byte, error) {
	const alignment = 256
	if s.staging.used+bytes > len(s.staging.memory) {
		if err := s.synchronize(); err != nil {
			return nil, err
		}
	}
	reserved := s.staging.memory[s.staging.used:][:bytes]
	s.staging.used += (bytes + alignment - 1) &^ (alignment - 1)
	return reserved, nil
}

func (s *Stream) upload(dst Address, src []byte) error {
	if len(src) > len(s.staging.memory)/2 {
		return s.uploadInHalves(dst, src)
	}
	staged, err := s.stage(len(src))
	if err != nil || len(src) == 0 {
		return err
	}
	copyInParallel(staged, src)
	return s.driver.Upload(dst, staged, s.handle)
}

func (s *Stream) uploadInHalves(dst Address, src []byte) error {
	if _, err := s.stage(len(s.staging.memory)); err != nil {
		return err
	}
	for done := 0; done < len(src); done += len(s.staging.memory) / 2 {
		staged := s.staging.halfFor(done, len(src))
		copyInParallel(staged, src[done:])
		if done > 0 { // which frees the other half
			if err := s.synchronize(); err != nil {
				return err
			}
		}
		if err := s.driver.Upload(dst+Address(done), staged, s.handle); err != nil {
			return err
		}
	}
	s.staging.used = len(s.staging.memory)
	return nil
}

// download needs no reservation, since queued uploads have read their bytes before it writes any.
func (s *Stream) download(dst []byte, src Address) error {
	var arrived, arrivedFor []byte
	for done := 0; done < len(dst); done += len(s.staging.memory) / 2 {
		staged := s.staging.halfFor(done, len(dst))
		if err := s.driver.Download(staged, src+Address(done), s.handle); err != nil {
			return err
		}
		copyInParallel(arrivedFor, arrived)
		if err := s.synchronize(); err != nil {
			return err
		}
		arrived, arrivedFor = staged, dst[done:]
	}
	copyInParallel(arrivedFor, arrived)
	return nil
}

// copyInParallel is the built-in copy on several cores: one alone is slower than the bus.
func copyInParallel(dst, src []byte) {
	const pieceBytes = 256 << 10
	bytes := min(len(dst), len(src))
	parallel.For((bytes+pieceBytes-1)/pieceBytes, func(_, i int) {
		copy(dst[i*pieceBytes:min((i+1)*pieceBytes, bytes)], src[i*pieceBytes:])
	})
}
