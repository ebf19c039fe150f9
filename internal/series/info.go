// Package series puts the files of a scan together: DICOM slices into volumes
// and runs, whatever their order. It tells whether all have come, what kind of
// scan they make, and which exam that belongs to.
package series

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"atlasd/geom"
	"atlasd/internal/format/dicom"
)

// Info is what is known of a scan besides its voxels. It holds no patient
// field, but Description is free text and must not be logged.
type Info struct {
	Kind Kind `json:"kind,omitempty"`
	// Exam is equal for scans of one head in one visit. A scan without one is paired with nothing.
	Exam string `json:"exam,omitempty"`
	// Scanner is equal for scans from one machine.
	Scanner         string `json:"scanner,omitempty"`
	Vendor          string `json:"vendor,omitempty"`
	PatientPosition string `json:"patient_position,omitempty"`
	// TableOffsetMM is how far the table had been moved, in RAS.
	TableOffsetMM geom.Vec `json:"table_offset_mm,omitzero"`
	// Distortion is the correction applied: "none", "2D", "3D", or "" if unknown.
	Distortion  string `json:"distortion,omitempty"`
	Number      int    `json:"number,omitempty"`
	Description string `json:"description,omitempty"`
	// Acquired is on the scanner's clock, whose time zone is unknown.
	Acquired          time.Time `json:"acquired,omitzero"`
	RepetitionSeconds float64   `json:"repetition_seconds,omitempty"`
}

// Describe returns what one file's header says of its series.
func Describe(h *dicom.Header) Info {
	info := Info{
		Scanner:           Digest(h.Vendor, h.Scanner),
		Vendor:            h.Vendor,
		PatientPosition:   h.PatientPosition,
		TableOffsetMM:     h.TableOffsetMM,
		Number:            h.SeriesNumber,
		Description:       h.Description,
		Acquired:          h.SeriesTime,
		RepetitionSeconds: h.RepetitionMS / 1000,
	}
	// The patient and study count too, because anonymisers give many people one frame of reference.
	if h.FrameOfReferenceUID != "" {
		info.Exam = Digest(h.FrameOfReferenceUID, h.Patient, h.StudyUID)
	}
	return info
}

// Digest returns 16 hexadecimal digits that stand for the values without showing them.
func Digest(values ...any) string {
	hash := sha256.New()
	for _, value := range values {
		fmt.Fprint(hash, value, "\x00")
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
