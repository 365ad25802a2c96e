package main

import (
	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/learn"
)

func newLearn() *cobra.Command {
	var files []string
	command := &cobra.Command{
		Use:   "learn",
		Short: "Draft the chart's agents from an audit log",
		Args:  cobra.NoArgs,
		RunE: work(func(command *cobra.Command) error {
			progress := console.StartProgress()
			learner, err := learn.New(progress.Say)
			if err == nil {
				err = readInputs(command, files, learner)
			}
			progress.Stop()
			if err != nil {
				return err
			}
			for _, warning := range learner.Warnings {
				command.PrintErrln("nodeward:", warning)
			}
			values, err := learner.Values()
			if err != nil {
				return err
			}
			if accounts := learner.Unlearned(); len(accounts) > 0 {
				command.PrintErrln("nodeward: the comments name writes that were not learned, and that enforce would deny, by", console.All(accounts))
			}
			return values.Print(command.OutOrStdout())
		}),
	}
	command.Flags().StringArrayVarP(&files, "filename", "f", []string{"-"}, "an audit log: a file, a directory, or - for stdin; may be repeated")
	return command
}
