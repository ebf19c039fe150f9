package main

import (
	"github.com/spf13/cobra"

	"atlasd/daemon"
)

func newWorkerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Do a daemon's jobs on one more GPU or machine",
		Long: `Worker joins a daemon's queue and does its jobs until it is stopped. It must see the
scans and the results under the same paths as the daemon does, and it refuses jobs
outside the folders in its own settings. Run one for each GPU, chosen with
CUDA_VISIBLE_DEVICES.`,
		Example: `  CUDA_VISIBLE_DEVICES=1 atlasd worker --config /etc/atlasd/atlasd.toml
  atlasd worker --queue tls://head:4222 --token-file token --ca-file ca.pem \
      --inputs /data/bids --outputs /data/derivatives`,
		Args: cobra.NoArgs,
	}
	settings := newSettingsFlags(cmd, "watch", "out", "state", "queue", "token-file", "ca-file",
		"group", "device", "atlas", "targets", "inputs", "outputs")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := settings.load()
		if err != nil {
			return err
		}
		if config.State == "" && config.Out == "" && config.Queue.URL == "" {
			return usagef("say which daemon to work for, with --config, --state or --queue")
		}
		return daemon.Work(cmd.Context(), config, daemon.Hooks{Log: cmd.ErrOrStderr(), Reload: settings.load})
	}
	return cmd
}
