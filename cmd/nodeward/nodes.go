package main

import (
	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/nodes"
)

func newNodes() *cobra.Command {
	var release, daemonSet string
	output := newOutputFlag(textAndJSON[nodes.Report]())
	command := &cobra.Command{
		Use:   "nodes",
		Short: "List each node's sidecar, labels and problems",
		Long: `List each Linux Node with the state of its sidecar, the number of the CSI driver's labels on it, and any
problem that keeps a volume from being mounted there. This only reads.`,
		Example: `  # Find out why a pod's volume is not mounted.
  nodeward nodes

  # Print the same in JSON, with every problem.
  nodeward nodes -o json`,
		Args: cobra.NoArgs,
	}
	addReleaseFlags(command, &release, &daemonSet)
	command.Flags().VarP(output, "output", "o", "output format")
	connection := addConnectionFlags(command, releaseNamespaceUsage)
	command.RunE = work(func(command *cobra.Command) error {
		var report nodes.Report
		err := connection.use(func(client cluster.Client) error {
			choice, err := connection.choose(release)
			if err != nil {
				return err
			}
			report, err = nodes.Read(command.Context(), client, choice, daemonSet)
			return withReadRole(err)
		})
		if err != nil {
			return err
		}
		return output.print(command.OutOrStdout(), report)
	})
	return command
}
