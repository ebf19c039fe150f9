package connectome

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"atlasd/internal/bold"
	"atlasd/internal/pipeline"
	"atlasd/internal/verdict"
	"atlasd/network"
	"atlasd/register"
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
}

// cleanRun is the clean series of a run's nodes.
type cleanRun struct {
	nodes  bold.Nodes
	series network.Series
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

// rawRun corrects a run's motion and takes it to the atlas, given the fit of its first frame.
func (j *job) rawRun(run *volume.Volume, fit *pipeline.Alignment) (cleanRun, error) {
	const leastMatch = 0.9 // sound volumes, blurred, match by 0.99
	j.step("motion")
	movements, err := bold.Realign(j.ctx, j.dev, run)
	if err != nil {
		return cleanRun{}, err
	}
	unlike := slices.DeleteFunc(slices.Clone(movements), func(m register.Movement) bool { return m.Match >= leastMatch })
	if 2*len(unlike) > len(movements) {
		j.doubt("most volumes do not look like the first, against which motion is measured")
	}
	j.step("cleaning")
	space := bold.NewSpace(fit, bold.Grid(fit.Atlas, j.voxelMMFor(run)))
	coverage, source, confounds := space.Coverage(), space.Source(run, movements), bold.MotionConfounds(movements)
	if share := coverage.GreyShare(); share < leastGreyShare {
		j.warn("the run has signal in only %.0f%% of the grey matter", 100*share)
	}
	tissues := coverage.TissueNodes()
	if tissues.Len() < 2 {
		j.warn("of the signals of white matter and CSF, only %v could be found and removed", tissues.Names)
	}
	confounds.Others = source.Series(tissues, 0).Split()
	return j.clean(run, source, j.nodesOf(coverage, coverage.GreyNodes), confounds)
}

// voxelMMFor keeps a coarse run from being cut into nodes that are copies of each other.
func (j *job) voxelMMFor(run *volume.Volume) float64 {
	const finest = 0.4 // of the run's own voxels
	own := math.Round(math.Cbrt(run.VoxelMM3()))
	if j.Nodes == Regions || j.VoxelMM >= finest*own {
		return j.VoxelMM
	}
	j.warn("the run's voxels are too large for nodes of %v mm, so the nodes have %v mm", j.VoxelMM, own)
	return own
}

func (j *job) nodesOf(coverage bold.Coverage, voxelNodes func() bold.Nodes) bold.Nodes {
	if j.Nodes == Regions {
		return coverage.RegionNodes()
	}
	return voxelNodes()
}

// clean also writes the run's motion, and does so even if that leaves too little of it.
func (j *job) clean(run *volume.Volume, source bold.Source, nodes bold.Nodes, confounds bold.Confounds) (cleanRun, error) {
	if nodes.Len() == 0 {
		return cleanRun{}, unusable{fmt.Errorf("there are no %s with signal to make nodes of", j.Nodes)}
	}
	cleaner, summary := j.planCleaning(run, confounds)
	j.runs = append(j.runs, summary)
	if confounds.Motion != nil {
		j.writeMotion(confounds, cleaner.Kept)
	}
	if cleaner.Freedom < leastFreedom {
		return cleanRun{}, unusable{fmt.Errorf("too little is left of the run: %d of its %d volumes were kept, with %d degrees of freedom after cleaning",
			summary.KeptVolumes, summary.Volumes, cleaner.Freedom)}
	}
	if cleaner.Freedom < doubtfulFreedom {
		j.doubt("only %d degrees of freedom are left after cleaning, so many edges are chance", cleaner.Freedom)
	}
	if offered := summary.Volumes - j.Drop; float64(offered-summary.KeptVolumes) > mostScrubbed*float64(offered) {
		j.doubt("%d of %d volumes were scrubbed for motion or artefacts", offered-summary.KeptVolumes, offered)
	}
	if err := network.CheckSeries(nodes.Len(), run.Frames()); err != nil {
		return cleanRun{}, err
	}
	smoothMM := j.SmoothMM
	if j.Nodes == Regions {
		smoothMM = 0
	}
	return cleanRun{nodes, cleaner.Clean(source.Series(nodes, smoothMM))}, j.ctx.Err()
}

func (j *job) planCleaning(run *volume.Volume, confounds bold.Confounds) (*bold.Cleaner, RunSummary) {
	settings := j.Cleaning
	if plausible := run.FrameSeconds >= shortestFrameSeconds && run.FrameSeconds <= longestFrameSeconds; !plausible && settings.HighPassHz+settings.LowPassHz > 0 {
		j.doubt("the time between volumes is not known (it is given as %v s), so the run was not filtered", run.FrameSeconds)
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
	if mm := confounds.DisplacementMM; len(mm) > 1 {
		summary.MeanDisplacementMM, summary.MaxDisplacementMM = new(stat.Mean(mm[1:], nil)), new(slices.Max(mm))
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
func groupOf(runs []cleanRun, backdrop *volume.Volume) (*input, error) {
	keys := slices.Clone(runs[0].nodes.Keys)
	for i, run := range runs {
		if !run.nodes.Grid.Matches(runs[0].nodes.Grid) {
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
	in := &input{kind: kindBOLD, names: nodes.Names, place: &nodes, backdrop: backdrop}
	for _, run := range runs {
		series := network.Series{Nodes: len(keys), Samples: run.series.Samples, Values: run.series.Values[:len(keys)*run.series.Samples]}
		for v, key := range keys {
			from, _ := slices.BinarySearch(run.nodes.Keys, key)
			copy(series.Node(v), run.series.Node(from))
		}
		in.runs = append(in.runs, series)
	}
	return in, nil
}
