package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"atlasd/atlas"
	"atlasd/daemon"
	"atlasd/device"
	"atlasd/internal/atomicfile"
	"atlasd/internal/pipeline"
	"atlasd/internal/resultdir"
)

// demoName is a BIDS name, so that a run of the same subject is paired with it.
const demoName = "sub-demo_T1w"

func newDemoCommand() *cobra.Command {
	var out string
	var stay bool
	var where deviceFlag
	var live rehearsal
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Start the daemon, drop a real scan in, and say where the picture is",
		Long: `Demo runs the daemon on a free port, drops a head scan that is built into atlasd
into its watched folder, and exits once the result is whole.

With --replay it then plays the scanner during a BOLD run, so that a site can
rehearse the live plots and its stimulus program. Your own run is not aligned
through the built-in scan: give its T1 with --t1.`,
		Example: `  atlasd demo --stay
  atlasd demo --replay
  atlasd demo --replay bold.nii.gz --t1 t1.nii.gz --speed 4`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := live.load(cmd, args); err != nil {
				return err
			}
			d, err := startDemo(cmd, out, where.kind, live.configure)
			if err != nil {
				return err
			}
			defer d.stop()
			if live.run != "" {
				err = live.play(cmd, d)
			} else {
				err = d.show(cmd)
			}
			if stay && (err == nil || errors.Is(err, errNotOK)) {
				fmt.Fprintf(cmd.ErrOrStderr(), "The console page is at %s\nDrop more scans into %s, or stop with Ctrl-C.\n", d.url, d.incoming)
				<-d.ctx.Done()
			}
			return err
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "write the results to `DIR` (default: a new temporary folder)")
	cmd.Flags().BoolVar(&stay, "stay", false, "keep the daemon and its console page running")
	where.addTo(cmd)
	live.addTo(cmd)
	return cmd
}

// demo is a daemon of which only the results outlast the command.
type demo struct {
	incoming, out, url string
	ctx                context.Context // ends with the daemon, whose error is its cause
	stop               func()
}

func startDemo(cmd *cobra.Command, out string, kind device.Kind, configure func(*daemon.Config)) (d *demo, err error) {
	if out == "" {
		out, err = os.MkdirTemp("", "atlasd-demo-")
	} else if out, err = filepath.Abs(out); err == nil {
		// Those of an earlier demo.
		err = errors.Join(resultdir.Remove(filepath.Join(out, demoName)), resultdir.Remove(filepath.Join(out, demoRunName)))
	}
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "atlasd-")
	if err != nil {
		return nil, err
	}
	d = &demo{incoming: filepath.Join(scratch, "incoming"), out: out}
	config := daemon.DefaultConfig()
	config.Watch, config.Out, config.State, config.Device = []string{d.incoming}, out, filepath.Join(scratch, "state"), kind
	config.Console.Listen = "127.0.0.1:0"
	configure(&config)

	ctx, cancel := context.WithCancelCause(cmd.Context())
	ready, stopped := make(chan string, 1), make(chan struct{})
	d.ctx, d.stop = ctx, func() {
		cancel(nil)
		<-stopped
		os.RemoveAll(scratch)
	}
	go func() {
		defer close(stopped)
		err := os.Mkdir(d.incoming, 0o700)
		if err == nil {
			err = daemon.Run(ctx, config, daemon.Hooks{Log: demoLog{cmd, cancel}, Ready: func(url string) { ready <- url }})
		}
		cancel(err)
	}()
	select {
	case d.url = <-ready:
		return d, nil
	case <-ctx.Done():
		d.stop()
		return nil, context.Cause(ctx)
	}
}

// demoLog shows the few events that someone who is trying atlasd should know of.
type demoLog struct {
	cmd  *cobra.Command
	fail func(error)
}

func (l demoLog) Write(line []byte) (int, error) {
	var entry struct{ Event, Reason string }
	err := json.Unmarshal(line, &entry)
	switch entry.Event {
	case "gpu.absent", "gpu.fault":
		warn(l.cmd, "using the CPU: %s", entry.Reason)
	case "job.postponed", "job.refused":
		l.fail(fmt.Errorf("the result cannot be made: %s", entry.Reason))
	}
	return len(line), err
}

type demoResult struct {
	*pipeline.Result
	Folder  string  `json:"folder"`
	Picture string  `json:"picture"`
	Seconds float64 `json:"seconds"`
}

func (d *demo) show(cmd *cobra.Command) error {
	result, err := d.align(cmd)
	if err != nil {
		return err
	}
	return printJudged(cmd, result, result.Judgement, result.print)
}

func (d *demo) align(cmd *cobra.Command) (*demoResult, error) {
	if err := atomicfile.WriteBytes(filepath.Join(d.incoming, demoName+".nii.gz"), atlas.DemoScan()); err != nil {
		return nil, err
	}
	dropped := time.Now()
	result, err := d.await(cmd, demoName)
	folder := filepath.Join(d.out, demoName)
	return &demoResult{result, folder, filepath.Join(folder, pipeline.ReportFile), time.Since(dropped).Seconds()}, err
}

// await waits for a result folder to be whole.
func (d *demo) await(cmd *cobra.Command, name string) (*pipeline.Result, error) {
	spinner := newProgress(cmd, -1, "aligning")
	defer spinner.Finish()
	for d.ctx.Err() == nil {
		if result, err := pipeline.ReadResult(filepath.Join(d.out, name)); !errors.Is(err, fs.ErrNotExist) {
			return result, err
		}
		spinner.Add(1)
		time.Sleep(10 * time.Millisecond)
	}
	return nil, context.Cause(d.ctx)
}

func (r *demoResult) print(w io.Writer) {
	fmt.Fprintf(w, "A head scan was dropped in, and aligned %.2f s later (%s).\n", r.Seconds, r.Hardware)
	fmt.Fprintf(w, "Picture: %s\nResults: %s\n", r.Picture, r.Folder)
}
