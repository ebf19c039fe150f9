package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"atlasd/internal/pipeline"
	"atlasd/internal/target"
)

type targetsFlags struct {
	where                   deviceFlag
	atlas                   atlasFlag
	file, from, vendor, out string
	builtin                 bool
}

func newTargetsCommand() *cobra.Command {
	var f targetsFlags
	cmd := &cobra.Command{
		Use:   "targets DIR",
		Short: "Print what to enter on the console for the targets of a result folder",
		Long: `Prints each target's position, orientation and size for Siemens, Philips and GE
consoles, with its tissue fractions and warnings. The result folder is not changed.

--targets places other targets on the same result. --from carries the boxes of an
earlier visit to this scan of the same person, by a rigid alignment of the two.`,
		Example: `  atlasd targets result --vendor siemens
  atlasd targets --builtin > study.toml
  atlasd targets result --targets study.toml --out boxes
  atlasd targets today --from last_visit`,
		Args: func(cmd *cobra.Command, args []string) error {
			if f.builtin {
				return cobra.NoArgs(cmd, args)
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
		RunE: f.run,
	}
	f.where.addTo(cmd)
	f.atlas.addTo(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.file, "targets", "", "place the targets of this TOML `FILE`")
	flags.StringVar(&f.from, "from", "", "carry the targets from the result folder `DIR` of an earlier visit")
	flags.StringVar(&f.vendor, "vendor", "", "print only one console's numbers: `siemens|philips|ge`")
	flags.StringVar(&f.out, "out", "", "also write targets.json, pictures and masks to `DIR`")
	flags.BoolVar(&f.builtin, "builtin", false, "print the built-in targets as a TOML file to edit")
	return cmd
}

func (f *targetsFlags) run(cmd *cobra.Command, args []string) error {
	if f.builtin {
		return printResult(cmd, target.BuiltinFile, func(w io.Writer) { fmt.Fprint(w, target.BuiltinFile) })
	}
	if f.vendor = strings.ToLower(f.vendor); !slices.Contains([]string{"", "siemens", "philips", "ge"}, f.vendor) {
		return usagef("--vendor must be siemens, philips or ge, not %q", f.vendor)
	}
	folder, err := pipeline.OpenFolder(args[0])
	if err != nil {
		return err
	}
	var sheet *target.Sheet
	if f.file == "" && f.from == "" && f.out == "" && folder.Has(pipeline.TargetsFile) {
		sheet, err = target.ReadSheet(folder.Path(pipeline.TargetsFile))
	} else {
		sheet, err = f.aim(cmd, folder)
	}
	if err != nil {
		return err
	}
	return printJudged(cmd, sheet, sheet.Judgement, func(w io.Writer) { printSheet(w, sheet, f.vendor) })
}

// aim works the targets out anew.
func (f *targetsFlags) aim(cmd *cobra.Command, folder *pipeline.Folder) (_ *target.Sheet, err error) {
	request := pipeline.Request{Earlier: f.from}
	if f.file != "" {
		if request.Definitions, err = target.Load(f.file); err != nil {
			return nil, err
		}
	}
	f.atlas.path = cmp.Or(f.atlas.path, folder.Origin["atlas"])
	a, err := f.atlas.load()
	if err != nil {
		return nil, err
	}
	dev, err := f.where.open(cmd)
	if err != nil {
		return nil, err
	}
	defer dev.Close()
	engine := pipeline.NewEngine(dev, a)
	defer engine.Close()
	defer newProgress(cmd, -1, "placing targets").Finish()
	aim, err := engine.Aim(cmd.Context(), folder, request)
	if err != nil {
		return nil, err
	}
	if f.out != "" {
		err = aim.Write(cmd.Context(), f.out)
	}
	return aim.Sheet, err
}

func printSheet(w io.Writer, sheet *target.Sheet, vendor string) {
	for _, warning := range sheet.Warnings {
		fmt.Fprintf(w, "Warning: %s\n", warning)
	}
	var notes []string
	for _, t := range sheet.Targets {
		fmt.Fprintf(w, "\n%s\n", t.Label)
		for i, c := range []target.Console{t.Siemens, t.Philips, t.GE} {
			name := []string{"Siemens", "Philips", "GE"}[i]
			if vendor != "" && !strings.EqualFold(vendor, name) {
				continue
			}
			printConsole(w, name, c)
			if note := name + ": " + c.Note; !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
		if mix := t.Tissue; mix != nil {
			fmt.Fprintf(w, "  Tissue   %.0f%% grey, %.0f%% white, %.0f%% CSF, estimated from the %s\n", 100*mix.Grey, 100*mix.White, 100*mix.CSF, mix.Source)
		}
		for _, warning := range t.Warnings {
			fmt.Fprintf(w, "  Warning  %s\n", warning)
		}
	}
	if len(notes) > 0 {
		fmt.Fprintf(w, "\nMillimetres and degrees. The numbers hold until the head or the table's reference moves.\n%s\n", strings.Join(notes, "\n"))
	}
}

func printConsole(w io.Writer, vendor string, c target.Console) {
	for _, field := range [][2]string{
		{"position", c.Position}, {"orientation", c.Orientation}, {"rotation", c.Rotation},
		{"size", c.Size}, {"slices", c.Slices}, {"start", c.Start}, {"end", c.End},
	} {
		if field[1] != "" {
			fmt.Fprintf(w, "  %-8s %-12s %s\n", vendor, field[0], field[1])
			vendor = ""
		}
	}
}
