package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
)

// maxValues is more than Helm can store of a release.
const maxValues = 4 << 20

// readValues returns nil if there is no path.
func readValues(own chart.Chart, path string) (*chart.Values, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxValues+1))
	if len(text) > maxValues {
		err = fmt.Errorf("it is over %d MiB: pass the chart's values", maxValues>>20)
	}
	var values *chart.Values
	if err == nil {
		values, err = own.ParseValues(text)
	}
	if err != nil {
		return nil, fmt.Errorf("--values %s: %w", path, err)
	}
	return values, nil
}

// say writes what is no part of the output.
func say(command *cobra.Command, lines ...string) {
	for _, line := range lines {
		command.PrintErrln("nodeward:", console.Printable(line))
	}
}
