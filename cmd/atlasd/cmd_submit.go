package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"atlasd/daemon"
	"atlasd/internal/verdict"
)

func newSubmitCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "submit INPUT... --out DIR",
		Short: "Give a daemon a group's scans, and collect one table of the results",
		Long: `Submit queues image files, folders or BIDS datasets behind the scanners' scans, and
waits for them. It writes group.tsv, with each scan's verdict, volumes and network
measures, and for a BIDS dataset the derivatives. Scans that have a result in DIR
are not done again, so an interrupted submission can be repeated.

The inputs and DIR must lie in folders that the daemon's settings allow. Without
--config, --state or --queue it uses ` + installedSettings + `.`,
		Example: `  atlasd submit /data/bids --out /data/bids/derivatives/atlasd`,
		Args:    cobra.MinimumNArgs(1),
	}
	settings := newSettingsFlags(cmd, "state", "queue", "token-file", "ca-file")
	cmd.Flags().StringVar(&out, "out", "", "write the results and the table to `DIR`")
	cmd.MarkFlagRequired("out")
	cmd.RunE = func(cmd *cobra.Command, inputs []string) error {
		config, err := settings.loadOrInstalled()
		if err != nil {
			return err
		}
		bar := newProgress(cmd, 1, "scans")
		group, err := daemon.Submit(cmd.Context(), config, daemon.Submission{Inputs: inputs, Out: out,
			Progress: func(finished, total int) {
				bar.ChangeMax(total)
				bar.Set(finished)
			}})
		bar.Finish()
		if err != nil {
			return err
		}
		if err := printResult(cmd, group, func(w io.Writer) { printGroup(w, group) }); err != nil {
			return err
		}
		for _, scan := range group.Scans {
			if scan.Verdict == verdict.Doubtful || scan.Verdict == verdict.Failed {
				return errNotOK
			}
		}
		return nil
	}
	return cmd
}

func printGroup(out io.Writer, group *daemon.Group) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "SCAN\tVERDICT\tBRAIN (mL)\tMODULARITY\tREASONS")
	cell := func(values map[string]float64, key string, scale float64, layout string) string {
		if value, ok := values[key]; ok {
			return fmt.Sprintf(layout, value*scale)
		}
		return "-"
	}
	for _, scan := range group.Scans {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", printable(scan.Name), scan.Verdict, cell(scan.VolumesMM3, "brain", 0.001, "%.0f"),
			cell(scan.Network, "leiden.q", 1, "%.3f"), strings.Join(scan.Reasons, "; "))
	}
	w.Flush()
	fmt.Fprintf(out, "\nAll volumes and measures are in %s\n", group.Table)
}

// printable keeps a file's name from steering the terminal.
func printable(name string) string {
	if strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}
