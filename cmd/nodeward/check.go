package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/check"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
)

type checkFlags struct {
	loading   *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
	output    *choice

	pre, preUninstall    bool
	daemonSet, manifests string
}

func newCheck() *cobra.Command {
	f := &checkFlags{loading: clientcmd.NewDefaultClientConfigLoadingRules(), output: textOrJSON()}
	command := &cobra.Command{
		Use:   "check",
		Short: "Say whether the cluster is safe, and how to cure what is not; changes nothing",
		Args:  cobra.NoArgs,
		RunE:  work(f.run),
	}
	flags := command.Flags()
	flags.BoolVar(&f.pre, "pre", false, "check before an install")
	flags.BoolVar(&f.preUninstall, "pre-uninstall", false, "check whether uninstalling is safe")
	flags.StringVar(&f.manifests, "manifests", "", "with --pre, a file of the rendered chart whose pod is tried (default: the chart's default values)")
	flags.StringVar(&f.daemonSet, "daemonset", fluid.DaemonSet, "the name of the CSI DaemonSet")
	flags.VarP(f.output, "output", "o", "output format")
	flags.StringVar(&f.loading.ExplicitPath, "kubeconfig", "", "path to the kubeconfig file")
	connection := clientcmd.RecommendedConfigOverrideFlags("")
	connection.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&f.overrides, flags, connection)
	command.MarkFlagsMutuallyExclusive("pre", "pre-uninstall")
	return command
}

func (f *checkFlags) run(command *cobra.Command) error {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(f.loading, &f.overrides)
	config, err := loader.ClientConfig()
	if err != nil {
		return fmt.Errorf("%w; pass --kubeconfig, or set KUBECONFIG", err)
	}
	options := check.Options{DaemonSet: f.daemonSet}
	if options.Namespace, options.NamespaceGiven, err = loader.Namespace(); err != nil {
		return err
	}
	if f.pre {
		options.Stage = check.PreInstall
	} else if f.preUninstall {
		options.Stage = check.PreUninstall
	}
	if f.manifests != "" {
		if !f.pre {
			return errors.New("--manifests is for the checks before an install: add --pre")
		}
		if options.Manifests, err = os.ReadFile(f.manifests); err != nil {
			return fmt.Errorf("--manifests: %w", err)
		}
	}

	report, err := check.Run(command.Context(), config, options)
	if err != nil {
		return err
	}
	if f.output.value == "json" {
		encoder := json.NewEncoder(command.OutOrStdout())
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		err = report.Print(command.OutOrStdout())
	}
	if err == nil && !report.OK {
		return errors.New("a check failed")
	}
	return err
}
