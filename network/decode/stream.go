package decode

import "context"

// warmUpVolumes give a first estimate of each voxel's trend and spread.
const warmUpVolumes = 10

// slopeVolumes is the length at which a run's slopes are trusted by half. An
// undamped line through a short past takes the latest block for drift: on
// Haxby's data it gets 44% right where this gets 58%.
const slopeVolumes = 100

// Stream decodes a run while it is scanned, from past volumes only. It runs on
// the CPU, and its memory does not grow.
type Stream struct {
	model   *Model
	trend   *trend
	recent  []timedVolume // a sample's worth, the oldest first
	cleaned matrix
}

type timedVolume struct {
	index  int
	values []float32
}

// NewStream starts a run.
func (m *Model) NewStream() *Stream {
	voxels := len(m.mask.Voxels)
	s := &Stream{m, newTrend(voxels), make([]timedVolume, m.windowVolumes), cpu{}.upload(make([]float32, m.windowVolumes*voxels), voxels)}
	s.recent[len(s.recent)-1].index = -1
	s.trend.damping = slopeVolumes * slopeVolumes * slopeVolumes / 12.0 // the sum of that many centred times, squared
	return s
}

// Next takes a whole frame that is aligned to the model's reference, and its
// place in the run, from 0. Volumes may be missing; one that is not later than
// the last is ignored. The first ten or so give no prediction. A model of blocks
// sees the latest block's worth of volumes.
func (s *Stream) Next(index int, frame []float32) (p Prediction, ready bool) {
	m, last := s.model, len(s.recent)-1
	if index <= s.recent[last].index {
		return p, false
	}
	latest := timedVolume{index, m.mask.Pick(s.recent[0].values[:0], frame)}
	copy(s.recent, s.recent[1:])
	s.recent[last] = latest
	s.trend.add(index, latest.values)
	if int(s.trend.volumes) < max(warmUpVolumes, len(s.recent)) {
		return p, false
	}
	for t, v := range s.recent {
		s.trend.standardise(s.cleaned.row(t), v.index, v.values)
	}
	weights := cpu{}.upload(m.weights, len(m.weights)/len(m.intercepts))
	// The CPU fails only when its context ends.
	predictions, _ := m.classify(context.Background(), cpu{}, s.cleaned, weights, []window{{0, int32(len(s.recent))}})
	return predictions[0], true
}
