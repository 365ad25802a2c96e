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
	connection      connection
	output, failOn  *choice
	files           []string
	values, release string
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
	flags.StringVar(&f.values, "values", "", "with -o values, the file to print with the additions (default: the values in force)")
	flags.StringVar(&f.release, "release", "", "with -o values, the release that they are for, if there are several or it is a further one")
	flags.Var(f.failOn, "fail-on", "the reach that fails; cluster lets others pass once its writes of Nodes are enforced")
	f.connection = addConnectionFlags(command)
	flags.Lookup("namespace").Usage = "with -f, the namespace of objects that name none (default: where their bindings expect them)"
	return command
}

func (f *scanFlags) run(command *cobra.Command) error {
	if f.values+f.release != "" && f.output.value != "values" {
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
	// Here a release that does not exist yet is a first install.
	namespace := f.connection.overrides.Context.Namespace
	chosen := slices.DeleteFunc(slices.Clone(s.Releases), func(r installed.Release) bool {
		return f.release != "" && r.Name != f.release || s.Live && namespace != "" && r.Namespace != namespace && len(s.Releases) > 1
	})
	if len(chosen) > 1 {
		return fmt.Errorf("there are %d releases of the chart: say with --release, and if need be --namespace, whose values to print", len(chosen))
	}
	file, err := readValues(s.Chart, f.values)
	if err != nil {
		return err
	}
	draft, err := scan.NewDraft(s, v, append(chosen, installed.Release{})[0], file)
	if err != nil {
		return err
	}
	say(command, draft.Notes...)
	return draft.Print(command.OutOrStdout())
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
