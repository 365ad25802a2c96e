package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/sidecar"
)

func newProbe() *cobra.Command {
	var config sidecar.Config
	command := &cobra.Command{
		Use:   "probe",
		Short: "Prove once that the policy confines this pod's token (the chart's `helm test`)",
		Args:  cobra.NoArgs,
		RunE: work(func(command *cobra.Command) error {
			if err := sidecar.Probe(command.Context(), config); err != nil {
				return err
			}
			_, err := fmt.Fprintln(command.OutOrStdout(), "The policy denied a forbidden dry run.")
			return err
		}),
	}
	addIdentityFlags(command.Flags(), &config)
	return command
}
