package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"atlasd/device"
	"atlasd/internal/format"
	"atlasd/internal/pipeline"
	"atlasd/internal/target"
	"atlasd/internal/verdict"
)

// alignFlags is what the register and morph commands share.
type alignFlags struct {
	where                deviceFlag
	atlas                atlasFlag
	out, to, t1, targets string
	contrast             pipeline.Contrast
	options              pipeline.Options
}

func (f *alignFlags) addTo(cmd *cobra.Command) {
	f.where.addTo(cmd)
	f.atlas.addTo(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.out, "out", "", "the result folder `DIR`; an earlier result in it is replaced")
	flags.StringVar(&f.to, "to", "", "align to this `IMAGE` instead of an atlas; there are then no labels or targets")
	flags.StringVar(&f.t1, "t1", "", "for a scan of another contrast: the same exam's T1, as a `SCAN` or its result folder")
	flags.TextVar(&f.contrast, "contrast", pipeline.Unknown, "the scan's contrast, `t1|other|epi`, if its name or header is misleading")
	cmd.MarkFlagRequired("out")
	cmd.MarkFlagsMutuallyExclusive("to", atlasFlagName)
	cmd.MarkFlagsMutuallyExclusive("to", "t1")
}

func (f *alignFlags) run(cmd *cobra.Command, scanPath string) error {
	job, err := f.job(scanPath)
	if err != nil {
		return err
	}
	progress := newProgress(cmd, -1, "reading")
	defer progress.Finish()
	scan, err := pipeline.ReadScan(scanPath)
	if err != nil {
		return recordUnreadable(cmd, job, scanPath, err)
	}
	if f.contrast != pipeline.Unknown {
		scan.Contrast = f.contrast
	}
	if f.t1 != "" && scan.Contrast != pipeline.EPI {
		scan.Contrast = pipeline.Other
	}
	progress.Describe("aligning")
	output, err := f.compute(cmd, scan, job)
	if err != nil {
		return err
	}
	progress.Describe("writing")
	result, err := output.Write(cmd.Context())
	if err != nil {
		return err
	}
	progress.Finish()
	return printAlignment(cmd, result, f.out)
}

func (f *alignFlags) job(scanPath string) (job pipeline.Job, err error) {
	if f.out == "" {
		return job, usagef("--out needs a folder")
	}
	job = pipeline.Job{Dir: f.out, Options: f.options, Origin: map[string]string{}, Started: time.Now()}
	for role, path := range map[string]string{"scan": scanPath, "to": f.to, "t1": f.t1, "atlas": f.atlas.path, "targets": f.targets} {
		if path == "" {
			continue
		}
		if pipeline.WouldReplace(f.out, path) {
			return job, usagef("the result would replace its own input %s: give another --out", path)
		}
		if job.Origin[role], err = filepath.Abs(path); err != nil {
			return job, err
		}
	}
	switch {
	case f.targets != "":
		job.Targets, err = target.Load(f.targets)
	case f.to == "" && !f.options.AffineOnly:
		job.Targets = target.Builtin()
	}
	return job, err
}

// recordUnreadable gives a scan that is there but cannot be read a result, and returns the cause.
// A mistyped name leaves an earlier result alone.
func recordUnreadable(cmd *cobra.Command, job pipeline.Job, path string, cause error) error {
	if errors.Is(cause, fs.ErrNotExist) {
		return cause
	}
	result, err := pipeline.Refuse(job, verdict.Failed, format.WithoutPath(cause).Error()).Write(cmd.Context())
	if err == nil {
		warnSetAside(cmd, job.Dir)
		err = printResult(cmd, result, func(io.Writer) {})
	}
	return errors.Join(format.InFile(path, cause), err)
}

func (f *alignFlags) compute(cmd *cobra.Command, scan *pipeline.Scan, job pipeline.Job) (*pipeline.Output, error) {
	var (
		dev     *device.Device
		opening errgroup.Group
	)
	// A GPU takes about as long to open as the reference does to load.
	opening.Go(func() (err error) {
		dev, err = f.where.open(cmd)
		return err
	})
	newEngine, loadErr := f.loadReference()
	if err := opening.Wait(); err != nil {
		return nil, err
	}
	defer dev.Close()
	if loadErr != nil {
		return nil, loadErr
	}
	engine := newEngine(dev)
	defer engine.Close()
	if f.t1 != "" {
		var err error
		if job.T1, err = engine.ReadT1(cmd.Context(), f.t1, f.options); err != nil {
			return nil, err
		}
	}
	return engine.Compute(cmd.Context(), scan, job)
}

func (f *alignFlags) loadReference() (newEngine func(*device.Device) *pipeline.Engine, err error) {
	if f.to != "" {
		reference, err := pipeline.ReadScan(f.to)
		return func(dev *device.Device) *pipeline.Engine { return pipeline.NewPairEngine(dev, reference) }, err
	}
	a, err := f.atlas.load()
	return func(dev *device.Device) *pipeline.Engine { return pipeline.NewEngine(dev, a) }, err
}

func printAlignment(cmd *cobra.Command, result *pipeline.Result, dir string) error {
	warnSetAside(cmd, dir)
	for _, warning := range result.Warnings {
		warn(cmd, "%s", warning)
	}
	return printJudged(cmd, result, result.Judgement, func(w io.Writer) {
		fmt.Fprintf(w, "Took %.2f s on the %s.\n", result.TimingsMS.Total/1000, strings.ToUpper(string(result.Device)))
		fmt.Fprintf(w, "Picture: %s\n", filepath.Join(dir, pipeline.ReportFile))
	})
}

// printJudged is [printResult] for a result with a verdict, which heads the text and decides the exit status.
func printJudged(cmd *cobra.Command, result any, j verdict.Judgement, text func(io.Writer)) error {
	err := printResult(cmd, result, func(w io.Writer) {
		fmt.Fprintf(w, "Verdict: %s\n", j.Verdict)
		for _, reason := range j.Reasons {
			fmt.Fprintf(w, "  - %s\n", reason)
		}
		text(w)
	})
	if err == nil && j.Verdict != verdict.OK {
		return errNotOK
	}
	return err
}
