package live

import (
	"fmt"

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

// tracker measures motion on a device of its own, which it opens when needed.
type tracker struct {
	kind      device.Kind
	reference *volume.Volume
	log       *zap.Logger

	dev    *device.Device
	motion *register.Motion
}

func newTracker(kind device.Kind, reference *volume.Volume, log *zap.Logger) *tracker {
	return &tracker{kind: kind, reference: reference, log: log}
}

// track tries once more after a fault of the GPU: on the CPU, unless the site insists on a GPU.
func (t *tracker) track(frame *volume.Volume) (register.Movement, error) {
	movement, err := t.fit(frame)
	if device.IsFault(err) {
		t.log.Warn(logged.GPUFault, logged.Reason(err))
		if t.kind == device.Auto {
			t.kind = device.CPU
		}
		movement, err = t.fit(frame)
	}
	if err == nil && movement.Match < leastMatch {
		err = fmt.Errorf("it does not fit the run's first volume (correlation %.2f): the head may have moved too far", movement.Match)
	}
	return movement, err
}

func (t *tracker) fit(frame *volume.Volume) (_ register.Movement, err error) {
	defer func() {
		if err != nil {
			t.close()
		}
	}()
	if t.motion == nil {
		if err := t.open(); err != nil {
			return register.Movement{}, err
		}
	}
	image := t.dev.Upload(frame)
	defer image.Free()
	return t.motion.Run(image)
}

func (t *tracker) open() (err error) {
	if t.dev, err = device.Open(t.kind); err != nil {
		return err
	}
	image := t.dev.Upload(t.reference)
	defer image.Free()
	t.motion, err = register.NewMotion(image)
	return err
}

func (t *tracker) close() {
	if t.motion != nil {
		t.motion.Close()
	}
	if t.dev != nil {
		t.dev.Close()
	}
	t.dev, t.motion = nil, nil
}
