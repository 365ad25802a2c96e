package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/check"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/manifests"
)

type checkFlags struct {
	connection connection
	output     *choice
	options    check.Options

	policy, pre, preUninstall bool
	manifests                 string
}

func newCheck() *cobra.Command {
	f := &checkFlags{output: textOrJSON()}
	command := &cobra.Command{
		Use:   "check",
		Short: "Say whether a release does what its values claim, and how to fix it; changes nothing",
		Args:  cobra.NoArgs,
		RunE:  work(f.run),
	}
	flags := command.Flags()
	flags.BoolVar(&f.policy, "policy", false, "check only that the policies hold, and not the driver's side")
	flags.BoolVar(&f.pre, "pre", false, "check before an install")
	flags.BoolVar(&f.preUninstall, "pre-uninstall", false, "check whether uninstalling is safe")
	flags.DurationVar(&f.options.Wait, "wait", 0, "repeat the checks for this long while one fails, and print only the last result")
	flags.StringVar(&f.manifests, "manifests", "", "with --pre, a file of the rendered chart whose pod is tried (default: the chart's default values)")
	addReleaseFlags(command, &f.options.Name, &f.options.DaemonSet)
	flags.VarP(f.output, "output", "o", "output format")
	f.connection = addConnectionFlags(command)
	command.MarkFlagsMutuallyExclusive("policy", "pre", "pre-uninstall")
	return command
}

func addReleaseFlags(command *cobra.Command, release, daemonSet *string) {
	command.Flags().StringVar(release, "release", "", "the name of one release (default: all in the namespace)")
	command.Flags().StringVar(daemonSet, "daemonset", fluid.DaemonSet, "the name of the CSI DaemonSet")
}

func (f *checkFlags) run(command *cobra.Command) (err error) {
	options := f.options
	switch {
	case f.policy:
		options.Stage = check.PolicyOnly
	case f.pre:
		options.Stage = check.PreInstall
	case f.preUninstall:
		options.Stage = check.PreUninstall
	}
	if f.manifests != "" && !f.pre {
		return errors.New("--manifests is for the checks before an install: add --pre")
	}
	if f.pre {
		if options.Planned, err = f.plannedDaemonSet(); err != nil {
			return fmt.Errorf("--manifests: %w", err)
		}
	}

	var report check.Report
	err = f.connection.use(func(client cluster.Client) (err error) {
		if options.Choice, err = f.connection.choose(options.Name); err == nil {
			report = check.Run(command.Context(), client, options)
		}
		return err
	})
	if err == nil {
		err = f.output.print(command.OutOrStdout(), report)
	}
	if err == nil && !report.OK {
		return errors.New("a check failed")
	}
	return err
}

func (f *checkFlags) plannedDaemonSet() (set appsv1.DaemonSet, err error) {
	var rendered io.ReadCloser
	if f.manifests == "" {
		rendered, err = manifests.FS().Open("install.yaml")
	} else {
		rendered, err = os.Open(f.manifests)
	}
	if err != nil {
		return set, err
	}
	defer rendered.Close()
	return check.PlannedDaemonSet(rendered)
}
