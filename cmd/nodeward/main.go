// Command nodeward labels a Node for its CSI plugin, and helps to restrict every node agent to its own node.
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
	fmt.Fprintf(os.Stderr, "nodeward: %v\nRun '%s --help' for examples and flags.\n", err, command.CommandPath())
	return exitUsage
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "nodeward",
		Short: "Limit each node agent's token to its own node",
		Long: `nodeward labels a Node on behalf of its CSI plugin, such as Fluid's, and restricts the tokens of other
node agents with admission policies. Its goal is that no token on a node allows more than that node's
kubelet is allowed.

The exit code is 0 for success, 1 for a failure, and 2 for wrong usage.`,
		Example: `  # See what each DaemonSet's token can do beyond its own node. This only reads.
  nodeward scan

  # Write the Helm chart into the directory ./chart.
  nodeward chart ./chart`,
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	for _, group := range commandGroups() {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(newVersion())
	root.SetUsageFunc(printUsage)
	return root
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Show the version",
		Example: "  nodeward version",
		Args:    cobra.NoArgs,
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
