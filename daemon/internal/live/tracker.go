package live

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	logged "atlasd/daemon/internal/event"
	"atlasd/device"
	"atlasd/register"
	"atlasd/volume"
)

// Correlations with the reference after the fit, which are above 0.99 in a good run.
const (
	leastMatch  = 0.8  // below it the fit means nothing
	usableMatch = 0.95 // below it the volume is spoilt, as by a spike
)

// gpuPatience is several times what a fit takes. The driver can hold up every
// stream for a second while it compiles another job's kernels.
const gpuPatience = 20 * time.Millisecond

// tracker measures motion against a reference.
type tracker struct {
	log *zap.Logger
	// first is in its channel while no fit is using it.
	first chan *fitter
	// spare is the CPU, for when a GPU is late or fails. It is nil if first is
	// the CPU, or if the site insists on a GPU.
	spare *fitter
}

// newTracker prepares its fitters, so that the second volume is as quick as the rest.
func newTracker(open func() (*device.Device, error), mayUseCPU bool, reference *volume.Volume, log *zap.Logger) *tracker {
	t, first := &tracker{log: log, first: make(chan *fitter, 1)}, &fitter{open: open, reference: reference}
	// An error comes back with the next volume, and is reported then.
	first.fit(reference)
	if mayUseCPU && (first.dev == nil || first.dev.Kind() == device.GPU) {
		t.spare = &fitter{open: func() (*device.Device, error) { return device.Host(), nil }, reference: reference}
		t.spare.fit(reference)
	}
	t.first <- first
	return t
}

type fitted struct {
	register.Movement
	err error
}

func (t *tracker) track(frame *volume.Volume) (register.Movement, error) {
	f := t.fit(frame)
	if f.err == nil && f.Match < leastMatch {
		f.err = fmt.Errorf("it does not fit the run's first volume (correlation %.2f): the head may have moved too far", f.Match)
	}
	return f.Movement, f.err
}

func (t *tracker) fit(frame *volume.Volume) fitted {
	if t.spare == nil {
		return t.fitOn(<-t.first, frame)
	}
	select {
	case first := <-t.first:
		answer := make(chan fitted, 1)
		go func() { answer <- t.fitOn(first, frame) }()
		select {
		case f := <-answer:
			if f.err == nil {
				return f
			}
		case <-time.After(gpuPatience):
		}
	default: // still held up by an earlier volume
	}
	return t.spare.fit(frame)
}

// fitOn tries once more after a fault, on the device opened anew.
func (t *tracker) fitOn(first *fitter, frame *volume.Volume) fitted {
	defer func() { t.first <- first }()
	f := first.fit(frame)
	if device.IsFault(f.err) {
		t.log.Warn(logged.GPUFault, logged.Reason(f.err))
		f = first.fit(frame)
	}
	return f
}

func (t *tracker) close() {
	(<-t.first).close()
	if t.spare != nil {
		t.spare.close()
	}
}

// fitter fits on a device of its own, which it opens when needed and closes after an error.
type fitter struct {
	open      func() (*device.Device, error)
	reference *volume.Volume

	dev    *device.Device
	motion *register.Motion
}

func (f *fitter) fit(frame *volume.Volume) (result fitted) {
	result.err = recovering(func() (err error) {
		if f.motion == nil {
			if err := f.prepare(); err != nil {
				return err
			}
		}
		image := f.dev.Upload(frame)
		defer image.Free()
		result.Movement, err = f.motion.Run(image)
		return err
	})
	if result.err != nil {
		f.close()
	}
	return result
}

func (f *fitter) prepare() (err error) {
	if f.dev, err = f.open(); err != nil {
		return err
	}
	image := f.dev.Upload(f.reference)
	defer image.Free()
	f.motion, err = register.NewMotion(image)
	return err
}

func (f *fitter) close() {
	if f.motion != nil {
		f.motion.Close()
	}
	if f.dev != nil {
		f.dev.Close()
	}
	f.dev, f.motion = nil, nil
}
