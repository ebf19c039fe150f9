package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"atlasd/internal/resultdir"
)

// checkOutput makes the folder of a file that is to be written, so that long work
// does not end with nowhere to go, and refuses a path that would replace an input.
func checkOutput(path string, inputs ...string) error {
	if path == "" {
		return usagef("the output needs a name")
	}
	existing, err := os.Stat(path)
	if err != nil {
		return os.MkdirAll(filepath.Dir(path), 0o777)
	}
	if !existing.Mode().IsRegular() {
		return usagef("the output %s must be an ordinary file", path)
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(info, existing) {
			return usagef("the output %s is also an input", path)
		}
	}
	return nil
}

// warnSetAside names the user's files that made way for the result just written to dir.
func warnSetAside(cmd *cobra.Command, dir string) {
	var written resultdir.Header
	if dir == "" || resultdir.Read(dir, &written) != nil {
		return
	}
	for _, name := range written.SetAside {
		warn(cmd, "a file that had the name of one of the result's is now %s", filepath.Join(dir, name))
	}
}
