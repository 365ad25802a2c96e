package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/nodeward/nodeward/csi/delegate"
	"github.com/nodeward/nodeward/internal/settings"
	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
)

func newStatus() *cobra.Command {
	var stateDir string
	output := textOrJSON()
	command := &cobra.Command{
		Use:   "status",
		Short: "Show a running sidecar's identity, policy status and labels",
		Args:  cobra.NoArgs,
		RunE: work(func(command *cobra.Command) error {
			report, err := askSidecar(command.Context(), filepath.Join(stateDir, "nodeward.sock"))
			if err != nil {
				return err
			}
			if output.value == "json" {
				_, err = fmt.Fprintln(command.OutOrStdout(), protojson.MarshalOptions{Multiline: true, EmitDefaultValues: true}.Format(report))
				return err
			}
			return printStatus(command.OutOrStdout(), report)
		}),
	}
	command.Flags().StringVar(&stateDir, "state-dir", settings.DefaultStateDir, "the sidecar's state directory")
	command.Flags().VarP(output, "output", "o", "output format")
	return command
}

func askSidecar(ctx context.Context, socket string) (*nodewardv1.GetStatusResponse, error) {
	conn, err := delegate.Dial(socket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	report, err := nodewardv1.NewNodewardClient(conn).GetStatus(ctx, &nodewardv1.GetStatusRequest{})
	if err != nil {
		return nil, fmt.Errorf("no sidecar answers on %s; run this in its container, or set --state-dir: %s", socket, status.Convert(err).Message())
	}
	return report, nil
}

func printStatus(out io.Writer, report *nodewardv1.GetStatusResponse) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { fmt.Fprintln(table, strings.Join(cells, "\t")) }
	id, proof := report.GetIdentity(), report.GetProof()
	row("Version:", report.GetVersion())
	row("Node:", id.GetNodeName())
	row("Identity:", id.GetUsername()+", token valid until "+id.GetTokenExpiry().AsTime().Format(time.RFC3339))
	if report.GetReady() {
		row("Ready:", "yes")
	} else {
		row("Ready:", "no: "+report.GetNotReadyReason())
	}
	verdict := plain(proof.GetVerdict(), "VERDICT_")
	if proof.GetTime() != nil {
		verdict += " as of " + proof.GetTime().AsTime().Format(time.RFC3339)
	}
	row("Policy:", verdict)
	row("Last dry run:", proof.GetDetail())
	switch limits := report.GetRestrictions(); {
	case limits == nil:
		row("Labels:", "unknown: the Node has not been seen")
	case limits.GetError() != "":
		row("Labels:", "none may be added: "+limits.GetError())
	default:
		row("Labels:", fmt.Sprintf("%d of at most %d; allowed: [%s]", len(report.GetLabels()), limits.GetMaxLabels(), strings.Join(limits.GetAllowedLabels(), ", ")))
	}
	if len(report.GetLabels()) > 0 {
		row()
		row("LABEL", "USAGE", "PODS")
	}
	for _, label := range report.GetLabels() {
		row(label.GetKey()+"="+label.GetValue(), plain(label.GetUsage(), "USAGE_"), strings.Join(label.GetPodUids(), ","))
	}
	return table.Flush()
}

// plain turns USAGE_IN_USE into "in use".
func plain(enum fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(enum.String(), prefix), "_", " "))
}
