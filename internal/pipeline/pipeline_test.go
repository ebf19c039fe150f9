package pipeline

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/devicetest"
	"atlasd/internal/phantom"
	"atlasd/internal/score"
	"atlasd/internal/target"
	"atlasd/internal/verdict"
	"atlasd/volume"
)

// must returns a function that fails the test on an error: must(f())(t).
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func coarseEngine(t testing.TB, dev *device.Device) *Engine {
	e := NewEngine(dev, phantom.Atlas())
	t.Cleanup(e.Close)
	return e
}

func headScan(seed uint64) *Scan { return &Scan{Volume: phantom.Head(seed), Contrast: T1} }

func newJob(t testing.TB) Job {
	return Job{Dir: filepath.Join(t.TempDir(), "result"), Targets: target.Builtin()[:1]}
}

func process(t testing.TB, e *Engine, scan *Scan, job Job) *Result {
	t.Helper()
	return must(must(e.Compute(t.Context(), scan, job))(t).Write(t.Context()))(t)
}

func visibleFiles(dir string) (names []string) {
	paths, _ := filepath.Glob(filepath.Join(dir, "[^.]*"))
	for _, path := range paths {
		names = append(names, filepath.Base(path))
	}
	return names
}

func wantFiles(t *testing.T, dir, want string) {
	t.Helper()
	names := strings.Fields(want)
	slices.Sort(names)
	if got := visibleFiles(dir); !slices.Equal(got, names) {
		t.Errorf("the folder holds %v, want %v", got, names)
	}
}

const affineFiles = "result.json report.png affine.lta affine.txt aligned.nii.gz "

func TestAScanBecomesAWholeFolderWithTheSameBytesEachTime(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		e, first, second := coarseEngine(t, dev), newJob(t), newJob(t)
		if err := e.Warm(t.Context()); err != nil {
			t.Fatal(err)
		}
		result := process(t, e, headScan(1), first)
		if result.Verdict != verdict.OK || result.Route != ByMorph || result.Device != dev.Kind() {
			t.Fatalf("%+v", result)
		}
		wantFiles(t, first.Dir, affineFiles+`warp.nii.gz inverse_warp.nii.gz jacobian.nii.gz labels.nii.gz brain_mask.nii.gz volumes.tsv
			grey.nii.gz white.nii.gz csf.nii.gz preview.nii.gz targets.json target_posterior_cingulate.png target_posterior_cingulate_mask.nii.gz`)
		if v := result.VolumesMM3; v.Brain < 1.3e6 || v.Brain > 2.2e6 || math.Abs((v.Grey+v.White+v.CSF)/v.Brain-1) > 0.1 {
			t.Errorf("volumes %+v", v)
		}

		process(t, e, headScan(2), second)
		process(t, e, headScan(1), second)
		for _, name := range result.Files {
			if !bytes.Equal(must(os.ReadFile(filepath.Join(first.Dir, name)))(t), must(os.ReadFile(filepath.Join(second.Dir, name)))(t)) {
				t.Errorf("%s differs between runs", name)
			}
		}
	})
}

func TestAResultLeavesNothingOfTheOneBefore(t *testing.T) {
	e, job := coarseEngine(t, device.Host()), newJob(t)
	process(t, e, headScan(1), job)

	job.AffineOnly, job.Targets = true, nil
	process(t, e, headScan(1), job)
	wantFiles(t, job.Dir, affineFiles+"labels.nii.gz brain_mask.nii.gz volumes.tsv preview.nii.gz")

	must(Refuse(job, verdict.Skipped, "a localizer").Write(t.Context()))(t)
	wantFiles(t, job.Dir, ResultFile)
	if got := must(ReadResult(job.Dir))(t); got.Verdict != verdict.Skipped || !slices.Equal(got.Reasons, []string{"a localizer"}) {
		t.Errorf("%+v", got)
	}
	if _, err := OpenFolder(job.Dir); err == nil || !strings.Contains(err.Error(), "a localizer") {
		t.Errorf("opening it: %v", err)
	}
}

func TestTargetsComeBeforeTheLargeFiles(t *testing.T) {
	job := newJob(t)
	job.OnTargets = func(*target.Sheet) { wantFiles(t, job.Dir, "") }
	output := must(coarseEngine(t, device.Host()).Compute(t.Context(), headScan(1), job))(t)
	wantFiles(t, job.Dir, TargetsFile)

	stopped, stop := context.WithCancel(t.Context())
	stop()
	if _, err := output.Write(stopped); !errors.Is(err, context.Canceled) {
		t.Errorf("a stopped write gives %v", err)
	}
	wantFiles(t, job.Dir, TargetsFile)
}

