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
		Short: "Test once that the policy restricts this pod's token",
		Long: `Send a forbidden dry-run request with this pod's token, and fail unless the policy denies it. The chart
runs this for "helm test".`,
		Args: cobra.NoArgs,
		RunE: work(func(command *cobra.Command) error {
			if err := sidecar.Probe(command.Context(), config); err != nil {
				return err
			}
			_, err := fmt.Fprintln(command.OutOrStdout(),
				"The policy is in force: it denied a forbidden dry-run request.")
			return err
		}),
	}
	addIdentityFlags(command.Flags(), &config)
	return command
}
