package series

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"atlasd/internal/format/dicom"
)

// Kind is what sort of scan a series is.
type Kind string

// The kinds of scan.
const (
	Unknown Kind = "" // to be judged by its content
	T1      Kind = "t1"
	T2      Kind = "t2"
	PD      Kind = "pd"
	BOLD    Kind = "bold" // a functional run
	EPI     Kind = "epi"  // any other echo-planar scan
	Other   Kind = "other"
	Skip    Kind = "skip" // only a rule gives this
)

// Rule is a site's own word on what its scans are.
type Rule struct {
	// Match is a regular expression, tried without regard to case on a series'
	// description, protocol and sequence name, or on a file's name.
	Match string `toml:"match"`
	Kind  Kind   `toml:"kind"`
}

// Rules are tried in order, before anything else is considered.
type Rules []Rule

// Check reports the first rule that cannot be used.
func (rules Rules) Check() error {
	for i, rule := range rules {
		if rule.Match == "" {
			return fmt.Errorf("series rule %d has nothing to match", i+1)
		}
		if _, err := regexp.Compile(rule.Match); err != nil {
			return fmt.Errorf("series rule %d: %w", i+1, err)
		}
		if !slices.Contains([]Kind{T1, T2, PD, BOLD, EPI, Other, Skip}, rule.Kind) {
			return fmt.Errorf("series rule %d: the kind %q is not t1, t2, pd, bold, epi, other or skip", i+1, rule.Kind)
		}
	}
	return nil
}

// SkippedByRule is the reason given for a scan whose kind is [Skip].
const SkippedByRule = "a series rule in the settings skips it"

func (rules Rules) kindOf(names ...string) Kind {
	for _, rule := range rules {
		if pattern, err := regexp.Compile("(?i)" + rule.Match); err == nil && slices.ContainsFunc(names, pattern.MatchString) {
			return rule.Kind
		}
	}
	return Unknown
}

// word matches names in which one of the alternatives stands apart from other letters.
func word(alternatives string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)(^|[^a-z])(` + alternatives + `)($|[^a-z0-9])`)
}

var (
	namesT1        = word(`t1w?|t1w?[a-z]{3,}|mp.?rage[a-z]*|mp2rage|bravo|f?spgr`)
	namesT2        = word(`t2w?`)
	namesPD        = word(`pdw?`)
	namesOther     = word(`flair|t2.?star[a-z]*|swi|tof|angio`)
	namesEPI       = word(`epi|dwi|dti|sbref|p?c?asl`)
	namesBOLD      = word(`bold|f.?mri|rsfmri`)
	namesLocalizer = regexp.MustCompile(`(?i)locali[sz]er|scout|survey|3.?pl(ane)?.?loc`)
	namesFieldMap  = regexp.MustCompile(`(?i)^\*?fm2d`)
	sequencesT1    = regexp.MustCompile(`(?i)tfl.?3d|t1.?tfe|efgre3d|bravo`)
)

// kindByName reads a name that a person chose.
func kindByName(name string) Kind {
	switch {
	case namesOther.MatchString(name):
		return Other
	case namesT1.MatchString(name) && (namesT2.MatchString(name) || endsInPD.MatchString(name)):
		return Unknown // one of them may be a visit or a patient group
	case namesT2.MatchString(name):
		return T2
	case namesPD.MatchString(name):
		return PD
	case namesT1.MatchString(name):
		return T1
	case namesEPI.MatchString(name), namesBOLD.MatchString(name):
		return EPI
	}
	return Unknown
}

// kindByHeader trusts what the scanner wrote above what a person typed.
func kindByHeader(h *dicom.Header, frame *dicom.Frame, volumes int) Kind {
	const longRepetitionMS, longEchoMS = 1500, 50
	named := kindByName(h.Description)
	switch {
	case h.Diffusion(), h.Is("ASL"):
		return EPI
	case volumes > 1 && (h.EchoPlanar || h.Vendor == dicom.Philips && !h.ThreeD || namesBOLD.MatchString(h.Description)):
		return BOLD
	case h.EchoPlanar:
		return EPI
	case sequencesT1.MatchString(h.SequenceName):
		return T1
	case h.SpinEcho && !h.Inversion && h.RepetitionMS > longRepetitionMS && frame.EchoMS >= longEchoMS:
		return T2
	case h.SpinEcho && !h.Inversion && h.RepetitionMS > longRepetitionMS && frame.EchoMS > 0:
		return PD
	case named != Unknown:
		return named
	case h.Contrast == "T1", h.ThreeD && h.Inversion && !h.SpinEcho:
		return T1
	case h.Contrast == "T2":
		return T2
	case h.Contrast == "PROTON_DENSITY":
		return PD
	}
	return Unknown
}

const isLocalizer = "it is a localizer"

// whySkip returns why an image is not one to align, or "".
func whySkip(h *dicom.Header, frame *dicom.Frame) string {
	switch {
	case !slices.Contains([]string{"MR", "OT", ""}, h.Modality):
		return "it is not an MR image"
	case h.Is("LOCALIZER"), !h.EchoPlanar && namesLocalizer.MatchString(h.Description):
		return isLocalizer
	case frame.Derived, h.Is("ADC", "FA", "TRACEW"):
		return "it is a derived image; if it is a scan after all, give it a series rule in the settings"
	case frame.FieldMap, namesFieldMap.MatchString(strings.TrimSpace(h.SequenceName)):
		return "it is a field map"
	}
	return whySkipComponent(frame.Component)
}

func whySkipComponent(component dicom.Component) string {
	if component == dicom.Magnitude {
		return ""
	}
	return "it is the " + [...]string{dicom.Phase: "phase", dicom.Real: "real part", dicom.Imaginary: "imaginary part"}[component] + " of the signal, not its magnitude"
}
