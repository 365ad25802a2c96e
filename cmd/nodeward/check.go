package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/check"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/manifests"
)

type checkFlags struct {
	connection connection
	output     outputFlag[check.Report]

	policy, pre, preUninstall bool
	wait                      time.Duration
	manifests                 string
	release, daemonSet        string
}

func newCheck() *cobra.Command {
	f := &checkFlags{output: newOutputFlag(textAndJSON[check.Report]())}
	command := &cobra.Command{
		Use:   "check",
		Short: "Check that an installation does what its values say",
		Long: `Check that nodeward's policies are in force, that they restrict the service accounts in the values, and
that the CSI driver uses nodeward. Each problem comes with its fix.

The check changes nothing. It tests the policies with dry-run requests, for which it impersonates the
restricted service accounts, so run it as a cluster administrator. The exit code is 1 if a check fails.
Warnings do not affect it.`,
		Example: `  # Check the installation.
  nodeward check

  # After a Helm upgrade, wait until the policies are in force.
  nodeward check --policy --wait 1m

  # Before the first install, check that the cluster is ready for nodeward.
  nodeward check --pre --namespace nodeward-system`,
		Args: cobra.NoArgs,
		RunE: work(f.run),
	}
	flags := command.Flags()
	flags.BoolVar(&f.policy, "policy", false,
		"check only the policies and the agents, and not the CSI driver or the sidecars")
	flags.BoolVar(&f.pre, "pre", false, "check whether the cluster is ready for an install")
	flags.BoolVar(&f.preUninstall, "pre-uninstall", false, "check whether it is safe to uninstall")
	flags.DurationVar(&f.wait, "wait", 0,
		"repeat the checks until they pass or this time is over, and print the last result")
	flags.StringVar(&f.manifests, "manifests", "",
		"with --pre, the rendered chart whose pod is tried in a dry run (default: the chart with its default values)")
	addReleaseFlags(command, &f.release, &f.daemonSet)
	flags.VarP(f.output, "output", "o", "output format")
	f.connection = addConnectionFlags(command, releaseNamespaceUsage)
	command.MarkFlagsMutuallyExclusive("policy", "pre", "pre-uninstall")
	return command
}

const releaseNamespaceUsage = "the namespace of nodeward's Helm release (default: wherever the only release is)"

func addReleaseFlags(command *cobra.Command, release, daemonSet *string) {
	command.Flags().StringVar(release, "release", "",
		"the name of one Helm release of nodeward (default: all in the namespace)")
	command.Flags().StringVar(daemonSet, "daemonset", fluid.DaemonSet, "the name of the CSI plugin's DaemonSet")
}

func (f *checkFlags) run(command *cobra.Command) error {
	options, err := f.options()
	if err != nil {
		return err
	}
	var report check.Report
	err = f.connection.use(func(client cluster.Client) (err error) {
		if options.Choice, err = f.connection.choose(f.release); err != nil {
			return err
		}
		report = check.Run(command.Context(), client, options)
		return nil
	})
	if err != nil {
		return err
	}
	if err := f.output.print(command.OutOrStdout(), report); err != nil {
		return err
	}
	if !report.OK {
		return errors.New("at least one check failed")
	}
	return nil
}

// options returns all the options except the choice of a release, which depends on the kubeconfig.
func (f *checkFlags) options() (options check.Options, err error) {
	if f.manifests != "" && !f.pre {
		return options, errors.New("--manifests works only with the checks before an install. Add --pre")
	}
	options = check.Options{
		Stage:     f.stage(),
		DaemonSet: f.daemonSet,
		Wait:      f.wait,
		ClusterFlags: check.ClusterFlags{
			Context:    f.connection.wasGiven(clientcmd.FlagContext),
			Kubeconfig: f.connection.wasGiven(clientcmd.RecommendedConfigPathFlag),
		},
	}
	if f.pre {
		if options.Planned, err = f.plannedDaemonSet(); err != nil {
			return options, fmt.Errorf("--manifests: %w", err)
		}
	}
	return options, nil
}

func (f *checkFlags) stage() check.Stage {
	switch {
	case f.policy:
		return check.PolicyOnly
	case f.pre:
		return check.PreInstall
	case f.preUninstall:
		return check.PreUninstall
	}
	return check.Installed
}

func (f *checkFlags) plannedDaemonSet() (appsv1.DaemonSet, error) {
	rendered, err := f.openManifests()
	if err != nil {
		return appsv1.DaemonSet{}, err
	}
	defer rendered.Close()
	return check.PlannedDaemonSet(rendered)
}

// openManifests opens the user's file, or else the chart as it renders with its default values.
func (f *checkFlags) openManifests() (io.ReadCloser, error) {
	if f.manifests == "" {
		return manifests.FS().Open("install.yaml")
	}
	return os.Open(f.manifests)
}
