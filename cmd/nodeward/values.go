package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/values"
)

// maxValues is more than Helm can store for a release.
const maxValues = 4 << 20

// valuesFlags are the flags of a command that adds to the user's values file.
type valuesFlags struct {
	path     string
	location values.Location
}

func (f *valuesFlags) add(command *cobra.Command, usage string) {
	command.Flags().StringVar(&f.path, "values", "", usage)
	command.Flags().StringVar(&f.location.Chosen, "values-key", "",
		"in a wrapper chart's values, the key that has nodeward's values, or . for the top level (default: detected)")
}

// read returns nil if the user gave no file.
func (f *valuesFlags) read() (*values.File, error) {
	if f.path == "" {
		return nil, nil
	}
	file, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxValues+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxValues {
		return nil, fmt.Errorf("--values %s: the file is over %d MiB, which is too large for a chart's values",
			f.path, maxValues>>20)
	}
	parsed, err := values.Parse(text, f.location)
	if err != nil {
		return nil, fmt.Errorf("--values %s: %w", f.path, err)
	}
	return parsed, nil
}

// printValues writes the edited values to stdout. On stderr it writes the notes, and then lists the edits.
func printValues(command *cobra.Command, file *values.File, notes []string) error {
	text, err := file.Render()
	if err != nil {
		return err
	}
	say(command, notes...)
	if changes := file.Changes(); len(changes) > 0 {
		say(command, changes...)
	} else {
		say(command, "There was nothing to add to the values, so they are printed as they were.")
	}
	_, err = command.OutOrStdout().Write(text)
	return err
}

// say writes lines for the user to stderr, so that they do not mix with the output.
func say(command *cobra.Command, lines ...string) {
	for _, line := range lines {
		command.PrintErrln("nodeward:", console.Printable(line))
	}
}
