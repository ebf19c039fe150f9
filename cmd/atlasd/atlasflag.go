package main

import (
	"github.com/spf13/cobra"

	"atlasd/atlas"
)

const atlasFlagName = "atlas"

// atlasFlag is the --atlas flag of a command that aligns.
type atlasFlag struct{ path string }

func (f *atlasFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.path, atlasFlagName, "", "use the atlas at `PATH` instead of the embedded one: a .gca, an atlas folder or a template")
}

func (f *atlasFlag) load() (*atlas.Atlas, error) {
	if f.path == "" {
		return atlas.Embedded()
	}
	return atlas.Load(f.path)
}
