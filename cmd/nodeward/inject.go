package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/inject"
)

func newInject() *cobra.Command {
	var options inject.Options
	command := &cobra.Command{
		Use:   "inject --image IMAGE",
		Short: "Add the sidecar to Fluid's manifests, from stdin to stdout",
		Args:  cobra.NoArgs,
		RunE: work(func(command *cobra.Command) error {
			options.Image = strings.TrimSpace(options.Image)
			manifests, err := inject.Stream(command.InOrStdin(), options)
			if err != nil {
				return err
			}
			_, err = command.OutOrStdout().Write(manifests)
			return err
		}),
	}
	flags := command.Flags()
	flags.StringVar(&options.Image, "image", "", "nodeward's image")
	flags.StringVar(&options.DaemonSet, "daemonset", fluid.DaemonSet, "the name of the CSI DaemonSet")
	flags.BoolVar(&options.Mounts, "mounts", true, "let the sidecar follow the pods' mounts")
	_ = command.MarkFlagRequired("image") // It fails only for a flag that is not defined.
	return command
}
