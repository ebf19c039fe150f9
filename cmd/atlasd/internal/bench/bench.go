// Package bench times the stages of atlasd on a warm device.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"syscall"
	"time"

	"gonum.org/v1/gonum/stat"

	"atlasd/device"
)

// Options say what to time.
type Options struct {
	// Scans take the place of the embedded scan, and To that of the atlas.
	Scans []string
	To    string
	// Repeats is the number of timed runs of a stage. A slow stage gets fewer.
	Repeats int
	// AtOnce is the number of scans in a burst. 0 suits the device.
	AtOnce uint
	// Kernels adds a run that times each GPU kernel alone.
	Kernels bool
	// Starting is told the name of each stage, if it is not nil.
	Starting func(stage string)
}

// Report holds the figures of some suites.
type Report struct {
	Device     string  `json:"device"`
	Stages     []Stage `json:"stages"`
	PeakHostMB int     `json:"peak_host_mb"`
	// PeakGPUMB leaves out what the driver takes for itself.
	PeakGPUMB int `json:"peak_gpu_mb"`
}

// Stage holds the times of one piece of work.
type Stage struct {
	Suite    string   `json:"suite"`
	Name     string   `json:"name"`
	Runs     int      `json:"runs"`
	MedianMS float64  `json:"median_ms"`
	MinMS    float64  `json:"min_ms"`
	MaxMS    float64  `json:"max_ms"`
	Note     string   `json:"note,omitempty"`
	Kernels  []Kernel `json:"kernels,omitempty"`
}

// Kernel is the part of a stage that one GPU kernel takes.
type Kernel struct {
	Name     string  `json:"name"`
	Launches int     `json:"launches"`
	TotalMS  float64 `json:"total_ms"`
}

// Run runs the suites of those names.
func Run(ctx context.Context, dev *device.Device, names []string, opts Options) (*Report, error) {
	b := &runner{ctx: ctx, dev: dev, Options: opts, report: Report{Device: dev.String()}}
	dev.PrepareForMany()
	for _, name := range names {
		i := slices.IndexFunc(suites, func(s Suite) bool { return s.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no suite %q", name)
		}
		b.suite = name
		err := suites[i].run(b)
		if err = cmp.Or(b.err, err); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	b.report.PeakHostMB = peakHostBytes() / 1e6
	if stream := dev.Stream(); stream != nil {
		b.report.PeakGPUMB = stream.PeakBytes() / 1e6
	}
	return &b.report, nil
}

// runner times the stages of a suite. It keeps its first error and times nothing afterwards.
type runner struct {
	Options
	ctx    context.Context
	dev    *device.Device
	suite  string
	report Report
	err    error
	// untimed is a part of the work in hand that the work itself asks to leave out.
	untimed time.Duration
}

// time runs work once to warm up and then repeatedly, and reports whether all has gone well.
func (b *runner) time(name string, work func() error) bool {
	// Work that takes this long gains nothing from warming up, and is not repeated beyond it.
	const patienceMS = 3000
	if b.Starting != nil {
		b.Starting(name)
	}
	once := func() float64 {
		if b.err = cmp.Or(b.err, b.ctx.Err()); b.err != nil {
			return 0
		}
		runtime.GC()
		b.untimed = 0
		start := time.Now()
		b.err = cmp.Or(work(), b.dev.Sync())
		return milliseconds(time.Since(start) - b.untimed)
	}
	times := []float64{once()}
	if times[0] < patienceMS {
		times = nil
		for spent := 0.0; len(times) < max(b.Repeats, 1) && spent < patienceMS; spent += times[len(times)-1] {
			times = append(times, once())
		}
	}
	slices.Sort(times)
	stage := Stage{Suite: b.suite, Name: name, Runs: len(times), MedianMS: stat.Quantile(0.5, stat.Empirical, times, nil), MinMS: times[0], MaxMS: times[len(times)-1]}

	if stream := b.dev.Stream(); b.Kernels && stream != nil {
		profile := stream.Profile(func() { once() })
		for _, kernel := range slices.Sorted(maps.Keys(profile)) {
			stage.Kernels = append(stage.Kernels, Kernel{kernel, profile[kernel].Launches, milliseconds(profile[kernel].Total)})
		}
	}
	b.report.Stages = append(b.report.Stages, stage)
	return b.err == nil
}

// note adds a remark to the stage that was timed last.
func (b *runner) note(format string, args ...any) {
	b.report.Stages[len(b.report.Stages)-1].Note = fmt.Sprintf(format, args...)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func peakHostBytes() int {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return 0
	}
	if runtime.GOOS == "darwin" {
		return int(usage.Maxrss)
	}
	return int(usage.Maxrss) * 1024
}
