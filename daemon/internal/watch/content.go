package watch

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"atlasd/internal/imagefile"
	"atlasd/internal/series"
	"atlasd/volume"
)

// content is the files that make one or more scans together.
type content interface {
	add(finding)
	remove(path string)
	// candidates returns the scans as they stand.
	candidates() []candidate
	// release lets go of decoded pixels.
	release()
}

// A candidate is a scan that may or may not be all there.
type candidate struct {
	Scan
	series.Count
	skip     string
	refusal  error
	readable bool
	// seal gives the scan its source and fingerprint, which are too costly to find for every slice.
	seal func(*Scan)
	// landed yields a run's volumes that have come since it was last called. It may be nil.
	landed iter.Seq2[int, *volume.Volume]
	// decoded returns the scan if it is in memory. It may be nil, or return nil.
	decoded func() *volume.Volume
}

// outcome is what becomes of a candidate if nothing more arrives.
func (c candidate) outcome() Event {
	switch {
	case c.skip != "":
		return Rejected{c.Scan, true, c.skip}
	case c.refusal != nil:
		return Rejected{c.Scan, false, c.refusal.Error()}
	case !c.readable:
		return Rejected{c.Scan, false, fmt.Sprintf("%v: %s", series.ErrIncomplete, c.Missing)}
	case c.Missing != "":
		c.Doubt = series.CutShort + c.Missing
	case c.Want == 0 && c.Unit == "slices":
		c.Note = series.Uncounted
	}
	return Ready{Scan: c.Scan}
}

func groupID(folder, key string) string { return series.Digest(folder, key) }

// groupOf returns the id of the group that a file belongs to, or "", and a way to start that group.
func groupOf(f finding, rules series.Rules) (id string, start func() content) {
	switch {
	case f.dicom != nil:
		return groupID(f.folder, series.Key(&f.dicom.Header)), func() content { return dicomSeries{series.New(f.dicom.Header, rules)} }
	case f.image == nil:
		return "", nil
	case f.image.run != "":
		return groupID(f.folder, f.image.run), func() content { return &imageRun{files: map[string]finding{}} }
	}
	return groupID(f.folder, mainFile(f.path)), func() content { return new(singleImage) }
}

// mainFile returns the same path for both halves of a pair.
func mainFile(path string) string {
	if series.IsPARREC(path) {
		return strings.TrimSuffix(path, filepath.Ext(path))
	}
	return imagefile.Files(path)[0]
}

type dicomSeries struct{ *series.Series }

func (d dicomSeries) add(f finding)      { d.Add(*f.dicom) }
func (d dicomSeries) remove(path string) { d.Remove(path) }
func (d dicomSeries) release()           { d.Release() }

func (d dicomSeries) candidates() (all []candidate) {
	for _, im := range d.Images() {
		// The planes of a localizer are one thing to the operator.
		if im.Skip != "" && slices.ContainsFunc(all, func(c candidate) bool { return c.skip == im.Skip }) {
			continue
		}
		c := candidate{
			Scan:  Scan{ID: im.ID(), Name: im.Name(), Info: im.Info},
			Count: im.Count, skip: im.Skip, refusal: im.Refusal, readable: im.Readable(),
			seal: func(s *Scan) { s.Source, s.Fingerprint = im.Source(), im.Fingerprint() },
		}
		if im.Kind == series.BOLD && im.Skip == "" {
			c.landed = im.TakeLanded()
		} else if im.Decoded() {
			c.decoded = func() *volume.Volume {
				v, _ := im.Volume() // on failure the worker reads the files, and finds the reason
				return v
			}
		}
		all = append(all, c)
	}
	return all
}

// singleImage is a file, or a pair, that is a scan by itself.
type singleImage struct{ file *finding }

func (s *singleImage) add(f finding) { s.file = &f }
func (s *singleImage) remove(string) { s.file = nil }

func (s *singleImage) release() {
	if s.file != nil {
		s.file.image.volume = nil
	}
}

func (s *singleImage) candidates() []candidate {
	if s.file == nil {
		return nil
	}
	return []candidate{fileCandidate(*s.file)}
}

func fileCandidate(f finding) candidate {
	main := mainFile(f.path)
	stem, _ := volume.Stem(main)
	c := candidate{
		Scan:  Scan{ID: groupID(f.folder, main), Name: nameBelow(f.folder, stem), Info: f.image.info},
		Count: series.Count{Complete: true}, refusal: f.err, readable: true,
		decoded: func() *volume.Volume { return f.image.volume },
		seal: func(s *Scan) {
			s.Files, s.Fingerprint = []string{f.path}, series.Digest(f.image.checksum, f.image.info.Kind, f.err)
		},
	}
	if c.Kind == series.Skip {
		c.skip = series.SkippedByRule
	}
	return c
}

func nameBelow(folder, path string) string {
	return filepath.ToSlash(strings.TrimPrefix(strings.TrimPrefix(path, folder), "/"))
}

// imageRun is a BOLD run that comes as one file for each volume.
type imageRun struct {
	files  map[string]finding // by main file
	landed []*imageFile
}

func (r *imageRun) add(f finding) {
	image := *f.image
	if old, known := r.files[mainFile(f.path)]; image.volume != nil && (!known || old.image.checksum != image.checksum) {
		r.landed = append(r.landed, f.image)
	}
	image.volume, f.image = nil, &image
	r.files[mainFile(f.path)] = f
}

func (r *imageRun) remove(path string) { delete(r.files, mainFile(path)) }
func (r *imageRun) release()           {}

func (r *imageRun) takeLanded(yield func(int, *volume.Volume) bool) {
	landed := r.landed
	r.landed = nil
	slices.SortStableFunc(landed, func(a, b *imageFile) int { return a.number - b.number })
	for _, image := range landed {
		if !yield(image.number, image.volume) {
			return
		}
	}
}

// inOrder returns one file for each number.
func (r *imageRun) inOrder() []finding {
	files := slices.SortedFunc(maps.Values(r.files), func(a, b finding) int {
		return cmp.Or(a.image.number-b.image.number, strings.Compare(a.path, b.path))
	})
	return slices.CompactFunc(files, func(a, b finding) bool { return a.image.number == b.image.number })
}

func (r *imageRun) candidates() []candidate {
	files := r.inOrder()
	if len(files) == 0 {
		return nil
	}
	first, last := files[0], files[len(files)-1]
	name := cmp.Or(strings.TrimRight(nameBelow(first.folder, first.image.run), "#-_. /"), "run")
	c := candidate{
		Scan:  Scan{ID: groupID(first.folder, first.image.run), Name: name, Info: first.image.info},
		Count: series.Count{Have: len(files), Unit: "volumes"}, readable: true, landed: r.takeLanded,
		seal: func(s *Scan) { sealRun(s, files) },
	}
	c.Kind = series.BOLD
	if span := last.image.number - first.image.number + 1; span > len(files) {
		c.Missing = fmt.Sprintf("only %d of the %d volumes from number %d to %d have come", len(files), span, first.image.number, last.image.number)
	}
	return []candidate{c}
}

func sealRun(s *Scan, files []finding) {
	var checksums []string
	for _, f := range files {
		s.Files, checksums = append(s.Files, f.path), append(checksums, fmt.Sprint(f.image.number, f.image.checksum))
	}
	s.Fingerprint = series.Digest(checksums)
	if len(files) == 1 { // it was a scan with a number in its name after all
		alone := fileCandidate(files[0])
		s.Name, s.Info = alone.Name, alone.Info
	}
}
