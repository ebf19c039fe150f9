package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

//go:generate go test -run TestReferenceIsCurrent -update-reference

const referencePath = "../../docs/commands.md"

var updateReference = flag.Bool("update-reference", false, "write docs/commands.md anew")

// reference returns the page that describes every command.
func reference() string {
	root := newRootCommand()
	root.InitDefaultCompletionCmd()
	var page strings.Builder
	fmt.Fprintf(&page, "# Commands\n\n<!-- Made from the commands by `go generate ./cmd/atlasd`. Do not edit. -->\n\n%s\n\n", root.Long)
	page.WriteString("Flags may follow arguments, and `--json` prints a command's result as JSON.\n\n| Command | Purpose |\n|---|---|\n")
	for _, cmd := range root.Commands() {
		fmt.Fprintf(&page, "| [`%s`](#atlasd-%[1]s) | %s |\n", cmd.Name(), cmd.Short)
	}
	for _, cmd := range root.Commands() {
		describeCommand(&page, cmd)
	}
	return page.String()
}

func describeCommand(page *strings.Builder, cmd *cobra.Command) {
	fmt.Fprintf(page, "\n## %s\n\n%s.\n", cmd.CommandPath(), cmd.Short)
	if cmd.Name() == "completion" {
		page.WriteString("\n```\natlasd completion bash|zsh|fish|powershell\n```\n")
		return
	}
	blocks := []string{cmd.Parent().CommandPath() + " " + cmd.Use, cmd.Long}
	if flags := cmd.LocalFlags().FlagUsagesWrapped(110); flags != "" {
		blocks = append(blocks, "Flags:\n"+flags)
	}
	if cmd.Example != "" {
		blocks = append(blocks, "Examples:\n"+cmd.Example)
	}
	page.WriteString("\n```")
	for _, block := range blocks {
		if block != "" {
			fmt.Fprintf(page, "\n%s\n", strings.TrimRight(block, "\n"))
		}
	}
	page.WriteString("```\n")
	for _, sub := range cmd.Commands() {
		describeCommand(page, sub)
	}
}

func TestReferenceIsCurrent(t *testing.T) {
	want := reference()
	if *updateReference {
		if err := os.WriteFile(referencePath, []byte(want), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(referencePath); err != nil || string(got) != want {
		t.Errorf("docs/commands.md is stale (%v): run go generate ./cmd/atlasd", err)
	}
}
