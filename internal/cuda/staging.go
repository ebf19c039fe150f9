package cuda

import "atlasd/internal/parallel"

const (
	stagingBytes = 32 << 20
	// uploadBytes is the piece that the GPU fetches while the host stages the next.
	uploadBytes = 8 << 20
)

// staging is pinned memory through which all copies pass. The GPU reaches it
// at the full speed of the bus, and Go's own memory is never lent to the driver.
type staging struct {
	memory []byte
	used   int // bytes that queued copies may still need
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
	for done := 0; done < len(src); done += uploadBytes {
		staged, err := s.stage(min(uploadBytes, len(src)-done))
		if err != nil {
			return err
		}
		copyInParallel(staged, src[done:])
		if err := s.driver.Upload(dst+Address(done), staged, s.handle); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stream) download(dst []byte, src Address) error {
	for done := 0; done < len(dst); done += stagingBytes {
		staged, err := s.stage(min(stagingBytes, len(dst)-done))
		if err != nil {
			return err
		}
		if err := s.driver.Download(staged, src+Address(done), s.handle); err != nil {
			return err
		}
		if err := s.synchronize(); err != nil {
			return err
		}
		copyInParallel(dst[done:], staged)
	}
	return nil
}

// copyInParallel is the built-in copy on several cores: one alone is slower than the bus.
func copyInParallel(dst, src []byte) {
	const pieceBytes = 1 << 20
	bytes := min(len(dst), len(src))
	parallel.For((bytes+pieceBytes-1)/pieceBytes, func(_, i int) {
		copy(dst[i*pieceBytes:min((i+1)*pieceBytes, bytes)], src[i*pieceBytes:])
	})
}
