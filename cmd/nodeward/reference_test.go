package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "write the generated pages of the manual, instead of comparing them")

// requireGenerated fails if the page in docs is not this text. `make generate` writes it instead.
func requireGenerated(t *testing.T, page, text string) {
	text = "<!-- `make generate` writes this page. Do not edit it. -->\n" + text
	path := filepath.Join("..", "..", "docs", page)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	}
	current, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, text, string(current), "run `make generate`")
}

// cell makes text safe for a cell of a Markdown table.
func cell(text string) string {
	return strings.NewReplacer("|", `\|`, "*", `\*`).Replace(text)
}

func TestReferenceOfCommands(t *testing.T) {
	var page strings.Builder
	page.WriteString("# Commands\n\n" + newRoot().Long + "\n\n" +
		"This page has the same text as `nodeward COMMAND --help`. If you link the binary as `kubectl-nodeward` on your\n" +
		"`PATH`, it also works as `kubectl nodeward`. Output has colour on a terminal, unless `NO_COLOR` is set.\n")
	for _, group := range commandGroups() {
		fmt.Fprintf(&page, "\n## %s\n", strings.TrimSuffix(group.title, ":"))
		for _, command := range group.commands {
			describeCommand(&page, command)
		}
	}
	_, connection := splitFlags(newScan())
	fmt.Fprintf(&page, "\n## Connection flags\n\nThese flags work as they do in kubectl:\n\n- `%s`\n",
		strings.Join(connection, "`\n- `"))
	requireGenerated(t, "commands.md", page.String())
}

func describeCommand(page *strings.Builder, command *cobra.Command) {
	fmt.Fprintf(page, "\n### %s\n\n`nodeward %s`\n\n%s\n", command.Name(), command.Use, command.Long)
	if command.Example != "" {
		examples := strings.ReplaceAll("\n"+command.Example, "\n  ", "\n")
		fmt.Fprintf(page, "\n<!-- not run -->\n```sh%s\n```\n", examples)
	}
	own, connection := splitFlags(command)
	if own.HasAvailableFlags() {
		page.WriteString("\n| Flag | Value | Default | Description |\n|---|---|---|---|\n")
	}
	own.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		name := "`--" + f.Name + "`"
		if f.Shorthand != "" {
			name = "`-" + f.Shorthand + "`, " + name
		}
		fallback := ""
		if value := strings.Trim(f.DefValue, "[]"); value != "" {
			fallback = "`" + value + "`"
		}
		kind := strings.NewReplacer("stringArray", "string", "|", ", ").Replace(f.Value.Type())
		fmt.Fprintf(page, "| %s | %s | %s | %s |\n", name, kind, fallback, cell(f.Usage))
	})
	if len(connection) > 0 {
		page.WriteString("\nIt also takes the [connection flags](#connection-flags).\n")
	}
}
