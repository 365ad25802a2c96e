package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/nodeward/nodeward/internal/settings"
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
		RunE:  work(func(*cobra.Command) error { return handOver(stateDir, user, group) }),
	}
	command.Flags().StringVar(&stateDir, "state-dir", settings.DefaultStateDir, "the directory to hand over")
	command.Flags().IntVar(&user, "user", servingID, "its new owner")
	command.Flags().IntVar(&group, "group", servingID, "its new group")
	return command
}

// handOver refuses a directory that is in other use, which a slip in the chart's
// stateDir would otherwise give away on every node.
func handOver(dir string, user, group int) error {
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return fmt.Errorf("--state-dir %s: %w", dir, err)
	}
	if int(stat.Uid) != user {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			// A container runtime leaves a directory in place of a missing kubeconfig.
			if entry.Name() != "kubeconfig" || !entry.IsDir() {
				return fmt.Errorf("the state directory belongs to user %d and holds %s: give nodeward one of its own (the chart's stateDir)", stat.Uid, entry.Name())
			}
		}
	}
	if err := os.Chown(dir, user, group); err != nil {
		return fmt.Errorf("%w: this needs root with CAP_CHOWN and, under SELinux, the chart's seLinuxOptions", err)
	}
	return nil
}
