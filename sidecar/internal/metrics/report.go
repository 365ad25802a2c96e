package metrics

import (
	"context"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/internal/version"
	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/sidecar/internal/identity"
	"github.com/nodeward/nodeward/sidecar/internal/nodeview"
	"github.com/nodeward/nodeward/sidecar/internal/proof"
	"github.com/nodeward/nodeward/sidecar/internal/writer"
)

// scanTimeout limits how long a status report waits for PersistentVolumes, so that it works while the API server hangs.
const scanTimeout = 2 * time.Second

// Reporter collects the sidecar's status from its parts.
type Reporter struct {
	Identity *identity.Identity
	Prover   *proof.Prover
	View     *nodeview.View
	Settings *settings.Live
	Writer   *writer.Writer
	Ready    func() error
}

// Status describes the sidecar as it is now.
func (r *Reporter) Status(ctx context.Context) *nodewardv1.GetStatusResponse {
	claims := r.Identity.Claims()
	notReady := r.Ready()
	report := &nodewardv1.GetStatusResponse{
		Version: version.String(),
		Identity: &nodewardv1.Identity{
			NodeName:    claims.Node,
			Username:    claims.Username,
			TokenExpiry: timestamppb.New(claims.Expiry),
		},
		Ready:          notReady == nil,
		NotReadyReason: status.Convert(notReady).Message(),
		Proof:          describeSelfTest(r.Prover.State()),
	}
	node, _ := r.View.Current()
	if node == nil {
		return report
	}
	limits := policy.NewRules(r.Settings.Get()).Restrictions(node)
	report.Restrictions = &nodewardv1.Restrictions{
		MaxLabels:     int32(limits.MaxLabels),
		AllowedLabels: limits.AllowedLabels,
		Error:         status.Convert(limits.Unreadable).Message(),
	}

	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	for _, owned := range r.Writer.Labels(ctx) {
		label := &nodewardv1.Label{
			Key:     owned.Key,
			Value:   owned.Value,
			Usage:   nodewardv1.Label_USAGE_UNKNOWN,
			PodUids: owned.Pods,
		}
		if len(owned.Pods) > 0 {
			label.Usage = nodewardv1.Label_USAGE_IN_USE
		} else if owned.Idle {
			label.Usage = nodewardv1.Label_USAGE_IDLE
		}
		report.Labels = append(report.Labels, label)
	}
	return report
}

func describeSelfTest(state proof.State) *nodewardv1.Proof {
	described := &nodewardv1.Proof{Verdict: nodewardv1.Proof_VERDICT_UNPROVEN, Detail: state.Detail}
	switch state.Verdict {
	case proof.Enforced:
		described.Verdict = nodewardv1.Proof_VERDICT_ENFORCED
	case proof.NotEnforced:
		described.Verdict = nodewardv1.Proof_VERDICT_NOT_ENFORCED
	}
	if !state.Time.IsZero() {
		described.Time = timestamppb.New(state.Time)
	}
	return described
}
