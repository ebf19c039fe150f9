package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

const jsonFlag = "json"

// printResult writes a command's result to stdout: as JSON with --json, otherwise through text.
func printResult(cmd *cobra.Command, result any, text func(io.Writer)) error {
	if asJSON, _ := cmd.Flags().GetBool(jsonFlag); !asJSON {
		text(cmd.OutOrStdout())
		return nil
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// warn writes a warning to stderr.
func warn(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintf(cmd.ErrOrStderr(), "atlasd: warning: "+format+"\n", args...)
}

// newProgress returns a bar that shows only when stderr is a terminal.
// With a total of -1 it is a spinner. Finish clears it.
func newProgress(cmd *cobra.Command, total int, description string) *progressbar.ProgressBar {
	stderr, isFile := cmd.ErrOrStderr().(*os.File)
	return progressbar.NewOptions(total,
		progressbar.OptionSetWriter(cmd.ErrOrStderr()),
		progressbar.OptionSetVisibility(isFile && term.IsTerminal(int(stderr.Fd()))),
		progressbar.OptionSetDescription(description),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
}
