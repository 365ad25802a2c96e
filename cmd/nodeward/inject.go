package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/inject"
)

func newInject() *cobra.Command {
	var options inject.Options
	output := newChoice("manifests", "patch")
	command := &cobra.Command{
		Use:   "inject --image IMAGE",
		Short: "Add the sidecar to Fluid's manifests, for sidecar mode",
		Long: `Read Fluid's manifests from stdin, add nodeward's container to the CSI plugin's DaemonSet, and write them
to stdout. The plugin then uses the kubeconfig that nodeward generates, and its mounts are narrowed so
that it can no longer read the kubelet's keys. You need this only for nodeward's sidecar mode.`,
		Example: `  # Use it as Helm's post-renderer for Fluid.
  helm upgrade fluid fluid/fluid --reuse-values --post-renderer nodeward \
    --post-renderer-args inject --post-renderer-args --image=registry.example.com/nodeward:TAG

  # Print the same change as patches for Kustomize or Flux.
  helm template fluid fluid/fluid | nodeward inject --image registry.example.com/nodeward:TAG -o patch`,
		Args: cobra.NoArgs,
		RunE: work(func(command *cobra.Command) error {
			options.Image = strings.TrimSpace(options.Image)
			render := inject.Stream
			if output.value == "patch" {
				render = inject.Patch
			}
			text, err := render(command.InOrStdin(), options)
			if err != nil {
				return err
			}
			_, err = command.OutOrStdout().Write(text)
			return err
		}),
	}
	flags := command.Flags()
	flags.StringVar(&options.Image, "image", "", "nodeward's image, with its tag or digest (required)")
	flags.StringVar(&options.DaemonSet, "daemonset", fluid.DaemonSet, "the name of the CSI plugin's DaemonSet")
	flags.BoolVar(&options.Mounts, "mounts", true,
		"let the sidecar read the mount table, so that it can protect labels that are in use")
	flags.VarP(output, "output", "o", "what to print; patch is for a kustomization or a Flux HelmRelease")
	_ = command.MarkFlagRequired("image") // It fails only for a flag that is not defined.
	return command
}
