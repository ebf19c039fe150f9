// Package freesurfer stands in for FreeSurfer's mri_em_register and mri_ca_register.
package freesurfer

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"atlasd/transform"
)

// Program is one of the two programs.
type Program string

// The programs.
const (
	EMRegister Program = "mri_em_register"
	CARegister Program = "mri_ca_register"
)

// Job is a command line that has been understood.
type Job struct {
	Program          Program
	Scan, Atlas, Out string
	// Notes say which flags make no difference, and why.
	Notes []string

	mask, controlPoints string
	// start is an affine or a morph to the atlas, and timePoint an affine from its image to this scan.
	start, timePoint   string
	rigid              bool
	removed            []func(label int) bool
	levels, iterations int     // at most; 0 for no limit
	smoothness         float64 // as a multiple of the default; 0 for the default
	format             transform.Format
}

// flag either changes a job or has a reason why it makes no difference.
type flag struct {
	values int
	set    func(j *Job, values []string) error
	moot   string
}

func path(field func(*Job) *string) flag {
	return flag{values: 1, set: func(j *Job, values []string) error { *field(j) = values[0]; return nil }}
}

func limit(field func(*Job) *int) flag {
	return flag{values: 1, set: func(j *Job, values []string) (err error) {
		if *field(j), err = strconv.Atoi(values[0]); err != nil || *field(j) < 1 {
			return errors.New("it needs a whole number above 0")
		}
		return nil
	}}
}

func remove(labels func(int) bool) flag {
	return flag{set: func(j *Job, _ []string) error { j.removed = append(j.removed, labels); return nil }}
}

// flagsOf returns a program's flags, in lower case and without their dash.
func flagsOf(program Program) map[string]flag {
	flags := map[string]flag{
		"mask":         path(func(j *Job) *string { return &j.mask }),
		"t":            path(func(j *Job) *string { return &j.start }),
		"lh":           remove(isRight),
		"rh":           remove(isLeft),
		"nocerebellum": remove(isHindbrain),
		"rusage":       {values: 1, moot: "no record of resources is written"},
		"threads":      {values: 1, moot: "all cores are used; GOMAXPROCS limits them"},
		"nthreads":     {values: 1, moot: "all cores are used; GOMAXPROCS limits them"},
	}
	if program == EMRegister {
		maps.Copy(flags, emFlags())
	} else {
		maps.Copy(flags, caFlags())
	}
	return flags
}

func emFlags() map[string]flag {
	const ownPoints, ownSteps = "the search chooses its own sample points", "the search chooses its own range and steps"
	return map[string]flag{
		"rigid":     {set: func(j *Job, _ []string) error { j.rigid = true; return nil }},
		"skull":     {moot: "the search tries both a whole head and a brain alone"},
		"uns":       {values: 1, moot: ownPoints},
		"spacing":   {values: 1, moot: ownPoints},
		"s":         {values: 1, moot: ownSteps},
		"max_angle": {values: 1, moot: ownSteps},
		"clamp":     {values: 1, moot: "the search weighs its points in its own way"},
	}
}

func caFlags() map[string]flag {
	const (
		ownScaling   = "the morph always allows for the scan's own intensities"
		ownSteps     = "the morph chooses its own steps"
		anyVentricle = "one morph serves for ventricles of any size"
	)
	return map[string]flag{
		"l":      {values: 2, set: setLongitudinal},
		"twm":    path(func(j *Job) *string { return &j.controlPoints }),
		"levels": limit(func(j *Job) *int { return &j.levels }),
		"n":      limit(func(j *Job) *int { return &j.iterations }),

		"smoothness":       {values: 1, set: setSmoothness},
		"align":            {moot: ownScaling},
		"align-after":      {moot: ownScaling},
		"secondpassrenorm": {moot: ownScaling},
		"bigventricles":    {moot: anyVentricle},
		"nobigventricles":  {moot: anyVentricle},
		"uncompress":       {moot: "the morph never crushes or folds a cell"},
		"a":                {values: 1, moot: ownSteps},
		"tol":              {values: 1, moot: ownSteps},
	}
}

func setLongitudinal(j *Job, values []string) error {
	if j.start = values[0]; values[1] != "identity.nofile" {
		j.timePoint = values[1]
	}
	return nil
}

func setSmoothness(j *Job, values []string) error {
	const freeSurferDefault = 2
	weight, err := strconv.ParseFloat(values[0], 64)
	if err != nil || !(weight > 0 && weight <= 1000) {
		return errors.New("it needs a number above 0, up to 1000")
	}
	j.smoothness = weight / freeSurferDefault
	return nil
}

// Parse reads a command line as the program would: flags have one dash, in any case.
func Parse(program Program, args []string) (*Job, error) {
	j, flags := &Job{Program: program, Notes: []string{}}, flagsOf(program)
	var files []string
	for len(args) > 0 {
		word := args[0]
		if args = args[1:]; !strings.HasPrefix(word, "-") {
			files = append(files, word)
			continue
		}
		f, known := flags[strings.ToLower(word[1:])]
		switch {
		case !known:
			return nil, fmt.Errorf("the flag %s is not supported, and could change the result", word)
		case len(args) < f.values:
			return nil, fmt.Errorf("the flag %s lacks a value", word)
		case f.set == nil:
			j.Notes = append(j.Notes, fmt.Sprintf("%s makes no difference here: %s", word, f.moot))
		default:
			if err := f.set(j, args[:f.values]); err != nil {
				return nil, fmt.Errorf("the flag %s: %w", word, err)
			}
		}
		args = args[f.values:]
	}
	return j, j.setFiles(files)
}

func (j *Job) setFiles(files []string) error {
	switch {
	case len(files) < 3:
		return errors.New("a scan, an atlas and an output are needed")
	case len(files) > 3:
		return fmt.Errorf("%d input channels are not supported; give one scan, an atlas and an output", len(files)-2)
	}
	j.Scan, j.Atlas, j.Out, j.format = files[0], files[1], files[2], transform.FormatOf(files[2])
	isMorph := j.format == transform.M3Z || j.format == transform.MGZWarp || j.format == transform.ITKField
	switch {
	case j.Program == CARegister && !isMorph:
		return fmt.Errorf("the output %q must end in .m3z, .mgz or .nii.gz", j.Out)
	case j.Program == EMRegister && (isMorph || j.format == ""):
		return fmt.Errorf("the output %q must end in .lta or .xfm", j.Out)
	case j.format == transform.LTA:
		j.format = transform.VoxelLTA // FreeSurfer's later steps take no other
	}
	return nil
}
