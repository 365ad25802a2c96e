package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/scan"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

type scanFlags struct {
	connection     connection
	output, failOn *choice
	files          []string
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
	flags.VarP(f.output, "output", "o", "output format; values puts what is not confined yet in audit")
	flags.Var(f.failOn, "fail-on", "the reach that fails; cluster lets others pass once its writes of Nodes are enforced")
	f.connection = addConnectionFlags(command)
	flags.Lookup("namespace").Usage = "with -f, the namespace of objects that name none (default: where their bindings expect them)"
	return command
}

func (f *scanFlags) run(command *cobra.Command) error {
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
	for _, unread := range v.Unread {
		// Values that are drafted without the policies in force could undo them.
		if s.Live {
			return errors.New(unread.String())
		}
		command.PrintErrln("nodeward:", console.Printable(unread.String()))
	}
	return scan.Values(s, v).Print(command.OutOrStdout())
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
	manifests, err := snapshot.NewManifests(f.connection.overrides.Context.Namespace)
	if err == nil {
		err = readInputs(command, f.files, manifests)
	}
	if err != nil {
		return s, err
	}
	return manifests.Snapshot()
}
