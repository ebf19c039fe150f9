package scan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"atlasd/geom"
	"atlasd/internal/format/dicom"
	"atlasd/internal/hostmemory"
)

// A stack is the slices of a series that belong in one image.
type stack struct {
	header  dicom.Header // of its first file
	frame   dicom.Frame  // its first
	moments map[int]*moment
	// weighted says that one of its slices has a b-value.
	weighted bool
	// room is for a 3D scan that is nearly all in memory. It is zero otherwise, and once it has been used.
	room hostmemory.Room
}

// A part is what one file gives to one stack.
type part struct {
	path, uid             string
	modified              time.Time
	checksum              uint32
	frames                int
	acquisition, instance int
	clock                 float64
	frame                 dicom.Frame // its first
	refusal               error
}

type slice struct {
	*part
	index   int // among the file's frames
	time    int
	seconds float64
	origin  geom.Vec
	pixels  []float32
}

func newPart(m Member, frame dicom.Frame) *part {
	return &part{m.Path, m.InstanceUID, m.Modified, m.Checksum, len(m.Frames), m.AcquisitionNumber, m.InstanceNumber, m.AcquisitionClock, frame, m.Refusal}
}

// prepareRoom spares the operator the wait for the volume's memory after the last slice.
func (s *stack) prepareRoom(soFar []*slice) {
	const mostVoxels = 1 << 26
	h := &s.header
	if !h.ThreeD || h.EchoPlanar || s.room.Len > 0 || len(soFar) != h.Slices*3/4 {
		return
	}
	voxels, inMemory := s.frame.Rows*s.frame.Columns*h.Slices, !slices.ContainsFunc(soFar, func(s *slice) bool { return s.pixels == nil })
	if inMemory && voxels <= mostVoxels && hostmemory.Check("a series", 4*voxels) == nil {
		s.room = hostmemory.NewRoom(voxels)
		go s.room.Values()
	}
}

func (s *stack) takeRoom(length int) []float32 {
	room := s.room
	if s.room = (hostmemory.Room{}); room.Len != length {
		return make([]float32, length)
	}
	return room.Values()
}

// accepts reports whether a frame is of the same image, by the differences on which dcm2niix splits.
func (s *stack) accepts(f *dicom.Frame) bool {
	own := &s.frame
	near := func(a, b geom.Vec) bool { return math.Abs(a.Norm()/b.Norm()-1) < 1e-3 }
	return f.Rows == own.Rows && f.Columns == own.Columns && near(f.AlongRow, own.AlongRow) && near(f.DownColumn, own.DownColumn) &&
		f.Echo == own.Echo && (f.Echo != 0 || f.EchoMS == own.EchoMS) &&
		f.Component == own.Component && f.Coil == own.Coil && f.Derived == own.Derived && f.Reversed == own.Reversed && s.facesLike(f)
}

func (s *stack) facesLike(f *dicom.Frame) bool {
	toleranceRadians := 1e-3
	if s.header.EchoPlanar && s.header.Volumes > 1 {
		toleranceRadians = 0.1 // the scanner may be following the head
	}
	near := func(a, b geom.Vec) bool { return a.Unit().Sub(b.Unit()).Norm() < toleranceRadians }
	return near(f.AlongRow, s.frame.AlongRow) && near(f.DownColumn, s.frame.DownColumn)
}

// variant names the stack among those of its series, as dcm2niix would.
func (s *stack) variant() (name string) {
	if s.frame.Echo > 1 {
		name = fmt.Sprintf("_e%d", s.frame.Echo)
	}
	if s.frame.Reversed && s.header.Alternates {
		name += "_reversed"
	}
	return name + [...]string{dicom.Phase: "_ph", dicom.Real: "_real", dicom.Imaginary: "_imaginary"}[s.frame.Component]
}

func (s *stack) add(time int, added *slice) {
	if s.moments[time] == nil {
		s.moments[time] = new(moment)
	}
	at := s.moments[time]
	at.slices, at.places = append(at.slices, added), nil
}

func (s *stack) remove(path string) {
	maps.DeleteFunc(s.moments, func(_ int, at *moment) bool {
		if kept := slices.DeleteFunc(at.slices, func(old *slice) bool { return old.path == path }); len(kept) < len(at.slices) {
			at.slices, at.places = kept, nil
		}
		return len(at.slices) == 0
	})
}

