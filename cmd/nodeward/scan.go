package main

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/accepted"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/scan"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// valuesOutput is the one output that is not a format of the report: it edits the user's values instead.
const valuesOutput = "values"

type scanFlags struct {
	connection     connection
	output, failOn *choice
	files          []string
	values         valuesFlags
	release        string
	options        scan.Options
}

const scanHelp = `Show what an attacker who takes over one node can do with each DaemonSet's service account token.
The scan only reads. It reads the cluster, or rendered manifests if you pass -f.

With no argument, it prints a summary. With NAMESPACE/NAME, it shows each risky RBAC permission of
that service account, with its fix.

The exit code is 0 if all the input was read, and no DaemonSet's service account has a permission that
goes beyond its own node, other than those that you list in the value "accepted". With -o values,
-o accepted or -o patch, scan prints a draft for you to apply, and the verdicts do not affect the exit code.`

const scanExamples = `  # Scan the current cluster.
  nodeward scan

  # Show one service account in detail.
  nodeward scan kube-system/kured

  # Scan a chart before you install it.
  helm template kured kubereboot/kured --namespace kube-system | nodeward scan -f -

  # Print your values file, with an entry in audit for each agent that it lacks.
  nodeward scan -o values --values values.yaml

  # Print the known fixes for the agents' roles, as Kustomize patches.
  nodeward scan -o patch

  # Accept today's risks in a file. Fill in its reasons, and the scan then fails only for new ones.
  nodeward scan -f rendered -o accepted >accepted.yaml
  nodeward scan -f rendered --values accepted.yaml`

func newScan() *cobra.Command {
	var outputs []string
	for _, format := range scan.Formats() {
		outputs = append(outputs, format.Name)
	}
	f := &scanFlags{
		output: newChoice(append(outputs, valuesOutput)...),
		failOn: newChoice(string(rbac.Others), string(rbac.Cluster)),
	}
	command := &cobra.Command{
		Use:     "scan [NAMESPACE/NAME]",
		Short:   "Show what each DaemonSet's token can do beyond its own node",
		Long:    scanHelp,
		Example: scanExamples,
		Args:    f.parseArguments,
		RunE:    work(f.run),
	}
	flags := command.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", nil,
		"read rendered manifests instead of a cluster: a file, a directory, or - for stdin; may be repeated")
	flags.VarP(f.output, "output", "o", "what to print; accepted prints the entries that make the scan pass, "+
		"patch prints Kustomize patches for the agents' roles, and values prints Helm values for nodeward's chart")
	flags.BoolVar(&f.options.ShowAll, "all", false, "also list the service accounts that no DaemonSet uses")
	f.values.add(command, "your values file, to take \"accepted\" from; -o values prints it whole with the additions "+
		"(default: the installed values)")
	flags.StringVar(&f.release, "release", "",
		"with -o values, the Helm release that the values are for, if there are several or you are adding one")
	flags.Var(f.failOn, "fail-on", "the lowest reach that fails the scan; with cluster, a service account whose "+
		"reach is others passes, unless it can still write other Nodes")
	flags.BoolVar(&f.options.AllowNoDaemonSets, "allow-no-daemonsets", false,
		"with -f, pass even if the input has no DaemonSet; for a pipeline that scans every chart separately")
	flags.StringVar(&f.options.RequiredRelease, "require-release", "",
		"also fail if a policy of this Helm release of nodeward is missing or has been edited")
	f.connection = addConnectionFlags(command,
		"with -f, the namespace for objects that have none (default: the one that their bindings refer to)")
	return command
}

func (f *scanFlags) parseArguments(command *cobra.Command, arguments []string) error {
	if err := cobra.MaximumNArgs(1)(command, arguments); err != nil || len(arguments) == 0 {
		return err
	}
	if f.output.value == valuesOutput {
		return errors.New("-o values is about all service accounts, so it takes no argument")
	}
	who, isAccount := serviceaccount.Parse(arguments[0])
	if !isAccount {
		return fmt.Errorf("%q is not a service account. Write it as NAMESPACE/NAME, or use -f to scan a file",
			arguments[0])
	}
	f.options.Only = &who
	return nil
}

func (f *scanFlags) run(command *cobra.Command) error {
	if f.release != "" && f.output.value != valuesOutput {
		return errors.New("--release works only with -o values. The scan itself counts the policies of every release")
	}
	s, err := f.read(command)
	if err != nil {
		return err
	}
	if f.output.value == valuesOutput {
		return f.draftValues(command, s)
	}
	return f.printReport(command, s)
}

func (f *scanFlags) printReport(command *cobra.Command, s snapshot.Snapshot) (err error) {
	options := f.options
	options.FailOn = rbac.Reach(f.failOn.value)
	options.Command = f.commandLine(command)
	options.Gate = verdict.GateOfReleases(s, time.Now())
	if err := f.takeValuesFile(&options); err != nil {
		return err
	}
	report, err := scan.NewReport(s, options)
	if err != nil {
		return err
	}
	formats := scan.Formats()
	format := formats[slices.IndexFunc(formats, func(format scan.Format) bool { return format.Name == f.output.value })]
	notes, err := format.Print(report, command.OutOrStdout())
	say(command, notes...)
	if format.IsDraft {
		return err
	}
	return cmp.Or(err, report.Err())
}

// takeValuesFile puts `accepted` from the user's values file, if there is one, in place of that of the releases.
func (f *scanFlags) takeValuesFile(options *scan.Options) error {
	file, err := f.values.read()
	if file == nil || err != nil {
		return err
	}
	options.ValuesFile = f.values.path
	options.ValuesHaveAgents = len(file.Given.Agents) > 0
	if options.Gate.Accepted, err = accepted.FromValues(file.Given.Accepted); err != nil {
		return fmt.Errorf("--values %s: %w", f.values.path, err)
	}
	return nil
}

// commandLine returns the command with the flags that choose its input. It leaves out credentials.
func (f *scanFlags) commandLine(command *cobra.Command) string {
	words := strings.Fields(command.CommandPath())
	for _, file := range f.files {
		words = append(words, "-f", file)
	}
	for _, name := range []string{"kubeconfig", "context", "namespace", "values", "values-key"} {
		if flag := command.Flags().Lookup(name); flag.Changed {
			words = append(words, "--"+name, flag.Value.String())
		}
	}
	return shellescape.QuoteCommand(words)
}

func (f *scanFlags) draftValues(command *cobra.Command, s snapshot.Snapshot) error {
	for _, unread := range s.Unread {
		// Values that are drafted without seeing the installed policies could undo them.
		if s.Live {
			return errors.New(unread.String())
		}
		say(command, unread.String())
	}
	v, err := verdict.Judge(s, verdict.GateOfReleases(s, time.Now()))
	if err != nil {
		return err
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
	if len(s.Releases) == 0 {
		return installed.Release{}, nil
	}
	// For manifests, --namespace is only the default for objects that have none, so it chooses no release.
	choice := installed.Choice{Name: f.release}
	if s.Live {
		var err error
		if choice, err = f.connection.choose(f.release); err != nil {
			return installed.Release{}, err
		}
	}
	if choice.NamesNewRelease(s.Releases) {
		say(command, "No installed release matches, so these values are for an additional release. "+
			"Do not apply them to an installed one: "+installed.Describe(s.Releases)+".")
		return installed.Release{}, nil
	}
	return choice.One(s.Releases)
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
