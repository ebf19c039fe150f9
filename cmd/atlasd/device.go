package main

import (
	"github.com/spf13/cobra"

	"atlasd/device"
)

// deviceFlag is the --device flag of a command that computes.
type deviceFlag struct{ kind device.Kind }

func (f *deviceFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().TextVar(&f.kind, "device", device.Auto, "where to compute: `auto|gpu|cpu`")
}

// open opens the chosen device, with a warning if auto fell back to the CPU.
func (f *deviceFlag) open(cmd *cobra.Command) (*device.Device, error) {
	dev, err := device.Open(f.kind)
	if err == nil && dev.Fallback() != nil {
		warn(cmd, "using the CPU: %v", dev.Fallback())
	}
	return dev, err
}
