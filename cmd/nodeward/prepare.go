package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// servingID is the user and group of the image.
const servingID = 65532

func newPrepare() *cobra.Command {
	var stateDir string
	var user, group int
	command := &cobra.Command{
		Use:   "prepare",
		Short: "Hand the state directory to the serving user (the chart's init container)",
		Args:  cobra.NoArgs,
		RunE: work(func(*cobra.Command) error {
			if err := os.Chown(stateDir, user, group); err != nil {
				return fmt.Errorf("%w: this needs root with CAP_CHOWN and, under SELinux, the chart's seLinuxOptions", err)
			}
			return nil
		}),
	}
	command.Flags().StringVar(&stateDir, "state-dir", defaultStateDir, "the directory to hand over")
	command.Flags().IntVar(&user, "user", servingID, "its new owner")
	command.Flags().IntVar(&group, "group", servingID, "its new group")
	return command
}
