package connectome

import (
	"testing"

	"atlasd/device"
	"atlasd/internal/devicetest"
	"atlasd/internal/phantom"
	"atlasd/network"
)

func TestWarmSucceedsAndLeaksNothing(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		s := DaemonSettings()
		if s.Edges = MIC; dev.Kind() == device.CPU {
			s.Measures = []network.Measure{network.Clustering}
		}
		if err := Warm(t.Context(), dev, phantom.Atlas().Template, s); err != nil {
			t.Error(err)
		}
	})
}
