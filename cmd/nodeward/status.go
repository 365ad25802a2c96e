package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/csi/delegate"
	"github.com/nodeward/nodeward/internal/settings"
	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
)

func newStatus() *cobra.Command {
	var stateDir string
	output := newOutputFlag(printers[*nodewardv1.GetStatusResponse]{"text": printStatus, "json": printStatusAsJSON})
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the state of one sidecar; run it inside that container",
		Long: `Show whether a sidecar is ready, which token it uses, the result of its policy self-test, and which
labels on its Node are in use. It asks the sidecar through its socket, so run it in the sidecar's container.`,
		Example: `  kubectl exec --namespace nodeward-system POD --container nodeward -- nodeward status`,
		Args:    cobra.NoArgs,
		RunE: work(func(command *cobra.Command) error {
			report, err := askSidecar(command.Context(), filepath.Join(stateDir, "nodeward.sock"))
			if err != nil {
				return err
			}
			return output.print(command.OutOrStdout(), report)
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
		return nil, fmt.Errorf("no sidecar answers on %s (%s). "+
			"Run this command in the sidecar's container, or set --state-dir", socket, status.Convert(err).Message())
	}
	return report, nil
}

func printStatusAsJSON(out io.Writer, report *nodewardv1.GetStatusResponse) error {
	_, err := fmt.Fprintln(out, protojson.MarshalOptions{Multiline: true, EmitDefaultValues: true}.Format(report))
	return err
}

func printStatus(out io.Writer, report *nodewardv1.GetStatusResponse) error {
	var page console.Page
	field := func(style console.Style, label, text string) { page.Field(style, label, 18, text) }
	identity := report.GetIdentity()
	field(console.Plain, "Version:", report.GetVersion())
	field(console.Plain, "Node:", identity.GetNodeName())
	field(console.Plain, "Service account:", accountOf(identity.GetUsername()))
	expiry := identity.GetTokenExpiry().AsTime().Format(time.RFC3339)
	field(console.Plain, "Token expires:", expiry+". The kubelet renews it before then.")
	if report.GetReady() {
		field(console.Good, "Ready:", "yes")
	} else {
		field(console.Bad, "Ready:", "no: "+report.GetNotReadyReason())
	}

	selfTest := report.GetProof()
	result := plain(selfTest.GetVerdict(), "VERDICT_")
	if selfTest.GetTime() != nil {
		result += ", as of " + selfTest.GetTime().AsTime().Format(time.RFC3339)
	}
	style := console.Bad
	if selfTest.GetVerdict() == nodewardv1.Proof_VERDICT_ENFORCED {
		style = console.Good
	}
	field(style, "Admission policy:", result)
	field(console.Plain, "Last self-test:", selfTest.GetDetail())

	switch limits := report.GetRestrictions(); {
	case limits == nil:
		field(console.Caution, "Labels:", "Unknown, because the sidecar has not read its Node yet.")
	case limits.GetError() != "":
		field(console.Bad, "Labels:", "None can be added: "+limits.GetError())
	default:
		field(console.Plain, "Labels:", fmt.Sprintf("%d of at most %d", len(report.GetLabels()), limits.GetMaxLabels()))
		field(console.Plain, "Allowed labels:", cmp.Or(strings.Join(limits.GetAllowedLabels(), ", "), "none"))
	}
	printLabels(&page, report)
	_, err := io.WriteString(out, page.String())
	return err
}

func accountOf(username string) string {
	if who, isAccount := serviceaccount.FromUsername(username); isAccount {
		return who.String()
	}
	return username
}

func printLabels(page *console.Page, report *nodewardv1.GetStatusResponse) {
	var rows []console.Row
	for _, label := range report.GetLabels() {
		name := label.GetKey() + "=" + label.GetValue()
		pods := strings.Join(label.GetPodUids(), ",")
		rows = append(rows, console.Row{Cells: []string{name, plain(label.GetUsage(), "USAGE_"), pods}})
	}
	if len(rows) == 0 {
		return
	}
	page.Break()
	page.Table([]string{"LABEL", "USAGE", "POD UIDS"}, rows)
	page.Break()
	page.Text("A label is in use while a pod has its volume mounted, and idle once that has ended. " +
		"Its usage is unknown until the sidecar has seen the volume mounted. None of these needs action.")
}

// plain turns USAGE_IN_USE into "in use".
func plain(enum fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(enum.String(), prefix), "_", " "))
}
