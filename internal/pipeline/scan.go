package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"atlasd/internal/series"
	"atlasd/internal/target"
	"atlasd/internal/verdict"
	"atlasd/volume"
)

// Contrast decides how a scan is matched.
type Contrast string

const (
	// Unknown is tried as a T1 first, and as another contrast if that is not ok.
	Unknown Contrast = ""
	T1      Contrast = "t1"
	// Other is anatomy in any other contrast, such as T2, PD or FLAIR.
	Other Contrast = "other"
	// EPI is BOLD or diffusion.
	EPI Contrast = "epi"
)

// UnmarshalText accepts the names of the known contrasts.
func (c *Contrast) UnmarshalText(text []byte) error {
	switch contrast := Contrast(strings.ToLower(string(text))); contrast {
	case Unknown, T1, Other, EPI:
		*c = contrast
		return nil
	}
	return fmt.Errorf("contrast %q is not t1, other or epi", text)
}

// MarshalText returns the contrast's name.
func (c Contrast) MarshalText() ([]byte, error) { return []byte(c), nil }

// Scan is an image to be aligned. Of several frames, the first is used.
type Scan struct {
	*volume.Volume
	Contrast Contrast
	Exam     target.Exam
	// Doubt is "", or a reason for which the verdict cannot be ok.
	Doubt    string
	ReadTime time.Duration
}

// NewScan returns a scan with what its files say about it.
func NewScan(v *volume.Volume, info series.Info) *Scan {
	contrast := Other
	switch info.Kind {
	case series.Unknown:
		contrast = Unknown
	case series.T1:
		contrast = T1
	case series.BOLD, series.EPI:
		contrast = EPI
	}
	exam := target.Exam{TableOffsetMM: info.TableOffsetMM, Distortion: info.Distortion, PatientPosition: info.PatientPosition}
	return &Scan{Volume: v, Contrast: contrast, Exam: exam}
}

// ReadScan reads an image file, or the one usable series of a DICOM folder.
func ReadScan(path string) (*Scan, error) {
	started := time.Now()
	v, info, err := series.Open(path)
	if err != nil {
		return nil, err
	}
	scan := NewScan(v, info)
	scan.ReadTime = time.Since(started)
	return scan, nil
}

const sidesUncertain = "the header does not settle which side is left"

// judge gives the verdict that the scan has earned before any alignment.
func (s *Scan) judge() verdict.Judgement {
	const fewestSlices = 4
	j := verdict.New()
	if slices.Min(s.Size[:]) < fewestSlices {
		j.Add(verdict.Failed, "an image of %d x %d x %d voxels is too thin to align", s.Size[0], s.Size[1], s.Size[2])
	}
	if s.SidesUncertain {
		j.Add(verdict.Doubtful, sidesUncertain)
	}
	if s.Doubt != "" {
		j.Add(verdict.Doubtful, "%s", s.Doubt)
	}
	return j
}

func (s *Scan) warnings() []string {
	warnings := append([]string{}, s.Warnings...)
	if s.Frames() > 1 && s.Contrast != EPI {
		warnings = append(warnings, fmt.Sprintf("the first of its %d frames was used", s.Frames()))
	}
	return warnings
}
