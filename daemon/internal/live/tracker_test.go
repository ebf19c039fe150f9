package live

import (
	"errors"
	"math"
	"testing"

	"go.uber.org/zap"

	"atlasd/device"
)

func TestCPUStepsInOnlyWhereAllowed(t *testing.T) {
	broken := func() (*device.Device, error) { return nil, errors.New("no GPU today") }
	for _, mayUseCPU := range []bool{false, true} {
		tracker := newTracker(broken, mayUseCPU, phantom(0), zap.NewNop())
		movement, err := tracker.track(phantom(12))
		if found := err == nil && math.Abs(movement.ShiftMM[2]-1.5) < 0.2; found != mayUseCPU {
			t.Errorf("with mayUseCPU %v: %+v, %v", mayUseCPU, movement, err)
		}
		tracker.close()
	}
}

func TestVolumesDoNotWaitForAStuckGPU(t *testing.T) {
	freed, opened := make(chan struct{}), 0
	stuck := func() (*device.Device, error) {
		if opened++; opened > 1 {
			<-freed
		}
		return nil, errors.New("no GPU today")
	}
	tracker := newTracker(stuck, true, phantom(0), zap.NewNop())
	for index := 1; index <= 2; index++ {
		if _, err := tracker.track(phantom(index)); err != nil {
			t.Error(err)
		}
	}
	close(freed)
	tracker.close()
}
