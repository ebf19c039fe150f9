package connectome

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"gonum.org/v1/gonum/stat"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/network"
	"atlasd/pipeline"
	"atlasd/pipeline/align"
	"atlasd/pipeline/bold"
	"atlasd/pipeline/verdict"
	"atlasd/volume"
)

// RunSummary says what was done to a BOLD run.
type RunSummary struct {
	Volumes      int     `json:"volumes"`
	KeptVolumes  int     `json:"kept_volumes"`
	FrameSeconds float64 `json:"tr_seconds"`
	MotionTerms  int     `json:"motion_terms"`
	// OtherConfounds counts the tissue signals, or the columns that were asked for.
	OtherConfounds     int      `json:"other_confounds"`
	DegreesOfFreedom   int      `json:"degrees_of_freedom"`
	MeanDisplacementMM *float64 `json:"mean_displacement_mm,omitempty"`
	MaxDisplacementMM  *float64 `json:"max_displacement_mm,omitempty"`
	// UsableMinutes are those of the kept volumes, and are absent without a time between volumes.
	UsableMinutes *float64 `json:"usable_minutes,omitempty"`
	// TemporalSNR is the median in the nodes' voxels. It is absent for a run whose means were removed.
	TemporalSNR *float64 `json:"temporal_snr,omitempty"`
}

// cleanRun is the clean series of a run's nodes.
type cleanRun struct {
	nodes  bold.Nodes
	series network.Series
}

// only returns the series of some of the nodes.
func (r cleanRun) only(keys []int32) network.Series {
	if len(keys) == r.nodes.Len() {
		return r.series
	}
	series := network.NewSeries(len(keys), r.series.Samples)
	for v, key := range keys {
		from, _ := slices.BinarySearch(r.nodes.Keys, key)
		copy(series.Node(v), r.series.Node(from))
	}
	return series
}

// The limits of what cleaning may leave of a run.
const (
	doubtfulFreedom = 15
	leastFreedom    = 3
	// More scrubbed volumes than this share make a run doubtful.
	mostScrubbed = 0.3
)

// leastGreyShare of the atlas's grey matter is covered by a run of the whole brain.
const leastGreyShare = 0.7

// A time between volumes outside these bounds is in another unit, or unset.
const shortestFrameSeconds, longestFrameSeconds = 0.02, 30

// realign measures a run's motion, given the fit of its reference frame.
func (j *job) realign(frames *volume.Volume, fit *align.Alignment) (*bold.Run, error) {
	j.step("motion")
	j.picture(j.memberFile(alignmentPicture), pipeline.Figure(fit).WritePNG)
	var tissue bold.TissueFunc
	var run *bold.Run
	err := j.dev.SideBySide(func() (err error) {
		tissue, err = pipeline.TissueOf(j.ctx, j.dev, fit.T1)
		return err
	}, func(dev *device.Device) (err error) {
		run, err = bold.NewRun(j.ctx, dev, frames, fit)
		return err
	})
	if err != nil {
		return nil, err
	}
	run.Tissue = tissue
	if bold.UnlikeReference(run.Movements, j.Drop) {
		j.doubt("most volumes do not look like the one against which motion is measured")
	}
	return run, nil
}

// rawRun takes a run's nodes to the atlas.
func (j *job) rawRun(run *bold.Run, with extras) (cleanRun, error) {
	j.step("cleaning")
	placed := j.place(run)
	coverage, confounds := placed.Coverage, placed.Confounds
	if with.mask != nil {
		coverage.Has = placed.Within(with.mask)
	}
	j.warnOfCoverage(coverage)
	if with.confounds != nil {
		confounds = with.confounds.AlsoSpoilt(confounds.Spoilt)
	} else {
		confounds.Others = j.nuisanceSignals(run.Volume, coverage, placed.Source, confounds.Spoilt)
	}
	nodes, err := j.nodesOf(coverage, coverage.GreyNodes)
	if err != nil {
		return cleanRun{}, err
	}
	return j.clean(run.Volume, placed.Source, nodes, confounds, run.Fit.Atlas.Template)
}

func (j *job) warnOfCoverage(coverage bold.Coverage) {
	if share := coverage.GreyShare(); share < leastGreyShare {
		j.warn("the run has signal in only %.0f%% of the grey matter", 100*share)
	}
}

// extras are the files that come with a run that another program has worked on. Each may be nil.
type extras struct {
	confounds *bold.Confounds
	mask      *volume.Volume // on the run's grid
}

