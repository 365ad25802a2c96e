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
		Short: "Add what an agent in audit has changed on its Node to your values",
		Long: `Read a log, and add the labels, annotations, taints and conditions that each agent in audit has changed
on its own Node to that agent's "allow" in your values. The log can be the agent's own, which has the
policy's warnings, or the API server's audit log.

The new values go to stdout, and a list of the changes goes to stderr. Nothing is sent to the cluster.
Anyone who can write to a log can forge it, so read the changes before you apply them. An entry that is
being enforced is never widened.`,
		Example: `  # Learn from one agent's own log, and enforce it if it is ready.
  kubectl logs --namespace tools --selector app=tuner --all-containers --tail=-1 >agent.log
  nodeward learn -f agent.log --agent tools_tuner --values values.yaml --enforce >new-values.yaml

  # Learn about all agents from the API server's audit log.
  nodeward learn -f audit.log --values values.yaml >new-values.yaml`,
		Args: cobra.NoArgs,
		RunE: work(f.run),
	}
	flags := command.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", []string{"-"},
		"a log file, a directory of logs, or - for stdin; may be repeated")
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
