package connectome

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"atlasd/device"
	"atlasd/internal/atomicfile"
	"atlasd/internal/pipeline"
	"atlasd/internal/verdict"
	"atlasd/network"
	"atlasd/volume"
)

// job is the making of one folder. Once it has that folder, it writes files in the background.
type job struct {
	ctx context.Context
	dev *device.Device
	Settings
	onStep, onWarning func(string) // may be nil

	// member numbers the run of a group that is being read, from 1; otherwise it is 0.
	member    int
	judgement verdict.Judgement
	warnings  []string
	runs      []RunSummary
	source    source // nil for an edge list

	dir     string
	waiting []func() // files that came before there was a folder
	writing errgroup.Group

	timingsMS   map[string]float64
	currentStep string
	stepStarted time.Time
}

func newJob(ctx context.Context, dev *device.Device, s Settings) *job {
	return &job{ctx: ctx, dev: dev, Settings: s, judgement: verdict.New(), warnings: []string{}, timingsMS: map[string]float64{}}
}

// step ends the timing of one step and begins that of the next, if it has a name.
func (j *job) step(name string) {
	if j.currentStep != "" {
		j.timingsMS[j.currentStep] += milliseconds(j.stepStarted)
	}
	j.currentStep, j.stepStarted = name, time.Now()
	if j.onStep != nil && name != "" {
		j.onStep(name)
	}
}

func milliseconds(since time.Time) float64 { return float64(time.Since(since).Milliseconds()) }

// about says which member of a group a message is about.
func (j *job) about(message string, args ...any) string {
	if j.member > 0 {
		return fmt.Sprintf("input %d: ", j.member) + fmt.Sprintf(message, args...)
	}
	return fmt.Sprintf(message, args...)
}

func (j *job) warn(message string, args ...any) {
	j.warnings = append(j.warnings, j.about(message, args...))
	j.tell(j.about(message, args...))
}

// tell shows a warning at once, without keeping it in the result.
func (j *job) tell(warning string) {
	if j.onWarning != nil {
		j.onWarning(warning)
	}
}

func (j *job) doubt(message string, args ...any) {
	j.judgement.Add(verdict.Doubtful, "%s", j.about(message, args...))
}

// memberFile names a file that each member of a group has.
func (j *job) memberFile(name string) string {
	if j.member > 0 {
		return fmt.Sprintf("input-%d_%s", j.member, name)
	}
	return name
}

// begin gives the job its folder.
func (j *job) begin(dir string) {
	j.dir = dir
	for _, start := range j.waiting {
		start()
	}
}

// background starts work on a file. A panic in it fails this job alone.
func (j *job) background(name string, work func(path string) error) {
	if j.dir == "" {
		j.waiting = append(j.waiting, func() { j.background(name, work) })
		return
	}
	j.writing.Go(func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("writing %s: %v", name, cause)
			}
		}()
		return work(filepath.Join(j.dir, name))
	})
}

func (j *job) write(name string, fill func(io.Writer) error) {
	j.background(name, func(path string) error { return atomicfile.Write(path, fill) })
}

// finish waits for the files.
func (j *job) finish() error {
	j.step("write")
	defer j.step("")
	return j.writing.Wait()
}

// close frees the device, once no file needs it.
func (j *job) close() {
	_ = j.writing.Wait() // finish reports this; only a panic comes here without it
	if pearson, ok := j.source.(*network.Pearson); ok && pearson != nil {
		pearson.Close()
	}
}

// FromBOLD writes the network of a raw run into a folder that exists, given the
// fit of the run's first frame. A run that cannot give one gets a verdict that
// says why; an error comes from the context, the GPU or the disk.
func FromBOLD(ctx context.Context, dev *device.Device, run *volume.Volume, fit *pipeline.Alignment, s Settings, dir string) (verdict.Judgement, error) {
	j := newJob(ctx, dev, s)
	defer j.close()
	j.begin(dir)
	err := j.fromBOLD(run, fit)
	if err != nil && ctx.Err() == nil && !device.IsFault(err) && !errors.As(err, new(*fs.PathError)) {
		err = unusable{err}
	}
	err = cmp.Or(j.judge(err), j.finish())
	return j.judgement, err
}

func (j *job) fromBOLD(run *volume.Volume, fit *pipeline.Alignment) error {
	if err := j.Validate(); err != nil {
		return err
	}
	if fit.Verdict == verdict.Failed {
		return errors.New("no network was made, because the run could not be aligned")
	}
	clean, err := j.rawRun(run, fit)
	if err != nil {
		return err
	}
	in, err := groupOf([]cleanRun{clean}, fit.Atlas.Template)
	if err != nil {
		return err
	}
	_, err = j.build(in, j.dir)
	return err
}