func (s *stack) holds(uid string) bool {
	for _, at := range s.moments {
		if uid != "" && slices.ContainsFunc(at.slices, func(held *slice) bool { return held.uid == uid }) {
			return true
		}
	}
	return false
}

// mostSlices returns the number of positions in the fullest volume.
func (s *stack) mostSlices() (most int) {
	for _, at := range s.moments {
		most = max(most, len(at.arrange()))
	}
	return most
}

// A moment is the slices that state one time. Where files state none, or
// scanners do not count diffusion directions as times, it holds several volumes.
type moment struct {
	slices []*slice // in order of arrival, repeats included
	// places and layers are worked out when asked for.
	places [][]*slice
	layers []layer
}

// A layer is one slice from each position, in order.
type layer []*slice

// arrange returns for each position, in order across the slices, those that
// were taken there, in order of time.
func (m *moment) arrange() [][]*slice {
	const samePlaceMM = 0.01
	if m.places != nil {
		return m.places
	}
	normal := m.slices[0].frame.Normal()
	sorted := slices.Clone(m.slices)
	slices.SortStableFunc(sorted, func(a, b *slice) int { return cmp.Compare(a.origin.Dot(normal), b.origin.Dot(normal)) })
	for i, next := range sorted {
		if i == 0 || next.origin.Sub(sorted[i-1].origin).Dot(normal) > samePlaceMM {
			m.places = append(m.places, nil)
		}
		last := &m.places[len(m.places)-1]
		*last = addOnce(*last, next)
	}
	for _, place := range m.places {
		slices.SortFunc(place, compareTimes)
	}
	m.layers = peel(m.places)
	return m.places
}

// addOnce drops a slice that was sent again, unless it has changed since.
func addOnce(place []*slice, next *slice) []*slice {
	i := slices.IndexFunc(place, next.repeats)
	if i < 0 {
		return append(place, next)
	}
	if next.checksum != place[i].checksum && !next.modified.Before(place[i].modified) {
		place[i], next = next, place[i]
	}
	next.pixels = nil
	return place
}

// repeats asks for two signs of three, since archives give resent files new
// identifiers and anonymisers give different files the same one. A still
// phantom can give the same pixels twice, so those count only at the same time.
func (s *slice) repeats(other *slice) bool {
	uid, number, pixels := s.uid == other.uid, s.instance == other.instance, s.checksum == other.checksum && s.seconds == other.seconds
	return s.index == other.index && (uid && number || uid && pixels || number && pixels)
}

func compareTimes(a, b *slice) int {
	return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.acquisition, b.acquisition), cmp.Compare(a.clock, b.clock),
		cmp.Compare(a.seconds, b.seconds), cmp.Compare(a.instance, b.instance), cmp.Compare(a.index, b.index),
		cmp.Compare(len(a.uid), len(b.uid)), cmp.Compare(a.uid, b.uid)) // identifiers often end in a counter
}

// peel takes as many layers as every position has slices for. Slices may be left
// over only at the end of the run: one lost earlier would mix the later volumes.
func peel(places [][]*slice) []layer {
	depth := len(slices.MinFunc(places, func(a, b []*slice) int { return len(a) - len(b) }))
	layers := make([]layer, depth)
	for i := range layers {
		layers[i] = make(layer, len(places))
		for j, place := range places {
			layers[i][j] = place[i]
		}
	}
	latest := slices.MaxFunc(layers[depth-1], compareTimes)
	if slices.ContainsFunc(places, func(place []*slice) bool { return len(place) > depth && compareTimes(place[depth], latest) < 0 }) {
		return nil
	}
	return layers
}

// step returns the vector from one slice to the next.
func (l layer) step() geom.Vec {
	if len(l) == 1 {
		return l[0].frame.Normal().Scale(cmp.Or(l[0].frame.SpacingMM, 1))
	}
	return l[len(l)-1].origin.Sub(l[0].origin).Scale(1 / float64(len(l)-1))
}

// even reports whether each slice is where equal steps would put it, allowing for rounded positions.
func (l layer) even() bool {
	const tolerance = 0.1 // of a step
	step := l.step()
	for i, s := range l {
		if s.origin.Sub(l[0].origin.Add(step.Scale(float64(i)))).Norm() > tolerance*step.Norm() {
			return false
		}
	}
	return true
}
