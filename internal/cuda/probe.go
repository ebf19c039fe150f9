package cuda

import (
	_ "embed"
	"fmt"
)

//go:generate go run atlasd/internal/cuda/ptxgen probe.cu

//go:embed probe.ptx
var probePTX string

var sumBlocks = NewModule(probePTX).Kernel("sumBlocks")

// Probe compiles and runs a small kernel and checks its answer.
func (s *Stream) Probe() error {
	const count, threads = 1000, 256
	values := make([]int32, count)
	for i := range values {
		values[i] = int32(i)
	}
	arena := s.NewArena()
	defer arena.Free()
	shape := Threads(count, threads)
	sums := Alloc[int32](arena, shape.Grid[0])
	s.Launch(sumBlocks, shape, sums, From(arena, values), int32(count))
	parts, err := sums.Read()
	if err != nil {
		return err
	}
	total := 0
	for _, part := range parts {
		total += int(part)
	}
	if want := count * (count - 1) / 2; total != want {
		return &Error{fmt.Errorf("a test kernel gave %d instead of %d", total, want)}
	}
	return nil
}
