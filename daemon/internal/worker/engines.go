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
	"atlasd/internal/hostmemory"
	"atlasd/internal/parallel"
	"atlasd/pipeline"
)

var errNoGPU = errors.New("the GPU is out of use, and device is set to gpu")

// ErrSpent is why a worker asks for a new process.
var ErrSpent = errors.New("the GPU has had a fault that only a restart clears")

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
	faulted    chan error

	turns    *turns
	gpu, cpu *engine // for whoever has the turn; either may be nil

	mu       sync.Mutex
	current  job.Worker
	worked   bool // a GPU has been in use
	gpuBytes int
	jobs     *sync.WaitGroup
	spare    []*engine // on the GPU, between long jobs
}

func newEngines(options Options, tell func(job.News)) *engines {
	return &engines{options: options, tell: tell, openDevice: openDevice, faulted: make(chan error, 1), turns: newTurns(), jobs: new(sync.WaitGroup)}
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
			s.loseGPU(err)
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
	dev.PrepareForMany()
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
	s.worked = s.worked || gpu != nil
	if stream := dev.Stream(); stream != nil {
		s.gpuBytes = int(stream.Info().MemoryBytes)
	}
}

// reconsAtOnce returns how many recons suit the machine beside a GPU, where much of each is the host's work.
func (s *engines) reconsAtOnce() int {
	const coresEach, bytesEach, most = 4, 8 << 30, 4 // a recon takes 3 GB on either side, and must leave room for the rest
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(min(parallel.Workers()/coresEach, s.gpuBytes/bytesEach, hostmemory.Available()/bytesEach, most), 1)
}

func (s *engines) state() job.Worker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

func (s *engines) loseGPU(fault error) {
	s.gpu.close()
	s.setGPU(nil, true)
	s.closeSpares()    // a GPU recovers from some faults only when all that use it have let go
	s.faulted <- fault // there is room: restore took the last before it gave the GPU back
}

// probeInterval is how soon an idle worker learns of a fault that other work on its GPU has caused.
const probeInterval = 5 * time.Second

// restore tries to bring the GPU back after each fault.
func (s *engines) restore(ctx context.Context) {
	for probes := time.Tick(probeInterval); ; {
		select {
		case fault := <-s.faulted:
			if device.NeedsRestart(s.reopen(ctx, fault)) {
				s.giveUp(ctx)
			}
		case <-probes:
			s.probe(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (s *engines) probe(ctx context.Context) {
	if s.state().Device != device.GPU || s.turns.held() > 0 { // a job finds out by itself, and may hang
		return
	}
	err := s.foreground(ctx, device.GPU, false, func(_ context.Context, e *engine) error { return e.device.Sync() })
	if device.IsFault(err) {
		s.tell(job.News{Event: event.GPUFault, Reason: err.Error()})
	}
}

// reminderInterval is how often a GPU that stays out of use is reported.
const reminderInterval = time.Minute

// reopen tries less and less often, for as long as there is hope. It returns the last fault, or nil.
func (s *engines) reopen(ctx context.Context, fault error) error {
	const firstDelay = 250 * time.Millisecond
	for delay := firstDelay; !device.NeedsRestart(fault) && sleep(ctx, delay); delay = min(2*delay, reminderInterval) {
		var gpu *engine
		if gpu, fault = s.warmGPU(ctx); fault == nil {
			s.turns.take(ctx, false, func(context.Context) error {
				s.setGPU(gpu, false)
				return nil
			})
			s.tell(job.News{Event: event.GPUBack})
			break
		}
		if delay == reminderInterval && ctx.Err() == nil {
			s.tell(job.News{Event: event.GPUFault, Reason: "still out of use, which a restart may mend: " + fault.Error()})
		}
	}
	return fault
}

// giveUp asks for a new process if one can be had, and reports the GPU until the end.
//
// The jobs in hand are finished first, or the one that caused the fault would cause it again
// after each restart. For the same reason a process whose GPU has never worked stays.
func (s *engines) giveUp(ctx context.Context) {
	s.mu.Lock()
	inHand, leave := s.jobs, s.worked && s.options.Leave != nil
	s.jobs = new(sync.WaitGroup)
	s.mu.Unlock()
	if leave {
		go func() {
			inHand.Wait()
			s.options.Leave(ErrSpent)
		}()
	}
	for ok := true; ok; ok = sleep(ctx, reminderInterval) {
		s.tell(job.News{Event: event.GPUFault, Reason: ErrSpent.Error()})
	}
}

// beginJob keeps the process from leaving until end is called.
func (s *engines) beginJob() (end func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs.Add(1)
	return s.jobs.Done
}

// foreground runs work on the warm engine, in its turn.
func (s *engines) foreground(ctx context.Context, kind device.Kind, urgent bool, work func(context.Context, *engine) error) error {
	return s.turns.take(ctx, urgent, func(ctx context.Context) (err error) {
		if kind != device.CPU && s.gpu != nil {
			if err = work(ctx, s.gpu); device.IsFault(err) {
				s.loseGPU(err)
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

// background runs a long job on an engine that it has to itself.
func (s *engines) background(kind device.Kind, work func(*engine) error) (err error) {
	if kind == device.Auto && s.state().Device == device.CPU {
		kind = device.CPU
	}
	var e *engine
	if kind != device.CPU {
		e = s.takeSpare()
	}
	if e == nil {
		e, err = s.open(kind, true)
	}
	if err != nil && kind == device.GPU {
		return fmt.Errorf("%w: %v", errNoGPU, err)
	} else if err != nil {
		return err
	}
	if err = work(e); err != nil || !s.keepSpare(e) {
		e.close()
	}
	return err
}

func (s *engines) takeSpare() (e *engine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.spare) - 1; last >= 0 {
		e, s.spare = s.spare[last], s.spare[:last]
	}
	return e
}

// keepSpare keeps the kernels loaded for the next long job, but not the memory that this one has used.
func (s *engines) keepSpare(e *engine) (kept bool) {
	stream := e.device.Stream()
	if stream == nil {
		return false
	}
	if stream.Trim(); stream.Sync() != nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if kept = s.current.Device == device.GPU; kept {
		s.spare = append(s.spare, e)
	}
	return kept
}

func (s *engines) closeSpares() {
	for e := s.takeSpare(); e != nil; e = s.takeSpare() {
		e.close()
	}
}

func (s *engines) close() {
	s.gpu.close()
	s.cpu.close()
	s.closeSpares()
}
