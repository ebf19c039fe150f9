package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"atlasd/daemon/internal/event"
	"atlasd/daemon/internal/job"
	"atlasd/device"
	"atlasd/internal/pipeline"
)

var errNoGPU = errors.New("the GPU is out of use, and device is set to gpu")

// engine is the atlas made ready on a device.
type engine struct {
	*pipeline.Engine
	device *device.Device
}

func (e *engine) close() {
	if e != nil {
		e.Close()
		e.device.Close()
	}
}

// engines keeps the GPU warm, stands the CPU in for it after a fault, and brings it back.
type engines struct {
	options    Options
	tell       func(job.News)
	openDevice func(kind device.Kind, background bool) (*device.Device, error)
	faulted    chan struct{}

	turns    *turns
	gpu, cpu *engine // for whoever has the turn; either may be nil

	mu      sync.Mutex
	current job.Worker
}

func newEngines(options Options, tell func(job.News)) *engines {
	return &engines{options: options, tell: tell, openDevice: openDevice, faulted: make(chan struct{}, 1), turns: newTurns()}
}

func openDevice(kind device.Kind, background bool) (*device.Device, error) {
	if background {
		return device.OpenBackground(kind)
	}
	return device.Open(kind)
}

func (s *engines) start(ctx context.Context) (err error) {
	s.setGPU(nil, false)
	if s.options.Device != device.CPU {
		gpu, err := s.warmGPU(ctx)
		switch {
		case err == nil:
			s.setGPU(gpu, false)
			return nil
		case s.options.Device == device.GPU || ctx.Err() != nil:
			return err
		case device.IsFault(err):
			s.loseGPU()
			s.tell(job.News{Event: event.GPUFault, Reason: err.Error()})
		default:
			s.tell(job.News{Event: event.GPUAbsent, Reason: err.Error()})
		}
	}
	s.cpu, err = s.open(device.CPU, false)
	return err
}

func (s *engines) open(kind device.Kind, background bool) (*engine, error) {
	dev, err := s.openDevice(kind, background)
	if err != nil {
		return nil, err
	}
	return &engine{pipeline.NewEngine(dev, s.options.Atlas), dev}, nil
}

// warmGPU compiles the kernels and fills the memory pool, so that no operator waits for that.
func (s *engines) warmGPU(ctx context.Context) (*engine, error) {
	gpu, err := s.open(device.GPU, false)
	if err != nil {
		return nil, err
	}
	if stream := gpu.device.Stream(); stream != nil {
		err = stream.LoadAll()
	}
	if err := cmp.Or(err, gpu.Warm(ctx)); err != nil {
		gpu.close()
		return nil, err
	}
	return gpu, nil
}

func (s *engines) setGPU(gpu *engine, lost bool) {
	s.gpu = gpu
	dev := device.Host()
	if gpu != nil {
		dev = gpu.device
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = job.Worker{Device: dev.Kind(), Hardware: dev.String(), GPULost: lost}
}

func (s *engines) state() job.Worker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

func (s *engines) loseGPU() {
	s.gpu.close()
	s.setGPU(nil, true)
	s.faulted <- struct{}{} // there is room: restore took the last before it gave the GPU back
}

// restore tries to bring the GPU back after each fault, less and less often.
func (s *engines) restore(ctx context.Context) {
	for {
		select {
		case <-s.faulted:
		case <-ctx.Done():
			return
		}
		s.reopen(ctx)
	}
}

func (s *engines) reopen(ctx context.Context) {
	const firstDelay, lastDelay = 250 * time.Millisecond, time.Minute
	for delay := firstDelay; sleep(ctx, delay); delay = min(2*delay, lastDelay) {
		gpu, err := s.warmGPU(ctx)
		if err == nil {
			s.turns.take(ctx, false, func(context.Context) error {
				s.setGPU(gpu, false)
				return nil
			})
			s.tell(job.News{Event: event.GPUBack})
			return
		}
		if delay == lastDelay && ctx.Err() == nil {
			// The driver promises recovery from some errors only to a new process.
			s.tell(job.News{Event: event.GPUFault, Reason: "still out of use, which a restart may mend: " + err.Error()})
		}
	}
}

// foreground runs work on the warm engine, in its turn.
func (s *engines) foreground(ctx context.Context, kind device.Kind, urgent bool, work func(context.Context, *engine) error) error {
	return s.turns.take(ctx, urgent, func(ctx context.Context) (err error) {
		if kind != device.CPU && s.gpu != nil {
			if err = work(ctx, s.gpu); device.IsFault(err) {
				s.loseGPU()
			}
			return err
		}
		if kind == device.GPU {
			return errNoGPU
		}
		if s.cpu == nil {
			if s.cpu, err = s.open(device.CPU, false); err != nil {
				return err
			}
		}
		return work(ctx, s.cpu)
	})
}

// background opens an engine for one long job. It is not kept, because a GPU
// recovers from some faults only when all that use it have let go.
func (s *engines) background(kind device.Kind) (*engine, error) {
	if kind == device.Auto && s.state().Device == device.CPU {
		kind = device.CPU
	}
	e, err := s.open(kind, true)
	if err != nil && kind == device.GPU {
		return nil, fmt.Errorf("%w: %v", errNoGPU, err)
	}
	return e, err
}

func (s *engines) close() {
	s.gpu.close()
	s.cpu.close()
}
