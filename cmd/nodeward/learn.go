package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/learn"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/values"
)

type learnFlags struct {
	files   []string
	values  valuesFlags
	agent   string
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
	flags := command.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", []string{"-"}, "a log file, a directory of logs, or - for stdin; may be repeated")
	f.values.add(command, "your values file, which is printed whole with the additions")
	flags.StringVar(&f.agent, "agent", "", "the key in agents of the agent that wrote this log; no other entry changes")
	flags.BoolVar(&f.enforce, "enforce", false, "also set the action to enforce for each agent that is ready")
	return command
}

func (f *learnFlags) run(command *cobra.Command) error {
	options, err := f.options()
	if err != nil {
		return err
	}
	progress := console.StartProgress()
	collector := learn.NewCollector(progress.Say)
	err = readInputs(command, f.files, logReader{collector})
	progress.Stop()
	if err != nil {
		return err
	}
	logs := collector.Logs()
	say(command, logs.Warnings...)
	notes, err := learn.Learn(logs, options)
	if err != nil {
		return err
	}
	return printValues(command, options.Values, notes)
}

func (f *learnFlags) options() (learn.Options, error) {
	options := learn.Options{Agent: f.agent, Enforce: f.enforce, IsUsersFile: f.values.path != ""}
	embedded, err := chart.Load()
	if err != nil {
		return options, err
	}
	options.Profiles = embedded.Profiles
	if options.IsUsersFile {
		options.Values, err = f.values.read()
	} else {
		options.Values, err = values.New(f.values.location)
	}
	if err != nil {
		return options, err
	}
	return options, options.Validate()
}

// logReader reads every file in a directory, because a log may have any name.
type logReader struct{ *learn.Collector }

func (r logReader) AddFound(name string, _ func() (io.ReadCloser, error)) error {
	return readFile(name, r)
}
