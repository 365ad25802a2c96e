package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/learn"
)

type learnFlags struct {
	files   []string
	values  string
	enforce bool
}

func newLearn() *cobra.Command {
	f := &learnFlags{}
	command := &cobra.Command{
		Use:   "learn",
		Short: "Allow what agents in audit have written, from their logs or the audit log",
		Args:  cobra.NoArgs,
		RunE:  work(f.run),
	}
	command.Flags().StringArrayVarP(&f.files, "filename", "f", []string{"-"}, "a log: a file, a directory, or - for stdin; may be repeated")
	command.Flags().StringVar(&f.values, "values", "", "the chart's values, to print whole with the additions")
	command.Flags().BoolVar(&f.enforce, "enforce", false, "also move to enforce each agent that has written, if the values allow all that it wrote")
	return command
}

func (f *learnFlags) run(command *cobra.Command) error {
	own, err := chart.Load()
	if err != nil {
		return err
	}
	file, err := readValues(own, f.values)
	if err != nil {
		return err
	}
	progress := console.StartProgress()
	learner := learn.New(own, file, progress.Say)
	err = readInputs(command, f.files, logs{learner})
	progress.Stop()
	if err != nil {
		return err
	}
	say(command, learner.Warnings...)
	result, err := learner.Values(f.enforce)
	if err != nil {
		return err
	}
	say(command, result.Notes...)
	return result.Print(command.OutOrStdout())
}

// logs reads each file of a directory as if it had been named, since a log may be called anything.
type logs struct{ *learn.Learner }

func (l logs) AddFound(name string, _ func() (io.ReadCloser, error)) error { return readFile(name, l) }
