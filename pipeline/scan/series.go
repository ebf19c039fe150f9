package scan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"atlasd/internal/format/dicom"
	"atlasd/internal/hostmemory"
)

// Series gathers the DICOM files that share a [Key].
type Series struct {
	key    string
	header dicom.Header
	ruled  Kind
	stacks []*stack
	// others are the files that gave no slices.
	others map[string]otherFile
}

type otherFile struct {
	uid      string
	unusable string
	damage   error
	instance int
	spectrum *dicom.Spectrum
}

// Member is a file to be added to its series.
type Member struct {
	Path     string
	Modified time.Time
	*dicom.File
	// Decoded holds the file's pixels. If it is nil they are read when needed.
	Decoded [][]float32
	// Damage is why only the start of the file could be read.
	Damage error
}

// splitRunBase is the step between runs in the series numbers of Siemens XA
// exports that give each volume a series of its own: 5001, 5002 and so on.
const splitRunBase = 1000

func isSplitRun(h *dicom.Header) bool {
	return h.Is("MFSPLIT") && h.EchoPlanar && h.SeriesNumber > splitRunBase
}

// Key is equal for the files of one series.
func Key(h *dicom.Header) string {
	if isSplitRun(h) {
		return Digest(h.Patient, h.StudyUID, h.Description, h.SeriesNumber/splitRunBase)
	}
	return Digest(h.Patient, h.StudyUID, h.SeriesUID, h.SeriesNumber)
}

// New returns an empty series for the files that share a key with this header.
func New(h dicom.Header, rules Rules) *Series {
	key := Key(&h)
	if isSplitRun(&h) {
		h.SeriesNumber /= splitRunBase
	}
	return &Series{key: key, header: h, ruled: rules.kindOf(h.Description, h.Protocol, h.SequenceName), others: map[string]otherFile{}}
}

// leastBValue is above what the gradients of other sequences give, in s/mm².
const leastBValue = 40

// Add takes in a file that is not in the series yet.
func (s *Series) Add(m Member) {
	if len(m.Frames) == 0 {
		s.others[m.Path] = otherFile{m.InstanceUID, m.Unusable, m.Damage, m.InstanceNumber, m.Spectrum}
		return
	}
	parts := map[*stack]*part{}
	for i, frame := range m.Frames {
		into := s.stackFor(&m.Header, &frame)
		if parts[into] == nil {
			parts[into] = newPart(m, frame)
		}
		if isSplitRun(&m.Header) {
			frame.Time = m.SeriesNumber % splitRunBase
		}
		added := &slice{part: parts[into], index: i, time: frame.Time, seconds: frame.Seconds, origin: frame.Origin}
		if m.Decoded != nil {
			added.pixels = m.Decoded[i]
		}
		if m.Volumes == 1 && !m.EchoPlanar { // some writers count the slices of one volume as times
			frame.Time = 0
		}
		into.weighted = into.weighted || frame.BValue >= leastBValue
		if into.add(frame.Time, added); m.Decoded != nil {
			into.prepareRoom(into.moments[frame.Time].slices)
		}
	}
}

func (s *Series) stackFor(h *dicom.Header, frame *dicom.Frame) *stack {
	for _, candidate := range s.stacks {
		if candidate.accepts(frame) {
			return candidate
		}
	}
	s.stacks = append(s.stacks, &stack{header: *h, frame: *frame, moments: map[int]*moment{}})
	return s.stacks[len(s.stacks)-1]
}

// Remove takes a file out.
func (s *Series) Remove(path string) {
	delete(s.others, path)
	s.stacks = slices.DeleteFunc(s.stacks, func(from *stack) bool {
		from.remove(path)
		return len(from.moments) == 0
	})
}

// Release lets go of all decoded slices. They are read again if they are needed.
func (s *Series) Release() {
	for _, from := range s.stacks {
		from.room = hostmemory.Room{}
		for _, at := range from.moments {
			for _, held := range at.slices {
				held.pixels = nil
			}
		}
	}
}

// Images returns what the series holds now, the main image first. They are valid
// until the next change. A series without slices gives one that says why.
func (s *Series) Images() []*Image {
	if len(s.stacks) == 0 {
		return s.withoutSlices()
	}
	mixed := slices.ContainsFunc(s.stacks, func(other *stack) bool { return !other.facesLike(&s.stacks[0].frame) })
	damage := s.damage()
	images := make([]*Image, len(s.stacks))
	for i, from := range s.stacks {
		images[i] = s.describe(from, mixed, damage)
	}
	slices.SortFunc(images, compareImages)
	seen := map[string]int{}
	for _, image := range images {
		image.variant = image.stack.variant()
		if seen[image.variant]++; seen[image.variant] > 1 {
			image.Suffix = fmt.Sprintf("_i%d", seen[image.variant])
		}
		image.Suffix = image.variant + image.Suffix
	}
	return images
}

