package main

import (
	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

func newChart() *cobra.Command {
	return &cobra.Command{
		Use:   "chart DIR",
		Short: "Write the Helm chart of this release into a new directory",
		Args:  cobra.ExactArgs(1),
		RunE: work(func(command *cobra.Command) error {
			return chart.Write(command.Flags().Arg(0))
		}),
	}
}
