package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

func newDoctorCommand() *cobra.Command {
	var where deviceFlag
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say which device atlasd would use, and why",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dev, err := where.open(cmd)
			if err != nil {
				return err
			}
			defer dev.Close()
			result := map[string]string{"device": string(dev.Kind()), "hardware": dev.String()}
			return printResult(cmd, result, func(w io.Writer) { fmt.Fprintln(w, dev) })
		},
	}
	where.addTo(cmd)
	return cmd
}