// nuisanceSignals returns the means of white matter and CSF, and the [job.furtherSignals].
func (j *job) nuisanceSignals(run *volume.Volume, coverage bold.Coverage, source bold.Source, spoilt []bool) [][]float64 {
	tissues := coverage.TissueNodes()
	switch tissues.Len() {
	case 0:
		j.doubt("neither white matter nor CSF could be found, so their signals were not removed")
	case 1:
		j.warn("of the signals of white matter and CSF, only %v could be found and removed", tissues.Names)
	}
	return append(source.Series(tissues, 0).Split(), j.furtherSignals(run, tissues, coverage.BrainNodes, source, spoilt)...)
}

// furtherSignals returns the components and the global signal that were asked for.
func (j *job) furtherSignals(run *volume.Volume, tissues bold.Nodes, brain func() bold.Nodes, source bold.Source, spoilt []bool) (signals [][]float64) {
	if j.CompCor > 0 {
		for _, component := range source.CompCor(tissues, j.CompCor, run.FrameSeconds, spoilt, j.Drop) {
			signals = append(signals, component.Values)
		}
		if len(signals) < j.CompCor {
			j.doubt("only %d of the %d components for CompCor could be found", len(signals), j.CompCor)
		}
	}
	if j.GlobalSignal {
		if voxels := brain(); voxels.Len() > 0 {
			signals = append(signals, source.Series(voxels.Whole(), 0).Values)
		}
	}
	return signals
}

// place puts parcels on the grid of the corrected run and within its mask, so that their
// series are the means of that file's voxels, unless those are too coarse for them.
func (j *job) place(run *bold.Run) bold.Placed {
	const coarsestMM = 4.5
	if j.Nodes == Voxels || j.Nodes == Regions || math.Cbrt(run.VoxelMM3()) > coarsestMM {
		return run.On(bold.Grid(run.Fit.Atlas, j.voxelMMFor(run.Volume)), j.Drop)
	}
	placed := run.On(run.OwnGrid(), j.Drop)
	brain := placed.Coverage.BrainNodes().Map(func(int) float64 { return 1 })
	placed.Coverage.Has = func(voxel int32) bool { return brain.Data[voxel] > 0 }
	return placed
}

// voxelMMFor keeps a coarse run from being cut into nodes that are copies of each other.
func (j *job) voxelMMFor(run *volume.Volume) float64 {
	const finest = 0.4 // of the run's own voxels
	own := math.Round(math.Cbrt(run.VoxelMM3()))
	if j.Nodes != Voxels || j.VoxelMM >= finest*own {
		return j.VoxelMM
	}
	j.warn("the run's voxels are too large for nodes of %v mm, so the nodes have %v mm", j.VoxelMM, own)
	return own
}

func (j *job) nodesOf(coverage bold.Coverage, voxelNodes func() bold.Nodes) (bold.Nodes, error) {
	if j.Nodes == Voxels {
		return voxelNodes(), nil
	}
	err := j.openParcels(coverage.Atlas)
	if err != nil {
		return bold.Nodes{}, err
	}
	return coverage.RegionNodes(j.parcels), nil
}

func (j *job) openParcels(a *atlas.Atlas) error {
	if j.Nodes == Voxels || j.Nodes == Desikan || j.parcels.At != nil {
		return nil
	}
	parcels, err := bold.OpenParcels(j.Nodes, a)
	j.takeParcels(parcels)
	return err
}

// clean also shows the run's quality, and does so even if that leaves too little of it.
func (j *job) clean(run *volume.Volume, source bold.Source, nodes bold.Nodes, confounds bold.Confounds, backdrop *volume.Volume) (cleanRun, error) {
	if nodes.Len() == 0 {
		return cleanRun{}, unusable{fmt.Errorf("the run has no signal in any of the nodes (%s)", filepath.Base(j.Nodes))}
	}
	cleaner, summary := j.planCleaning(run, confounds)
	j.showQuality(summary, source, nodes, confounds, cleaner, backdrop)
	if cleaner.Freedom < leastFreedom {
		return cleanRun{}, unusable{fmt.Errorf("too little is left of the run: %d of its %d volumes were kept, with %d degrees of freedom after cleaning",
			summary.KeptVolumes, summary.Volumes, cleaner.Freedom)}
	}
	if cleaner.Freedom < doubtfulFreedom {
		j.doubt("only %d degrees of freedom are left after cleaning, so many edges are chance", cleaner.Freedom)
	}
	j.doubtIfScrubbed(summary)
	if err := network.CheckSeries(nodes.Len(), run.Frames()); err != nil {
		return cleanRun{}, err
	}
	smoothMM := j.SmoothMM
	if j.Nodes != Voxels {
		smoothMM = 0
	}
	clean := cleanRun{nodes, cleaner.Clean(source.Series(nodes, smoothMM))}
	if j.Nodes != Voxels {
		j.writeSeries(clean)
	}
	return clean, j.ctx.Err()
}

