package main

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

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
}

func newScan() *cobra.Command {
	f := &scanFlags{
		output: &choice{value: "text", options: []string{"text", "json", "values"}},
		failOn: &choice{value: string(rbac.Others), options: []string{string(rbac.Others), string(rbac.Cluster)}},
	}
	command := &cobra.Command{
		Use:   "scan",
		Short: "Say how far each token on a node reaches; only reads",
		Long: "Say how far each token on a node reaches: its node, others, or the cluster. It only reads.\n" +
			"The exit code is 1 unless all input was judged, and each DaemonSet's account stays on its node\n" +
			"or is accepted in the chart's values. With -o values it is 0.",
		Args: cobra.NoArgs,
		RunE: work(f.run),
	}
	flags := command.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "rendered manifests to read in place of a cluster: a file, a directory, or - for stdin; may be repeated")
	flags.VarP(f.output, "output", "o", "output format; values prints the chart's, with what is not confined yet in audit")
	f.values.add(command, "with -o values, the file to print with the additions (default: the values in force)")
	flags.StringVar(&f.release, "release", "", "with -o values, the release that they are for, if there are several or it is a further one")
	flags.Var(f.failOn, "fail-on", "the reach that fails; cluster lets others pass once its writes of Nodes are enforced")
	f.connection = addConnectionFlags(command)
	flags.Lookup("namespace").Usage = "with -f, the namespace of objects that name none (default: where their bindings expect them)"
	return command
}

func (f *scanFlags) run(command *cobra.Command) error {
	if f.values.path+f.values.location.Chosen+f.release != "" && f.output.value != "values" {
		return errors.New("--values and --release need -o values; for a file's policies and `accepted` to count, pass the rendered chart with -f")
	}
	s, err := f.read(command)
	if err != nil {
		return err
	}
	v, err := verdict.Judge(s)
	if err != nil {
		return err
	}
	if f.output.value != "values" {
		report := scan.NewReport(v, rbac.Reach(f.failOn.value))
		return cmp.Or(f.output.print(command.OutOrStdout(), report), report.Err())
	}
	return f.draft(command, s, v)
}

func (f *scanFlags) draft(command *cobra.Command, s snapshot.Snapshot, v verdict.Verdict) error {
	for _, unread := range v.Unread {
		// Values that are drafted without the policies in force could undo them.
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
