package watch

import (
	"fmt"
	"iter"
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
