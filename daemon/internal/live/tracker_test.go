package live

import (
	"errors"
	"math"
	"testing"

	"go.uber.org/zap"

	"atlasd/device"
)

func withoutGPU(kind device.Kind) (*device.Device, error) {
	if kind == device.GPU {
		return nil, errors.New("no GPU today")
	}
	return device.Host(), nil
}

func TestCPUStepsInOnlyWhereAllowed(t *testing.T) {
	for _, kind := range []device.Kind{device.Auto, device.CPU, device.GPU} {
		tracker := newTracker(kind, withoutGPU, phantom(0), zap.NewNop())
		movement, err := tracker.track(phantom(12))
		if found := err == nil && math.Abs(movement.ShiftMM[2]-1.5) < 0.2; found != (kind != device.GPU) {
			t.Errorf("on %s: %+v, %v", kind, movement, err)
		}
		tracker.close()
	}
}

func TestVolumesDoNotWaitForAStuckGPU(t *testing.T) {
	tracker, freed := newTracker(device.Auto, withoutGPU, phantom(0), zap.NewNop()), make(chan struct{})
	<-tracker.gpu
	tracker.gpu <- &fitter{kind: device.GPU, open: func(kind device.Kind) (*device.Device, error) {
		<-freed
		return withoutGPU(kind)
	}}
	for index := 1; index <= 2; index++ {
		if _, err := tracker.track(phantom(index)); err != nil {
			t.Error(err)
		}
	}
	close(freed)
	tracker.close()
}