func (s *Series) describe(from *stack, mixedOrientations bool, damage error) *Image {
	const fewestSlices, mostLocalizerSlices = 4, 15
	image := &Image{Info: Describe(&from.header), key: s.key, stack: from}
	image.Number, image.Distortion = s.header.SeriesNumber, from.frame.Distortion
	image.count(mixedOrientations && s.positions() == from.header.Slices, damage)
	image.checkRepetition()
	known := evidence{
		Header: &from.header, frame: &from.frame, weighted: from.weighted,
		slices: max(from.header.Slices, from.mostSlices()), volumes: max(from.header.Volumes, len(image.whole)),
		besideFieldMap: slices.ContainsFunc(s.stacks, func(other *stack) bool { return other.frame.FieldMap }),
	}
	image.Kind = cmp.Or(s.ruled, known.kind())
	switch {
	case from.header.IsOverlay(): // whatever the rules say, or it would be drawn on and sent round again
		image.Kind, image.Skip = Overlay, isOverlay
	case s.ruled == Skip:
		image.Skip = SkippedByRule
	case mixedOrientations && from.mostSlices() <= mostLocalizerSlices:
		image.Skip = isLocalizer
	case s.ruled == Unknown:
		image.Skip = known.whySkip()
	case from.frame.Component == dicom.Phase:
		image.Skip = whySkipComponent(dicom.Phase)
	}
	if image.Skip == "" && image.Missing == "" && from.mostSlices() < fewestSlices {
		image.Skip = TooThin
	}
	return image
}

// positions counts the places at which the series has slices, in all its images.
func (s *Series) positions() (count int) {
	for _, from := range s.stacks {
		count += from.mostSlices()
	}
	return count
}

func (s *Series) withoutSlices() []*Image {
	if len(s.others) == 0 {
		return nil
	}
	image := &Image{Info: Describe(&s.header), key: s.key, stack: &stack{}, Refusal: s.damage()}
	image.others = slices.Sorted(maps.Keys(s.others))
	if image.Refusal == nil {
		image.Skip = s.others[image.others[0]].unusable
	}
	s.findVoxel(image)
	return []*Image{image}
}

// findVoxel takes a spectrum's place from its first file, since the others hold only more averages.
func (s *Series) findVoxel(image *Image) {
	spectra := slices.DeleteFunc(slices.Clone(image.others), func(path string) bool { return s.others[path].spectrum == nil })
	if len(spectra) == 0 {
		return
	}
	first := slices.MinFunc(spectra, func(a, b string) int { return cmp.Compare(s.others[a].instance, s.others[b].instance) })
	image.Kind, image.Refusal, image.Skip = Spectrum, nil, s.others[first].unusable
	switch spectrum := s.others[first].spectrum; {
	case s.ruled == Skip:
		image.Skip = SkippedByRule
	case spectrum.Refusal != nil:
		image.Skip = spectrum.Refusal.Error()
	default:
		image.Voxel, image.others, image.Complete = &spectrum.Voxel, []string{first}, true
	}
}

// damage returns what is wrong with a file of which no sound copy has come.
func (s *Series) damage() error {
	for _, path := range slices.Sorted(maps.Keys(s.others)) {
		other := s.others[path]
		if other.damage != nil && !slices.ContainsFunc(s.stacks, func(in *stack) bool { return in.holds(other.uid) }) {
			return other.damage
		}
	}
	return nil
}

// compareImages gives an order that does not depend on that of arrival.
func compareImages(a, b *Image) int {
	x, y := &a.stack.frame, &b.stack.frame
	xNormal, yNormal := x.Normal(), y.Normal()
	return cmp.Or(
		falseFirst(a.Skip != "", b.Skip != ""),
		falseFirst(x.Derived, y.Derived),
		cmp.Compare(x.Component, y.Component),
		cmp.Compare(x.Echo, y.Echo),
		cmp.Compare(x.EchoMS, y.EchoMS),
		cmp.Compare(x.Coil, y.Coil),
		falseFirst(x.Reversed, y.Reversed),
		cmp.Compare(y.Rows*y.Columns, x.Rows*x.Columns),
		slices.Compare(xNormal[:], yNormal[:]),
	)
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