func (j *job) doubtIfScrubbed(run RunSummary) {
	if offered := run.Volumes - j.Drop; float64(offered-run.KeptVolumes) > mostScrubbed*float64(offered) && offered > 0 {
		j.doubt("%d of %d volumes are spoilt by motion or artefacts", offered-run.KeptVolumes, offered)
	}
}

func hasTiming(run *volume.Volume) bool {
	return run.FrameSeconds >= shortestFrameSeconds && run.FrameSeconds <= longestFrameSeconds
}

func (j *job) planCleaning(run *volume.Volume, confounds bold.Confounds) (*bold.Cleaner, RunSummary) {
	settings := j.Cleaning
	if !hasTiming(run) && settings.HighPassHz+settings.LowPassHz > 0 {
		j.doubt("the time between volumes is not known (it is given as %v s), so the run was not filtered; a sidecar or --tr gives it", run.FrameSeconds)
		settings.HighPassHz, settings.LowPassHz = 0, 0
	}
	if confounds.Motion == nil {
		settings.MotionTerms = 0
	}
	cleaner := bold.NewCleaner(settings, run.Frames(), run.FrameSeconds, confounds)
	if cleaner.Freedom < j.AmpleFreedom && settings.MotionTerms > 6 {
		j.warn("%d motion terms would leave only %d degrees of freedom, so 6 were removed", settings.MotionTerms, cleaner.Freedom)
		settings.MotionTerms = 6
		cleaner = bold.NewCleaner(settings, run.Frames(), run.FrameSeconds, confounds)
	}
	summary := RunSummary{
		Volumes: run.Frames(), KeptVolumes: len(cleaner.Kept), FrameSeconds: run.FrameSeconds,
		MotionTerms: settings.MotionTerms, OtherConfounds: len(confounds.Others), DegreesOfFreedom: cleaner.Freedom,
	}
	if hasTiming(run) {
		summary.UsableMinutes = new(float64(len(cleaner.Kept)) * run.FrameSeconds / 60)
	}
	if mm := confounds.DisplacementMM; len(mm) > j.Drop+1 {
		mm = mm[j.Drop+1:]
		summary.MeanDisplacementMM, summary.MaxDisplacementMM = new(stat.Mean(mm, nil)), new(slices.Max(mm))
	}
	return cleaner, summary
}

// unusable is data that was read well but cannot give a network. It ends in a verdict.
type unusable struct{ error }

// judge turns an error that is about the data into a verdict.
func (j *job) judge(err error) error {
	if errors.As(err, new(unusable)) {
		j.judgement.Add(verdict.Failed, "%v", err)
		return nil
	}
	return err
}

// groupOf keeps the nodes that every run has.
func (j *job) groupOf(runs []cleanRun, backdrop *volume.Volume) (*input, error) {
	keys := slices.Clone(runs[0].nodes.Keys)
	for i, run := range runs {
		if j.Nodes == Voxels && !run.nodes.Grid.Matches(runs[0].nodes.Grid) {
			return nil, fmt.Errorf("run %d is not on the same grid as the first", i+1)
		}
		keys = slices.DeleteFunc(keys, func(key int32) bool {
			_, found := slices.BinarySearch(run.nodes.Keys, key)
			return !found
		})
	}
	if len(keys) == 0 {
		return nil, unusable{errors.New("the runs have no nodes in common")}
	}
	nodes := runs[0].nodes.Only(keys)
	in := &input{kind: kindBOLD, names: nodes.Names, live: make([]bool, len(keys)), place: &nodes, backdrop: backdrop}
	for i, run := range runs {
		if err := j.addSeries(in, run.only(keys), len(runs)); err != nil {
			return nil, err
		}
		runs[i] = cleanRun{} // its memory can go
	}
	return in, nil
}
