package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	options []string
}

// newChoice returns a choice whose default is the first option.
func newChoice(options ...string) *choice {
	return &choice{value: options[0], options: options}
}

func (c *choice) String() string { return c.value }

func (c *choice) Type() string { return strings.Join(c.options, "|") }

func (c *choice) Set(value string) error {
	value = strings.ToLower(value)
	if !slices.Contains(c.options, value) {
		return fmt.Errorf("use %s", strings.Join(c.options, " or "))
	}
	c.value = value
	return nil
}

// printers has a command's function for printing its report in each output format, by the format's name.
type printers[Report any] map[string]func(out io.Writer, report Report) error

// textAndJSON returns the printers for a report that can write itself as text.
func textAndJSON[Report interface{ Print(io.Writer) error }]() printers[Report] {
	return printers[Report]{
		"text": func(out io.Writer, report Report) error { return report.Print(out) },
		"json": console.PrintJSON[Report],
	}
}

// outputFlag is the flag --output. It accepts exactly the formats that have a printer.
type outputFlag[Report any] struct {
	*choice
	printers printers[Report]
}

// newOutputFlag takes printers that include the default format, which is text.
func newOutputFlag[Report any](p printers[Report]) outputFlag[Report] {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(name string) bool { return name == "text" })
	return outputFlag[Report]{choice: newChoice(append([]string{"text"}, others...)...), printers: p}
}

func (f outputFlag[Report]) print(out io.Writer, report Report) error {
	return f.printers[f.value](out, report)
}
