// Command nodeward labels a Node for its CSI plugin, and helps to hold every node agent to its own Node.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/version"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	os.Exit(run(os.Args[1:]))
}

func run(args []string) int {
	defer klog.Flush()

	root := newRoot()
	root.SetArgs(args)
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if failed, ok := errors.AsType[failure](err); ok {
		if !failed.logged {
			fmt.Fprintln(os.Stderr, "nodeward:", err)
		}
		return exitFailure
	}
	fmt.Fprintf(os.Stderr, "nodeward: %v\nSee '%s --help'.\n", err, command.CommandPath())
	return exitUsage
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "nodeward",
		Short:         "Label a Node for its CSI plugin, and hold node agents to their own Node",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newChart(), newScan(), newLearn(), newCheck(), newNodes(), newServe(), newStatus(), newInject(), newPrepare(), newProbe(), newVersion())
	return root
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Show the version",
		Args:  cobra.NoArgs,
		RunE: work(func(command *cobra.Command) error {
			_, err := fmt.Fprintln(command.OutOrStdout(), "nodeward version", version.String())
			return err
		}),
	}
}

// failure is an error of a command's work, as opposed to one of its usage.
type failure struct {
	error
	logged bool
}

// work adapts a command's body to cobra.
func work(body func(*cobra.Command) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		err := body(command)
		if _, marked := errors.AsType[failure](err); err == nil || marked {
			return err
		}
		return failure{error: err}
	}
}
