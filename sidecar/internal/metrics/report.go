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
	"github.com/nodeward/nodeward/sidecar/internal/selftest"
	"github.com/nodeward/nodeward/sidecar/internal/writer"
)

// labelsTimeout limits how long a status report waits for PersistentVolumes, so that the report is ready
// even while the API server hangs.
const labelsTimeout = 2 * time.Second

// Reporter collects the sidecar's status from its parts.
type Reporter struct {
	Identity *identity.Identity
	SelfTest *selftest.Tester
	View     *nodeview.View
	Settings *settings.Live
	Writer   *writer.Writer
	Ready    func() error
}

// Status describes the sidecar as it is now.
func (r *Reporter) Status(ctx context.Context) *nodewardv1.GetStatusResponse {
	claims := r.Identity.Claims()
	notReadyErr := r.Ready()
	report := &nodewardv1.GetStatusResponse{
		Version: version.String(),
		Identity: &nodewardv1.Identity{
			NodeName:    claims.Node,
			Username:    claims.Username,
			TokenExpiry: timestamppb.New(claims.Expiry),
		},
		Ready:          notReadyErr == nil,
		NotReadyReason: status.Convert(notReadyErr).Message(),
		Proof:          describeSelfTest(r.SelfTest.State()),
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

	ctx, cancel := context.WithTimeout(ctx, labelsTimeout)
	defer cancel()
	for _, label := range r.Writer.Labels(ctx) {
		report.Labels = append(report.Labels, describeLabel(label))
	}
	return report
}

func describeLabel(label writer.Label) *nodewardv1.Label {
	usage := nodewardv1.Label_USAGE_UNKNOWN
	if len(label.Pods) > 0 {
		usage = nodewardv1.Label_USAGE_IN_USE
	} else if label.Idle {
		usage = nodewardv1.Label_USAGE_IDLE
	}
	return &nodewardv1.Label{Key: label.Key, Value: label.Value, Usage: usage, PodUids: label.Pods}
}

func describeSelfTest(state selftest.State) *nodewardv1.Proof {
	described := &nodewardv1.Proof{Verdict: nodewardv1.Proof_VERDICT_UNPROVEN, Detail: state.Detail}
	switch state.Verdict {
	case selftest.Enforced:
		described.Verdict = nodewardv1.Proof_VERDICT_ENFORCED
	case selftest.NotEnforced:
		described.Verdict = nodewardv1.Proof_VERDICT_NOT_ENFORCED
	}
	if !state.Time.IsZero() {
		described.Time = timestamppb.New(state.Time)
	}
	return described
}
