package series

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"atlasd/volume"
)

// Identify tells what a NIfTI or MGH file is from its name and header.
func Identify(path string, h volume.Header, rules Rules) Info {
	info := Info{Kind: rules.kindOf(filepath.Base(path)), Exam: bidsExam(path)}
	if info.Kind == Unknown {
		info.Kind = kindOfFile(path, h)
	}
	if info.Kind == BOLD {
		info.RepetitionSeconds = h.FrameSeconds
	}
	return info
}

func stemOf(path string) string {
	stem, _ := volume.Stem(filepath.Base(path))
	return stem
}

func kindOfFile(path string, h volume.Header) Kind {
	const fewestInRun = 10 // fewer frames under no telling name are more likely echoes
	name := stemOf(path)
	if strings.HasPrefix(name, "sub-") { // in BIDS the last word says it, and the labels are free
		name = name[strings.LastIndex(name, "_")+1:]
	}
	kind := kindByName(name)
	switch {
	case kind == PD && !endsInPD.MatchString(name):
		return kindByName(namesPD.ReplaceAllString(name, "_")) // "PD_017" is as often a patient with Parkinson's disease
	case h.Frames <= 1, namesDiffusion.MatchString(name):
		return kind
	case kind == EPI, kind == Unknown && h.Frames >= fewestInRun:
		return BOLD
	}
	return kind
}

var (
	endsInPD       = regexp.MustCompile(`(?i)pdw?$`)
	namesDiffusion = word(`dwi|dti|p?c?asl`)
	bidsSubject    = regexp.MustCompile(`^sub-[[:alnum:]+]+`)
	bidsVisit      = regexp.MustCompile(`_(ses-[[:alnum:]+]+)`)
)

// bidsExam is equal for the files of one subject and visit in one dataset, or in one plain folder.
func bidsExam(path string) string {
	subject := bidsSubject.FindString(filepath.Base(path))
	folder, err := filepath.Abs(filepath.Dir(path))
	if subject == "" || err != nil {
		return ""
	}
	visit := bidsVisit.FindString(filepath.Base(path))
	// Only the folder for the type of data is left out, so that anything else that differs keeps scans apart.
	switch filepath.Base(folder) {
	case "anat", "func", "dwi", "fmap", "perf":
		folder = filepath.Dir(folder)
	}
	return Digest(folder, subject, visit)
}

var (
	numberedName = regexp.MustCompile(`^(.*?)([0-9]{1,7})$`)
	namesRun     = regexp.MustCompile(`(?i)(^|[^a-z])(vol(ume)?|f.?mri|func|run|task|rest|dyn(amic)?|epi)($|[^a-z])`)
)

// PlaceInRun reports whether a file is one volume of a run that is written a file
// at a time. If so it returns the path that the run's files share, and its number.
//
// A numbered name is not enough, since scan_001 and scan_002 may be two people.
func PlaceInRun(path string, h volume.Header, rules Rules) (run string, number int, ok bool) {
	match := numberedName.FindStringSubmatch(stemOf(path))
	if match == nil || h.Frames != 1 || strings.HasSuffix(match[1], "sub-") {
		return "", 0, false
	}
	prefix, folder := match[1], filepath.Dir(path)
	number, _ = strconv.Atoi(match[2])
	names := filepath.Base(folder) + " " + prefix
	switch ruled, named := rules.kindOf(filepath.Base(path)), kindByName(match[0]); {
	case ruled != Unknown:
		ok = ruled == BOLD
	case named != Unknown && named != EPI:
	default:
		ok = strings.Contains(strings.ToLower(names), "bold") || namesRun.MatchString(names) && isCoarse(h.Grid)
	}
	return filepath.Join(folder, prefix) + "#", number, ok
}

// isCoarse reports whether voxels are as large as those of functional scans.
func isCoarse(grid volume.Grid) bool {
	const finestMM = 1.45
	mm := grid.SpacingMM()
	return min(mm[0], mm[1], mm[2]) > finestMM
}
