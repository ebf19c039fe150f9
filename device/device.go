// Package device opens the CPU or a GPU, and holds images there between steps.
package device

import (
	"cmp"
	"fmt"

	"atlasd/internal/cuda"
	"atlasd/internal/hostmemory"
	"atlasd/internal/parallel"
)

// Kind says where to compute.
type Kind string

const (
	Auto Kind = "auto" // a GPU if one works, otherwise the CPU
	GPU  Kind = "gpu"
	CPU  Kind = "cpu"
)

// UnmarshalText accepts "auto", "gpu" and "cpu".
func (k *Kind) UnmarshalText(text []byte) error {
	switch kind := Kind(text); kind {
	case Auto, GPU, CPU:
		*k = kind
		return nil
	}
	return fmt.Errorf("device %q is not auto, gpu or cpu", text)
}

// MarshalText returns the kind's name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k), nil }

// Device is a place to compute. It serves one job at a time; jobs that run
// side by side open a device each, and share the hardware.
type Device struct {
	stream   *cuda.Stream // nil on the CPU
	fallback error
	expected []hostmemory.Room
}

// Open opens a device. With [Auto] it never fails, and [Device.Fallback] says
// why no GPU is in use.
func Open(kind Kind) (*Device, error) { return open(kind, false) }

// OpenBackground is [Open] for long work, which gives way on the GPU to other devices' work.
func OpenBackground(kind Kind) (*Device, error) { return open(kind, true) }

// Host returns the CPU, which needs no closing.
func Host() *Device { return &Device{} }

// FromStream returns a GPU device that owns the stream.
func FromStream(stream *cuda.Stream) *Device { return &Device{stream: stream} }

func open(kind Kind, background bool) (*Device, error) {
	if err := kind.UnmarshalText([]byte(kind)); err != nil {
		return nil, err
	}
	if kind == CPU {
		return Host(), nil
	}
	var stream *cuda.Stream
	driver, err := cuda.Open()
	if err == nil {
		stream, err = cuda.NewStream(driver, background)
	}
	if err != nil && kind == GPU {
		return nil, fmt.Errorf("no usable GPU: %w", err)
	}
	return &Device{stream: stream, fallback: err}, nil
}

// Kind returns [GPU] or [CPU].
func (d *Device) Kind() Kind {
	if d.stream != nil {
		return GPU
	}
	return CPU
}

// String names the hardware.
func (d *Device) String() string {
	if d.stream != nil {
		return d.stream.Info().Name
	}
	return fmt.Sprintf("CPU, %d threads", parallel.Workers())
}

// Fallback returns the reason why [Auto] chose the CPU, or nil.
func (d *Device) Fallback() error { return d.fallback }

// Stream returns the GPU's queue for the packages that launch kernels, or nil on the CPU.
func (d *Device) Stream() *cuda.Stream { return d.stream }

// Sync waits for queued work and returns the device's first failure.
func (d *Device) Sync() error {
	if d.stream == nil {
		return nil
	}
	return d.stream.Sync()
}

// PrepareForMany spends some time and memory on making large copies quicker, which pays on a device that serves many jobs.
func (d *Device) PrepareForMany() {
	if d.stream != nil {
		d.stream.WidenStaging()
	}
}

// SideBySide runs two pieces of work, at once on a GPU, where neither may be enough to keep it busy.
// own uses d. other is given a device of its own for the time, on which it may read d's images through [Image.On].
// It may wait for own, but own must not wait for it.
func (d *Device) SideBySide(own func() error, other func(*Device) error) error {
	var ownErr, otherErr error
	if d.stream == nil {
		ownErr, otherErr = own(), other(d)
	} else {
		d.stream.SideBySide(func() { ownErr = own() }, func(s *cuda.Stream) { otherErr = other(FromStream(s)) })
		otherErr = cmp.Or(otherErr, d.stream.Err())
	}
	if IsFault(otherErr) {
		return otherErr
	}
	return cmp.Or(ownErr, otherErr)
}

// Close releases the device and every image on it.
func (d *Device) Close() error {
	if d.stream == nil {
		return nil
	}
	return d.stream.Close()
}
