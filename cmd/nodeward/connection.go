package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// connection contains the values of kubectl's connection flags.
type connection struct {
	config    clientcmd.ClientConfig
	overrides *clientcmd.ConfigOverrides
	command   *cobra.Command
}

// connectionAnnotation marks the flags that the help lists apart from a command's own.
const connectionAnnotation = "nodeward.io/connection"

// addConnectionFlags adds kubectl's flags. What --namespace means depends on the command, so the caller describes it.
func addConnectionFlags(command *cobra.Command, namespaceUsage string) connection {
	loading := clientcmd.NewDefaultClientConfigLoadingRules()
	overrides := &clientcmd.ConfigOverrides{}
	flags := pflag.NewFlagSet("connection", pflag.ContinueOnError)
	flags.StringVar(&loading.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "the path of the kubeconfig file")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(overrides, flags, names)
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name == clientcmd.FlagNamespace {
			flag.Usage = namespaceUsage
		} else {
			flag.Annotations = map[string][]string{connectionAnnotation: nil}
		}
	})
	command.Flags().AddFlagSet(flags)
	return connection{
		config:    clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loading, overrides),
		overrides: overrides,
		command:   command,
	}
}

// use runs the work with a client, and shows its progress meanwhile.
func (c connection) use(work func(cluster.Client) error) error {
	config, err := c.config.ClientConfig()
	if err != nil {
		return fmt.Errorf("cannot tell which cluster to use (%w). Pass --kubeconfig, or set KUBECONFIG", err)
	}
	progress := console.StartProgress()
	defer progress.Stop()
	client, err := cluster.NewClient(config, c.command.Name(), progress.Say)
	if err != nil {
		return err
	}
	return work(client)
}

// wasGiven reports whether the command line has the connection flag with this name.
func (c connection) wasGiven(flag string) bool { return c.command.Flags().Changed(flag) }

// choose returns the criteria for selecting a release, from --namespace and the given release name.
func (c connection) choose(name string) (choice installed.Choice, err error) {
	choice.Name = name
	choice.Namespace, choice.NamespaceGiven, err = c.config.Namespace()
	return choice, err
}

// withReadRole adds the fix to the error of a read that RBAC has refused.
func withReadRole(err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w. %s", err, cluster.ReadRoleFix)
	}
	return err
}
