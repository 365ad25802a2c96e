package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/nodeward/nodeward/internal/settings"
)

// servingID is the user ID and the group ID that nodeward's image runs as.
const servingID = 65532

func newPrepare() *cobra.Command {
	var stateDir string
	var user, group int
	command := &cobra.Command{
		Use:   "prepare",
		Short: "Give the state directory to the sidecar's user",
		Long:  `Make the sidecar's user the owner of the state directory. The chart runs this as an init container.`,
		Args:  cobra.NoArgs,
		RunE:  work(func(*cobra.Command) error { return handOver(stateDir, user, group) }),
	}
	command.Flags().StringVar(&stateDir, "state-dir", settings.DefaultStateDir, "the state directory")
	command.Flags().IntVar(&user, "user", servingID, "the user ID of the new owner")
	command.Flags().IntVar(&group, "group", servingID, "the group ID of the new owner")
	return command
}

// handOver changes the owner of the state directory. It refuses a directory that something else uses. Otherwise a
// mistake in the chart's stateDir would give that directory to the sidecar's user on every node.
func handOver(dir string, user, group int) error {
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return fmt.Errorf("cannot read the directory %s, given by --state-dir: %w", dir, err)
	}
	if int(stat.Uid) != user {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			// A container runtime leaves a directory in place of a missing kubeconfig.
			if entry.Name() != "kubeconfig" || !entry.IsDir() {
				return fmt.Errorf("the state directory belongs to user %d and contains %s, so something else uses it. "+
					"Set the chart's stateDir to a directory for nodeward alone", stat.Uid, entry.Name())
			}
		}
	}
	if err := os.Chown(dir, user, group); err != nil {
		return fmt.Errorf("cannot change the owner of the state directory (%w). "+
			"Run this command as root with CAP_CHOWN. Under SELinux, also set the chart's seLinuxOptions", err)
	}
	return nil
}
