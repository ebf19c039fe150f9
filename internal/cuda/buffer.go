package cuda

import (
	"fmt"
	"unsafe"
)

// Arena owns buffers that are freed together:
//
//	arena := stream.NewArena()
//	defer arena.Free()
type Arena struct {
	stream *Stream
	owned  []Address
}

// NewArena returns an empty arena.
func (s *Stream) NewArena() *Arena { return &Arena{stream: s} }

// Free returns the arena's buffers to the pool. Queued work may still use
// them, and the arena may be filled again.
func (a *Arena) Free() {
	if a.stream.err == nil {
		for _, address := range a.owned {
			a.stream.pool.release(address)
		}
	}
	a.owned = nil
}

// Buffer is an array in GPU memory. T must hold no Go pointers.
// Passed to a kernel, it stands for a pointer to its first element.
type Buffer[T any] struct {
	stream  *Stream
	address Address
	length  int
}

// Alloc returns a buffer of n elements with undefined contents.
func Alloc[T any](arena *Arena, n int) Buffer[T] {
	s := arena.stream
	b := Buffer[T]{stream: s, length: n}
	bytes := b.bytes()
	if bytes == 0 || s.err != nil {
		return b
	}
	reused := false
	if !s.debug {
		b.address, reused = s.pool.reuse(bytes)
		bytes = sizeClass(bytes)
	}
	if !reused {
		s.do(func() (err error) {
			if b.address, err = s.pool.grow(s.driver, bytes); err != nil {
				return fmt.Errorf("allocating %d MB: %w", bytes>>20, err)
			}
			return nil
		})
	}
	if s.err == nil {
		arena.owned = append(arena.owned, b.address)
	}
	return b
}

// Zeros returns a buffer of n zeros.
func Zeros[T any](arena *Arena, n int) Buffer[T] {
	b := Alloc[T](arena, n)
	b.Zero()
	return b
}

// From returns a buffer that holds a copy of src.
func From[T any](arena *Arena, src []T) Buffer[T] {
	b := Alloc[T](arena, len(src))
	b.Upload(src)
	return b
}

// Len returns the number of elements.
func (b Buffer[T]) Len() int { return b.length }

// Address returns the place of the first element.
func (b Buffer[T]) Address() Address { return b.address }

func (b Buffer[T]) bytes() int { return b.length * int(unsafe.Sizeof(*new(T))) }

// Slice returns the elements from lo up to hi, in the same memory.
func (b Buffer[T]) Slice(lo, hi int) Buffer[T] {
	if lo < 0 || lo > hi || hi > b.length {
		panic(fmt.Sprintf("cuda: slice [%d:%d] of a buffer of %d", lo, hi, b.length))
	}
	return Buffer[T]{b.stream, b.address + Address(uintptr(lo)*unsafe.Sizeof(*new(T))), hi - lo}
}

// On returns the same memory for use on another stream.
func (b Buffer[T]) On(stream *Stream) Buffer[T] { return Buffer[T]{stream, b.address, b.length} }

// Zero queues the clearing of the buffer.
func (b Buffer[T]) Zero() {
	if s := b.stream; b.length > 0 {
		s.do(func() error { return s.driver.Zero(b.address, b.bytes(), s.handle) })
	}
}

// Upload queues a copy of src to the start of b. src may be changed as soon as it returns.
func (b Buffer[T]) Upload(src []T) {
	dst := b.Slice(0, len(src))
	b.stream.do(func() error { return b.stream.upload(dst.address, asBytes(src)) })
}

// Download waits for queued work, fills dst from the start of b, and returns
// the stream's first failure.
func (b Buffer[T]) Download(dst []T) error {
	src := b.Slice(0, len(dst))
	b.stream.do(func() error { return b.stream.download(asBytes(dst), src.address) })
	return b.stream.err
}

// Read is [Buffer.Download] into a new slice.
func (b Buffer[T]) Read() ([]T, error) {
	dst := make([]T, b.length)
	return dst, b.Download(dst)
}

func asBytes[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(*new(T))))
}
