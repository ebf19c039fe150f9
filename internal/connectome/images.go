package connectome

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"atlasd/atlas"
	"atlasd/internal/bold"
	"atlasd/internal/pipeline"
	"atlasd/internal/sample"
	"atlasd/internal/verdict"
	"atlasd/network"
	"atlasd/volume"
)

// inStandardSpace matches the BIDS name of a run that a pipeline has already aligned.
var inStandardSpace = regexp.MustCompile(`_space-MNI[^_]*_`)

// runReader reads and cleans the runs of a request, one at a time.
type runReader struct {
	*job
	request Request
	atlas   *atlas.Atlas
	engine  *pipeline.Engine
	t1      *pipeline.Alignment // of the last T1 read
	// backdrop is what the nodes are drawn on.
	backdrop *volume.Volume
}

func (j *job) readRuns(request Request) (in *input, err error) {
	r := &runReader{job: j, request: request}
	if r.atlas, err = request.LoadAtlas(); err != nil {
		return nil, err
	}
	r.engine = pipeline.NewEngine(j.dev, r.atlas)
	defer r.engine.Close()
	r.backdrop = r.atlas.Template
	runs := make([]cleanRun, len(request.Inputs))
	for i := range runs {
		j.enter(i, len(runs))
		if runs[i], err = r.read(i); err != nil && j.member > 0 {
			err = fmt.Errorf("input %d: %w", j.member, err)
		}
		if err != nil {
			return nil, err
		}
	}
	return groupOf(runs, r.backdrop)
}

func (r *runReader) read(i int) (cleanRun, error) {
	r.step("read")
	path := r.request.Inputs[i]
	scan, err := pipeline.ReadScan(path)
	if err != nil {
		return cleanRun{}, err
	}
	if scan.Frames() < network.MinSamples {
		return cleanRun{}, fmt.Errorf("%s has under %d volumes, so it is not a BOLD run; a T1 goes after --t1", path, network.MinSamples)
	}
	var note string
	if scan.FrameSeconds, note = bold.FrameSeconds(path, scan.FrameSeconds, r.request.FrameSeconds); note != "" {
		r.warn("%s", note)
	}
	if r.request.saysAligned() || len(r.request.T1s) == 0 && inStandardSpace.MatchString(filepath.Base(path)) {
		for _, warning := range scan.Warnings {
			r.warn("%s", warning)
		}
		return r.alignedRun(i, scan.Volume)
	}
	fit, err := r.align(i, scan)
	if err != nil {
		return cleanRun{}, err
	}
	return r.rawRun(scan.Volume, fit)
}

// align fits a run's first frame to the atlas, through its T1 if there is one.
func (r *runReader) align(i int, scan *pipeline.Scan) (fit *pipeline.Alignment, err error) {
	r.step("alignment")
	if t1s := r.request.T1s; i < len(t1s) && (i == 0 || t1s[i] != t1s[i-1]) {
		if r.t1, err = r.alignT1(t1s[i]); err != nil {
			return nil, err
		}
		if r.t1.Verdict == verdict.Failed {
			return nil, unusable{fmt.Errorf("the T1 could not be aligned: %s", strings.Join(r.t1.Reasons, "; "))}
		}
	}
	scan.Contrast = pipeline.EPI
	if fit, err = r.engine.Align(r.ctx, scan, pipeline.Options{T1: r.t1}); err != nil {
		return nil, err
	}
	if fit.Verdict == verdict.Failed {
		return nil, unusable{fmt.Errorf("the run could not be aligned (if it is already, give --aligned or --mask): %s", strings.Join(fit.Reasons, "; "))}
	}
	for _, reason := range fit.Reasons {
		r.doubt("%s", reason)
	}
	r.write(r.memberFile("alignment.png"), fit.Figure().WritePNG)
	return fit, nil
}

func (r *runReader) alignT1(path string) (*pipeline.Alignment, error) {
	if _, err := os.Stat(filepath.Join(path, pipeline.ResultFile)); err == nil {
		return r.engine.Open(path)
	}
	scan, err := pipeline.ReadScan(path)
	if err != nil {
		return nil, err
	}
	scan.Contrast = pipeline.T1
	return r.engine.Align(r.ctx, scan, pipeline.Options{})
}

// alignedRun keeps a run on its own grid. With a mask and voxel nodes, it may be in any space.
func (r *runReader) alignedRun(i int, run *volume.Volume) (clean cleanRun, err error) {
	r.step("cleaning")
	coverage := bold.SignalCoverage(r.atlas, run)
	voxelNodes := coverage.GreyNodes
	if r.request.Mask != "" {
		if coverage.Has, err = readMask(r.request.Mask, run.Grid); err != nil {
			return clean, err
		}
		voxelNodes = coverage.AllNodes
	}
	if r.request.Mask != "" && r.Nodes == Voxels {
		r.backdrop = &volume.Volume{Grid: run.Grid, Data: slices.Clone(run.Frame(0).Data)}
	} else if share := coverage.GreyShare(); share < leastGreyShare {
		r.doubt("the run covers only %.0f%% of the atlas's grey matter, so it may not be in the space %s", 100*share, r.atlas.Name)
	}
	var confounds bold.Confounds
	if len(r.request.Confounds) == 0 {
		r.warn("no confounds were given, so none were removed and no volumes were scrubbed")
	} else if confounds, err = readConfounds(r.request.Confounds[i], run.Frames(), r.request.ConfoundColumns); err != nil {
		return clean, err
	}
	return r.clean(run, bold.AlignedSource(run), r.nodesOf(coverage, voxelNodes), confounds)
}

// readMask matches a mask to a grid by place, whatever the order of its voxels.
func readMask(path string, grid volume.Grid) (func(voxel int32) bool, error) {
	mask, err := volume.Read(path)
	if err != nil {
		return nil, err
	}
	if mask.Frames() != 1 {
		return nil, fmt.Errorf("the mask %s has %d volumes", path, mask.Frames())
	}
	inside, at := make([]bool, 0, grid.Len()), sample.Nearest(mask)
	for z := range grid.Size[2] {
		for y := range grid.Size[1] {
			for x := range grid.Size[0] {
				inside = append(inside, at(grid.World(x, y, z)) > 0)
			}
		}
	}
	if !slices.Contains(inside, true) {
		return nil, errors.New("the mask holds none of the run's voxels")
	}
	return func(voxel int32) bool { return inside[voxel] }, nil
}