func TestTheOperatorGetsNumbersWhenNothingCanBeWritten(t *testing.T) {
	var sheet *target.Sheet
	job := newJob(t)
	job.OnTargets = func(s *target.Sheet) { sheet = s }
	if err := os.WriteFile(job.Dir, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	output := must(coarseEngine(t, device.Host()).Compute(t.Context(), headScan(1), job))(t)
	if _, err := output.Write(t.Context()); err == nil || sheet == nil {
		t.Fatalf("write: %v; targets: %v", err, sheet)
	}
	os.Remove(job.Dir)
	must(output.Write(t.Context()))(t)
	if stored := must(target.ReadSheet(filepath.Join(job.Dir, TargetsFile)))(t); stored.Targets[0].Siemens != sheet.Targets[0].Siemens {
		t.Errorf("stored %+v, announced %+v", stored, sheet)
	}
}

func TestAnInputThatChangesIsNotPublished(t *testing.T) {
	e, errChanged := coarseEngine(t, device.Host()), errors.New("changed")
	for checksPassed := range 2 {
		job, checks, announced := newJob(t), 0, 0
		job.AffineOnly = true
		job.OnTargets = func(*target.Sheet) { announced++ }
		job.Unchanged = func() error {
			if checks++; checks > checksPassed {
				return errChanged
			}
			return nil
		}
		output, err := e.Compute(t.Context(), headScan(1), job)
		if err == nil {
			_, err = output.Write(t.Context())
		}
		if left, _ := os.ReadDir(job.Dir); err != errChanged || announced != checksPassed || len(left) > 0 {
			t.Errorf("after %d checks: %v, announced %d times, left %v", checksPassed, err, announced, left)
		}
	}
}

func TestDoubtsAboutTheInputReachVerdictAndTargets(t *testing.T) {
	scan, job := headScan(1), newJob(t)
	scan.SidesUncertain, scan.Doubt, scan.Warnings = true, "cut short", []string{"odd"}
	job.AffineOnly = true
	result := process(t, coarseEngine(t, device.Host()), scan, job)
	sheet := must(target.ReadSheet(filepath.Join(job.Dir, TargetsFile)))(t)
	if result.Verdict != verdict.Doubtful || sheet.Verdict != verdict.Doubtful || len(sheet.Reasons) != 2 || !slices.Equal(result.Warnings, scan.Warnings) {
		t.Errorf("%+v; targets: %+v", result, sheet.Judgement)
	}
}

func TestAnImagePlaysTheAtlas(t *testing.T) {
	reference, job := headScan(1), Job{Dir: t.TempDir(), Options: Options{AffineOnly: true, DOF: 6}}
	reference.SidesUncertain = true
	e := NewPairEngine(device.Host(), reference)
	defer e.Close()
	result := process(t, e, &Scan{Volume: phantom.T2(2)}, job)
	wantFiles(t, job.Dir, affineFiles)
	apartMM := score.ApartMM(e.atlas.Mask, result.AtlasFromScan.Inverse().Apply, phantom.Pose(2).Mul(phantom.Pose(1).Inverse()).Apply)
	if apartMM > 0.5 || result.Verdict != verdict.Doubtful || !slices.Equal(result.Reasons, []string{"the reference: " + sidesUncertain}) {
		t.Errorf("%.2f mm off, %+v", apartMM, result.Judgement)
	}
}

func TestExtraFilesAndTheirVerdictJoinTheResult(t *testing.T) {
	job := newJob(t)
	job.AffineOnly = true
	job.Extra = func(_ context.Context, dir string, _ *Alignment) (verdict.Judgement, error) {
		return verdict.Judgement{Verdict: verdict.Doubtful, Reasons: []string{"restless"}}, os.WriteFile(filepath.Join(dir, "nodes.csv"), nil, 0o666)
	}
	if result := process(t, coarseEngine(t, device.Host()), headScan(1), job); result.Verdict != verdict.Doubtful || !slices.Contains(result.Files, "nodes.csv") {
		t.Errorf("%+v", result)
	}
}

func TestAGPUFaultIsAnErrorAndNoVerdict(t *testing.T) {
	dev, driver := devicetest.Fake(t)
	driver.FailAt("Launch", 1)
	job := newJob(t)
	if _, err := coarseEngine(t, dev).Compute(t.Context(), headScan(1), job); !device.IsFault(err) {
		t.Errorf("got %v", err)
	}
	wantFiles(t, job.Dir, "")
}

func TestAFolderGivesItsAlignmentBack(t *testing.T) {
	e, job := coarseEngine(t, device.Host()), newJob(t)
	output := must(e.Compute(t.Context(), headScan(1), job))(t)
	must(output.Write(t.Context()))(t)
	opened := must(e.Open(job.Dir))(t)
	if mm := score.ApartMM(phantom.Atlas().Mask, opened.ScanPoints(), output.alignment.ScanPoints()); mm > 1e-3 || opened.Scan.Grid != output.alignment.Scan.Grid {
		t.Errorf("%v mm apart", mm)
	}

	other := *phantom.Atlas()
	other.Name = "other"
	if _, err := NewEngine(device.Host(), &other).Open(job.Dir); err == nil || !strings.Contains(err.Error(), "not aligned to the atlas in use") {
		t.Errorf("under another atlas: %v", err)
	}
}

func TestAnImageTooThinToAlignFails(t *testing.T) {
	job, slice := newJob(t), volume.New(volume.Grid{Size: [3]int{64, 64, 1}, WorldFromVoxel: geom.Identity()})
	if result := process(t, coarseEngine(t, device.Host()), &Scan{Volume: slice}, job); result.Verdict != verdict.Failed || result.AtlasFromScan != nil {
		t.Errorf("%+v", result)
	}
	wantFiles(t, job.Dir, "result.json report.png")
}
