package main

import (
	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

func newChart() *cobra.Command {
	return &cobra.Command{
		Use:   "chart DIR",
		Short: "Write nodeward's Helm chart into a new directory",
		Long: `Write the Helm chart that belongs to this version of nodeward into a new or empty directory.

The subdirectory extras gets the files that go with the chart: values for Fluid, a read-only role,
examples, and plain manifests for an install without Helm.`,
		Example: `  # Write the chart, and install it.
  nodeward chart ./chart
  helm upgrade --install nodeward ./chart --namespace nodeward-system --create-namespace --values values.yaml`,
		Args: cobra.ExactArgs(1),
		RunE: work(func(command *cobra.Command) error {
			return chart.Write(command.Flags().Arg(0))
		}),
	}
}
