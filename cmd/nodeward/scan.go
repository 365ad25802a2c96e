package main

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/scan"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

type scanFlags struct {
	connection     connection
	output, failOn *choice
	files          []string
	values         valuesFlags
	release        string
	all            bool
	// only is the service account that the argument names, or nil.
	only *cluster.Account
}

func newScan() *cobra.Command {
	f := &scanFlags{
		output: &choice{value: "text", options: []string{"text", "json", "values"}},
		failOn: &choice{value: string(rbac.Others), options: []string{string(rbac.Others), string(rbac.Cluster)}},
	}
	command := &cobra.Command{
		Use:   "scan [NAMESPACE/NAME]",
		Short: "Show what each DaemonSet's token can do beyond its own node",
		Long: `Show what an attacker who takes over one node can do with each DaemonSet's service account token.
The scan only reads. It reads the cluster, or rendered manifests if you pass -f.

With no argument, it prints a summary. With NAMESPACE/NAME, it shows each risky RBAC permission of
that service account, with its fix.

The exit code is 0 if all the input was read, and every DaemonSet's service account is limited to its
own node or is listed in the chart's value "accepted". With -o values, the verdicts do not affect it.`,
		Example: `  # Scan the current cluster.
  nodeward scan

  # Show one service account in detail.
  nodeward scan kube-system/kured

  # Scan a chart before you install it.
  helm template kured kubereboot/kured --namespace kube-system | nodeward scan -f -

  # Print your values file, with an entry in audit for each agent that it lacks.
  nodeward scan -o values --values values.yaml`,
		Args: f.parseArguments,
		RunE: work(f.run),
	}
	flags := command.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", nil,
		"read rendered manifests instead of a cluster: a file, a directory, or - for stdin; may be repeated")
	flags.VarP(f.output, "output", "o", "what to print; values prints Helm values for nodeward's chart")
	flags.BoolVar(&f.all, "all", false, "also list the service accounts that no DaemonSet uses")
	f.values.add(command, "with -o values, your values file, which is printed whole with the additions (default: the installed values)")
	flags.StringVar(&f.release, "release", "",
		"with -o values, the Helm release that the values are for, if there are several or you are adding one")
	flags.Var(f.failOn, "fail-on", "the lowest reach that fails the scan; with cluster, a service account whose reach is "+
		"others passes, unless it can still write other Nodes")
	f.connection = addConnectionFlags(command,
		"with -f, the namespace for objects that have none (default: the one that their bindings refer to)")
	return command
}

func (f *scanFlags) parseArguments(command *cobra.Command, arguments []string) error {
	if err := cobra.MaximumNArgs(1)(command, arguments); err != nil || len(arguments) == 0 {
		return err
	}
	if f.output.value == "values" {
		return errors.New("-o values is about all service accounts, so it takes no argument")
	}
	name := strings.TrimPrefix(strings.TrimSpace(arguments[0]), "system:serviceaccount:")
	parts := strings.FieldsFunc(name, func(r rune) bool { return r == '/' || r == ':' })
	if len(parts) != 2 {
		return fmt.Errorf("%q is not a service account. Write it as NAMESPACE/NAME, or use -f to scan a file", arguments[0])
	}
	f.only = &cluster.Account{Namespace: parts[0], Name: parts[1]}
	return nil
}

func (f *scanFlags) run(command *cobra.Command) error {
	if f.values.path+f.values.location.Chosen+f.release != "" && f.output.value != "values" {
		return errors.New("--values and --release work only with -o values. To scan as if your values were installed, " +
			"render nodeward's chart with them, and pass the result with -f")
	}
	s, err := f.read(command)
	if err != nil {
		return err
	}
	v, err := verdict.Judge(s)
	if err != nil {
		return err
	}
	if f.output.value == "values" {
		return f.draft(command, s, v)
	}
	options := scan.Options{FailOn: rbac.Reach(f.failOn.value), Only: f.only, ShowAll: f.all, Command: f.commandLine(command)}
	report, err := scan.NewReport(v, options)
	if err != nil {
		return err
	}
	return cmp.Or(f.output.print(command.OutOrStdout(), report), report.Err())
}

// commandLine returns the command with the flags that choose its input. It leaves out credentials.
func (f *scanFlags) commandLine(command *cobra.Command) string {
	words := strings.Fields(command.CommandPath())
	for _, file := range f.files {
		words = append(words, "-f", file)
	}
	for _, name := range []string{"kubeconfig", "context", "namespace"} {
		if flag := command.Flags().Lookup(name); flag.Changed {
			words = append(words, "--"+name, flag.Value.String())
		}
	}
	return shellescape.QuoteCommand(words)
}

func (f *scanFlags) draft(command *cobra.Command, s snapshot.Snapshot, v verdict.Verdict) error {
	for _, unread := range v.Unread {
		// Values that are drafted without seeing the installed policies could undo them.
		if s.Live {
			return errors.New(unread.String())
		}
		say(command, unread.String())
	}
	release, err := f.chooseRelease(command, s)
	if err != nil {
		return err
	}
	f.values.location.Installed = release.ValuesKey
	file, err := f.values.read()
	if err != nil {
		return err
	}
	draft, notes, err := scan.DraftValues(s, v, release, file, f.values.location)
	if err != nil {
		return err
	}
	return printValues(command, draft, notes)
}

// chooseRelease returns the zero value if the values are for a release that is not installed yet.
func (f *scanFlags) chooseRelease(command *cobra.Command, s snapshot.Snapshot) (installed.Release, error) {
	chosen := slices.Clone(s.Releases)
	if f.release != "" {
		chosen = slices.DeleteFunc(chosen, func(r installed.Release) bool { return !r.IsNamed(f.release) })
	}
	if namespace := f.connection.overrides.Context.Namespace; s.Live && namespace != "" && len(s.Releases) > 1 {
		chosen = slices.DeleteFunc(chosen, func(r installed.Release) bool { return r.Namespace != namespace })
	}
	switch {
	case len(chosen) == 1:
		return chosen[0], nil
	case len(chosen) > 1:
		return installed.Release{}, fmt.Errorf("there are several releases of the chart: %s. Choose one with --release, "+
			"and with --namespace if the name is not enough", installed.Describe(chosen))
	case len(s.Releases) > 0:
		say(command, "No installed release matches, so these values are for an additional release. "+
			"Do not apply them to an installed one: "+installed.Describe(s.Releases)+".")
	}
	return installed.Release{}, nil
}

func (f *scanFlags) read(command *cobra.Command) (s snapshot.Snapshot, err error) {
	if len(f.files) == 0 {
		err = f.connection.use(func(client cluster.Client) error {
			live, err := snapshot.FromCluster(command.Context(), client, fluid.DaemonSet)
			s = live.Snapshot
			return withReadRole(err)
		})
		return s, err
	}
	// Parsing YAML makes much garbage, and by default the heap may double before that is collected.
	debug.SetGCPercent(50)
	manifests, err := snapshot.NewManifests(f.connection.overrides.Context.Namespace)
	if err == nil {
		err = readInputs(command, f.files, manifests)
	}
	if err != nil {
		return s, err
	}
	return manifests.Snapshot()
}
