package main

import (
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// connection is what kubectl's flags say.
type connection struct {
	clientcmd.ClientConfig
	overrides *clientcmd.ConfigOverrides
	command   *cobra.Command
}

func addConnectionFlags(command *cobra.Command) connection {
	loading, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	command.Flags().StringVar(&loading.ExplicitPath, "kubeconfig", "", "path to the kubeconfig file")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(overrides, command.Flags(), names)
	return connection{clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loading, overrides), overrides, command}
}

// use runs the work with a client, and shows its progress meanwhile.
func (c connection) use(work func(cluster.Client) error) error {
	config, err := c.ClientConfig.ClientConfig()
	if err != nil {
		return fmt.Errorf("%w; pass --kubeconfig, or set KUBECONFIG", err)
	}
	progress := console.StartProgress()
	defer progress.Stop()
	client, err := cluster.NewClient(config, c.command.Name(), progress.Say)
	if err != nil {
		return err
	}
	return work(client)
}

// choose returns the choice of releases that --namespace and this name make.
func (c connection) choose(name string) (choice installed.Choice, err error) {
	choice.Name = name
	choice.Namespace, choice.NamespaceGiven, err = c.Namespace()
	return choice, err
}

// withReadRole adds the cure to a refused read.
func withReadRole(err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w; %s", err, cluster.ReadRoleCure)
	}
	return err
}
