package pipeline

import (
	"cmp"
	"fmt"
	"math"
	"runtime/debug"
	"time"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/format/raster"
	"atlasd/internal/resultdir"
	"atlasd/internal/target"
	"atlasd/internal/verdict"
)

// The files of a result folder, apart from each target's picture and mask.
const (
	ResultFile      = resultdir.ResultFile
	TargetsFile     = "targets.json"
	ReportFile      = "report.png"
	PreviewFile     = "preview.nii.gz"
	LTAFile         = "affine.lta"
	ITKFile         = "affine.txt"
	WarpFile        = "warp.nii.gz"
	InverseWarpFile = "inverse_warp.nii.gz"
	AlignedFile     = "aligned.nii.gz"
	JacobianFile    = "jacobian.nii.gz"
	LabelsFile      = "labels.nii.gz"
	BrainMaskFile   = "brain_mask.nii.gz"
	GreyFile        = "grey.nii.gz"
	WhiteFile       = "white.nii.gz"
	CSFFile         = "csf.nii.gz"
	VolumesFile     = "volumes.tsv"
)

// Result is the content of result.json.
type Result struct {
	verdict.Judgement
	// Warnings are oddities that do not bear on the verdict.
	Warnings []string `json:"warnings"`
	// Device is the CPU for a scan that was refused.
	Device   device.Kind `json:"device"`
	Hardware string      `json:"hardware,omitempty"`
	Route    Route       `json:"route,omitempty"`
	// AtlasFromScan is nil if there is no route.
	AtlasFromScan *geom.Affine `json:"atlas_from_scan"`
	T1FromScan    *geom.Affine `json:"t1_from_scan,omitempty"`
	Quality       Quality      `json:"quality"`
	VolumesMM3    Volumes      `json:"volumes_mm3,omitzero"`
	TimingsMS     Timings      `json:"timings_ms"`

	Version string            `json:"version"`
	Options Options           `json:"options"`
	Scan    ScanRecord        `json:"scan,omitzero"`
	Atlas   AtlasRecord       `json:"atlas,omitzero"`
	Origin  map[string]string `json:"origin,omitempty"`
	resultdir.Header
}

// ScanRecord identifies the scan of a result.
type ScanRecord struct {
	Grid
	Contrast Contrast `json:"contrast,omitempty"`
	target.Exam
	// SHA256 is of the first frame's values, as little-endian float32.
	SHA256 string `json:"sha256"`
}

// AtlasRecord identifies the atlas of a result.
type AtlasRecord struct {
	// Name is "individual" if an image played the atlas.
	Name string `json:"name"`
	Grid
}

// Grid is a grid of voxels as result.json holds it.
type Grid struct {
	Size           [3]int      `json:"size"`
	WorldFromVoxel geom.Affine `json:"world_from_voxel"`
}

func (g Grid) valid() bool { return raster.Grid(g).Check() == nil }

// Timings say how long each stage took. The total includes any waiting between them.
type Timings struct {
	Read     Milliseconds `json:"read"`
	Affine   Milliseconds `json:"affine"`
	Morph    Milliseconds `json:"morph"`
	Targets  Milliseconds `json:"targets"`
	Resample Milliseconds `json:"resample"`
	Write    Milliseconds `json:"write"`
	Total    Milliseconds `json:"total"`
}

// Milliseconds is a duration as result.json holds it.
type Milliseconds float64

func (m *Milliseconds) add(d time.Duration) {
	*m = Milliseconds(math.Round(1000*float64(*m)+float64(d.Microseconds())) / 1000)
}

func (m *Milliseconds) addSince(start time.Time) { m.add(time.Since(start)) }

// ReadResult reads a folder's result.json. If the folder is not whole, the error is [io/fs.ErrNotExist].
func ReadResult(dir string) (*Result, error) {
	result := new(Result)
	if err := resultdir.Read(dir, result); err != nil {
		return nil, err
	}
	return result, nil
}

func (r *Result) record(e *Engine, scan *Scan, f *fit, opts Options) {
	r.Judgement, r.Warnings, r.Quality = f.Judgement, scan.warnings(), f.Quality
	r.Device, r.Hardware = e.dev.Kind(), e.dev.String()
	r.Options = Options{AffineOnly: opts.AffineOnly, DOF: opts.DOF}
	r.Scan = ScanRecord{Grid: Grid(scan.Grid), Contrast: scan.Contrast, Exam: scan.Exam}
	r.Atlas = AtlasRecord{e.atlas.Name, Grid(e.atlas.Grid())}
	if r.Route = f.Route; r.Route != "" {
		r.AtlasFromScan, r.T1FromScan = &f.AtlasFromScan, f.T1FromScan
	}
	const wholeBrain = 0.98
	if q := cmp.Or(f.Quality.ToT1, f.Quality.Affine); q != nil && q.Coverage < wholeBrain && !e.pairwise && f.Verdict != verdict.Failed {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the scan covers %.0f%% of the brain, and the volumes count only that part", 100*q.Coverage))
	}
	r.TimingsMS = f.timings
	r.TimingsMS.Read.add(scan.ReadTime)
}

// Version names this build, as results and logs record it.
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return build.Main.Version
	}
	return "unknown"
}
