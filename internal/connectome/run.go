package connectome

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/internal/resultdir"
	"atlasd/internal/verdict"
	"atlasd/volume"
)

// Request names the files of one network, or of a group's.
type Request struct {
	Settings
	Inputs  []string
	NodesIn Layout
	Images
	// LoadAtlas is called only if the inputs are images.
	LoadAtlas func() (*atlas.Atlas, error)
	// OnStep and OnWarning, if set, are told what happens as it does.
	OnStep, OnWarning func(string)
}

// Images holds what a request says about BOLD runs.
type Images struct {
	// T1s holds scans or their result folders: one for each run, or one for all.
	T1s []string `json:"t1,omitempty"`
	// Aligned says that the runs need no motion correction or alignment. So do a mask and confounds.
	Aligned bool   `json:"aligned,omitempty"`
	Mask    string `json:"mask,omitempty"`
	// Confounds holds a table for each run.
	Confounds       []string `json:"confounds,omitempty"`
	ConfoundColumns []string `json:"confound_columns,omitempty"`
	// FrameSeconds, unless it is 0, replaces the runs' own.
	FrameSeconds float64 `json:"tr_seconds,omitempty"`
}

func (im Images) saysAligned() bool { return im.Aligned || im.Mask != "" || len(im.Confounds) > 0 }

// Validate checks a request as far as that can be done without reading its files.
func (r Request) Validate() error {
	switch runs := len(r.Inputs); {
	case runs == 0:
		return errors.New("there is no input")
	case len(r.T1s) > 0 && r.saysAligned():
		return errors.New("a T1 is for a raw run, and a mask or confounds for one that is aligned already")
	case len(r.T1s) > 1 && len(r.T1s) != runs:
		return fmt.Errorf("there are %d T1 scans for %d runs; give one for each, or one for all", len(r.T1s), runs)
	case len(r.Confounds) > 0 && len(r.Confounds) != runs:
		return fmt.Errorf("there are %d confounds tables for %d runs", len(r.Confounds), runs)
	case len(r.ConfoundColumns) > 0 && len(r.Confounds) == 0:
		return errors.New("columns of confounds are named, but no table")
	case !(r.FrameSeconds >= 0 && r.FrameSeconds <= longestFrameSeconds):
		return fmt.Errorf("the time between volumes is %v s; give it in seconds", r.FrameSeconds)
	}
	return r.Settings.validate()
}

// Result is result.json.
type Result struct {
	resultdir.Header
	Kind string `json:"kind"`
	verdict.Judgement
	Warnings  []string           `json:"warnings"`
	Device    device.Kind        `json:"device"`
	TimingsMS map[string]float64 `json:"timings_ms"`
	Inputs    []string           `json:"inputs"`
	NodesIn   Layout             `json:"nodes_in,omitempty"`
	Images
	Settings Settings `json:"settings"`
}

// Run reads the inputs and replaces the result in dir. The summary is nil if the verdict is failed.
// An earlier result stays as it was until the new one has been computed.
func Run(ctx context.Context, dev *device.Device, r Request, dir string) (*Result, *Summary, error) {
	if err := r.Validate(); err != nil {
		return nil, nil, err
	}
	if err := checkApart(dir, slices.Concat(r.Inputs, r.T1s, r.Confounds, []string{r.Mask})); err != nil {
		return nil, nil, err
	}
	start, j := time.Now(), newJob(ctx, dev, r.Settings)
	j.onStep, j.onWarning = r.OnStep, r.OnWarning
	defer j.close()
	summary, err := j.fromFiles(r, dir)
	if err = j.judge(err); err != nil {
		return nil, nil, err
	}
	result := &Result{Kind: "network", Device: dev.Kind(), Inputs: r.Inputs, NodesIn: r.NodesIn, Images: r.Images, Settings: r.Settings}
	fill := func(staging string) error {
		j.begin(staging)
		return j.finish()
	}
	describe := func(h resultdir.Header) (any, error) {
		j.timingsMS["total"] = milliseconds(start)
		result.Header, result.Judgement, result.Warnings, result.TimingsMS = h, j.judgement, j.warnings, j.timingsMS
		return result, nil
	}
	return result, summary, resultdir.NewWriter(dir).Publish(fill, describe)
}

func (j *job) fromFiles(r Request, dir string) (*Summary, error) {
	j.step("read")
	in, err := j.read(r)
	if err != nil {
		return nil, err
	}
	return j.build(in, dir)
}

// read tells images from tables by the first input.
func (j *job) read(r Request) (*input, error) {
	defer func() { j.member = 0 }()
	for _, path := range r.Inputs {
		if _, err := os.Stat(path); err != nil {
			return nil, err
		}
		if isImage(path) != isImage(r.Inputs[0]) {
			return nil, errors.New("the inputs must be all BOLD runs or all tables")
		}
	}
	if isImage(r.Inputs[0]) {
		return j.readRuns(r)
	}
	if len(r.T1s) > 0 || r.saysAligned() || r.FrameSeconds != 0 {
		return nil, errors.New("a T1, a mask, confounds and a time between volumes are for BOLD runs; tables are taken as they are")
	}
	var group *input
	for i, path := range r.Inputs {
		j.enter(i, len(r.Inputs))
		in, notes, err := readTable(path, r.NodesIn, len(j.givenRules()) > 0)
		if err != nil {
			return nil, err
		}
		for _, note := range notes {
			j.warn("%s: %s", filepath.Base(path), note)
		}
		if group == nil {
			group = in
		} else if err := group.join(in); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return group, nil
}

func (j *job) enter(i, members int) {
	if members > 1 {
		j.member = i + 1
	}
}

// isImage takes a folder for DICOM.
func isImage(path string) bool {
	_, named := volume.Stem(path)
	info, err := os.Stat(path)
	return named || err == nil && info.IsDir()
}

// checkApart refuses a result that would take the place of an input.
func checkApart(dir string, inputs []string) error {
	names := []string{edgesFile, matrixFile}
	var earlier resultdir.Header
	if resultdir.Read(dir, &earlier) == nil {
		names = slices.Concat(names, earlier.Files, []string{"."})
	}
	for _, name := range names {
		ours, _ := os.Stat(filepath.Join(dir, name))
		for _, path := range inputs {
			if theirs, _ := os.Stat(path); os.SameFile(ours, theirs) {
				return fmt.Errorf("the result in %s would replace its own input %s; choose another folder", dir, path)
			}
		}
	}
	return nil
}
