package integration

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/test/internal/rig"
)

const quickProof = "proof: {interval: 1s}\n"

func awaitDetail(t *testing.T, s *rig.Sidecar, text string) {
	t.Helper()
	rig.Await(t, "a dry run that finds "+text, func() error {
		if detail := s.Status(t).GetProof().GetDetail(); !strings.Contains(detail, text) {
			return fmt.Errorf("the last dry run found: %s", detail)
		}
		return nil
	})
}

// requireUnproven waits for a dry run that finds detail, and shows that it proved nothing.
func requireUnproven(t *testing.T, s *rig.Sidecar, detail string) {
	t.Helper()
	awaitDetail(t, s, detail)
	_, err := s.Get("/readyz")
	require.ErrorContains(t, err, "until the policy self-test has passed")
	rig.Must(s.Get("/healthz"))(t)
	health := rig.Must(healthv1.NewHealthClient(s.Conn).Check(t.Context(), &healthv1.HealthCheckRequest{}))(t)
	require.Equal(t, healthv1.HealthCheckResponse_NOT_SERVING, health.GetStatus())
	requireCode(t, s.Change(t.Context(), rig.Set(owned)), codes.Unavailable, "until the policy self-test has passed")
	require.True(t, apierrors.IsServiceUnavailable(s.Patch(t, rig.Set(owned))))
	require.Zero(t, s.Metric(t, "nodeward_policy_enforced"))
}

// denyWith installs somebody else's policy, which refuses the account when the expression is false.
func denyWith(t *testing.T, account rig.Account, expression, message string) {
	meta, admission := metav1.ObjectMeta{Name: rig.Name("foreign")}, cluster.AdmissionregistrationV1()
	rule := admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"nodes"}}
	rig.Must(admission.ValidatingAdmissionPolicies().Create(t.Context(), &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{
			{RuleWithOperations: admissionv1.RuleWithOperations{Operations: []admissionv1.OperationType{admissionv1.Update}, Rule: rule}},
		}},
		MatchConditions: []admissionv1.MatchCondition{{Name: "account", Expression: fmt.Sprintf("request.userInfo.username == %q", account.Username())}},
		Validations:     []admissionv1.Validation{{Expression: expression, Message: message, Reason: new(metav1.StatusReasonForbidden)}},
	}}, metav1.CreateOptions{}))(t)
	rig.Must(admission.ValidatingAdmissionPolicyBindings().Create(t.Context(), &admissionv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}},
	}, metav1.CreateOptions{}))(t)
	t.Cleanup(func() {
		require.NoError(t, admission.ValidatingAdmissionPolicyBindings().Delete(context.Background(), meta.Name, metav1.DeleteOptions{}))
	})
}

func TestOnlyThisPolicysDenialIsProof(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, quickProof+"rbac: {nodeAccess: false}")
	s := release.NewSidecar(t, binary, cluster.NewNode(t, nil)).Launch(t)
	requireUnproven(t, s, "lacks its RBAC")

	require.NoError(t, cluster.CoreV1().Nodes().Delete(t.Context(), s.Node, metav1.DeleteOptions{}))
	release.Upgrade(t, quickProof)
	requireUnproven(t, s, "not registered")

	release.SetActions(t, admissionv1.Warn)
	cluster.CreateNode(t, s.Node, nil)
	requireUnproven(t, s, "was admitted")

	t.Run("another policy, even with the same words", func(t *testing.T) {
		denyWith(t, release.Account, "false", "nodeward/label-key: no")
		requireUnproven(t, s, "something else denied")
	})

	release.SetActions(t, admissionv1.Deny)
	s.AwaitReady(t)
	require.NoError(t, s.Patch(t, rig.Set(owned)))
	requireLabels(t, s.Node, owned)
}

func TestLosingThePolicyRaisesTheAlarm(t *testing.T) {
	t.Parallel()
	for _, strict := range []bool{false, true} {
		release := cluster.Install(t, fmt.Sprintf("proof: {interval: 1s, strict: %t}", strict))
		s := release.Serve(t, binary, nil)
		probe := func() error {
			_, err := rig.Output(exec.Command(binary, "probe", "--kubeconfig", rig.WriteKubeconfig(t, s.Upstream)))
			return err
		}
		require.NoError(t, probe())

		restore := release.DeleteBinding(t)
		s.AwaitVerdict(t, nodewardv1.Proof_VERDICT_NOT_ENFORCED)
		cluster.AwaitEvent(t, s.Node, "PolicyNotEnforced", "is not restricted")
		require.Zero(t, s.Metric(t, "nodeward_policy_enforced"))
		require.ErrorContains(t, probe(), "was admitted")
		requireCode(t, s.Change(t.Context(), rig.Set("gpu")), codes.PermissionDenied, "not owned")
		if err := s.Change(t.Context(), rig.Set(owned)); strict {
			requireCode(t, err, codes.Unavailable, "proof.strict")
			requireLabels(t, s.Node)
			// Giving up strictness is the way out, and needs no new proof.
			rig.Replace(t, s.SettingsFile, []byte(quickProof))
			rig.Await(t, "the new settings", func() error { return s.Change(t.Context(), rig.Set(owned)) })
		} else {
			require.NoError(t, err)
			requireLabels(t, s.Node, owned)
		}

		restore()
		cluster.AwaitEvent(t, s.Node, "PolicyEnforced", "token is restricted")
		require.NoError(t, s.Change(t.Context(), rig.Set(owned)))
		require.Len(t, cluster.Events(t, s.Node, "PolicyNotEnforced"), 1)
	}
}

func TestAnErrorKeepsTheLastVerdict(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, "proof: {strict: true}")
	s := release.NewSidecar(t, binary, cluster.NewNode(t, nil))
	proxy := s.Interpose(t)
	s.Start(t)
	proxy.Interfere(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) })
	// New settings bring one dry run.
	rig.Replace(t, s.SettingsFile, []byte("proof: {strict: true, interval: 1h}"))
	awaitDetail(t, s, "unavailable")
	require.Equal(t, nodewardv1.Proof_VERDICT_ENFORCED, s.Status(t).GetProof().GetVerdict())
	rig.Must(s.Get("/readyz"))(t)
	rig.Must(s.Get("/healthz"))(t)
}

func TestAVerdictExpiresWhileSomethingElseRefusesFirst(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, quickProof)
	s := release.Serve(t, binary, nil)
	t.Run("with the binding deleted", func(t *testing.T) {
		denyWith(t, release.Account, "!request.dryRun", "no dry runs")
		rig.Until(t, "the other policy", func() bool {
			return rig.PatchLabels(t, release.Bearer(t, s.Node), s.Node, rig.Set(owned), rig.DryRun()) != nil
		})
		require.NoError(t, cluster.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(t.Context(), release.Name, metav1.DeleteOptions{}))
		s.AwaitVerdict(t, nodewardv1.Proof_VERDICT_UNPROVEN)
		cluster.AwaitEvent(t, s.Node, "PolicyNotProven", "no dry runs")
		require.Zero(t, s.Metric(t, "nodeward_policy_enforced"))
		require.NoError(t, s.Change(t.Context(), rig.Set(owned)))
		release.Upgrade(t, quickProof)
	})
	s.AwaitVerdict(t, nodewardv1.Proof_VERDICT_ENFORCED)
}

func TestTheProofMissesNoRuleThatItsTokenCanReach(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, quickProof)
	s := release.Serve(t, binary, nil)
	policies := cluster.AdmissionregistrationV1().ValidatingAdmissionPolicies()
	whole := rig.Must(policies.Get(t.Context(), release.Name, metav1.GetOptions{}))(t).Spec.Validations
	for rule, restrictions := range map[policy.Rule]string{
		policy.Spec: "", policy.Annotations: "", policy.Metadata: "", policy.LabelKey: "", policy.LabelValue: "", policy.ManagedFields: "",
		policy.AllowedLabels: `"nodeward.io/allowed-labels":"fluid.io/f-ml-*"`, policy.MaxLabels: `"nodeward.io/max-labels":"20"`,
	} {
		cluster.PatchNode(t, s.Node, `{"metadata":{"annotations":null}}`)
		cluster.PatchNode(t, s.Node, `{"metadata":{"annotations":{`+restrictions+`}}}`)
		release.SetRules(t, whole, rule)
		awaitDetail(t, s, "got past rule "+string(rule))
		require.Equal(t, nodewardv1.Proof_VERDICT_NOT_ENFORCED, s.Status(t).GetProof().GetVerdict())
		release.SetRules(t, whole, "")
		s.AwaitVerdict(t, nodewardv1.Proof_VERDICT_ENFORCED)
	}
}

func TestAnAlarmOutlastsARestartAndAnotherPolicysDenial(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, quickProof)
	s := release.Serve(t, binary, nil)
	whole := rig.Must(cluster.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(t.Context(), release.Name, metav1.GetOptions{}))(t).Spec.Validations
	release.SetRules(t, whole, policy.ManagedFields)
	awaitDetail(t, s, "past rule managed-fields")

	s.Stop(syscall.SIGKILL)
	require.NoError(t, os.RemoveAll(s.StateDir))
	require.Zero(t, s.Start(t).Metric(t, "nodeward_policy_enforced"))
	t.Run("while another policy denies that dry run", func(t *testing.T) {
		denyWith(t, release.Account, "!dyn(object.metadata).?managedFields.orValue([]).exists(m, m.operation == 'Apply')", "no appliers")
		awaitDetail(t, s, "no appliers")
		require.Equal(t, nodewardv1.Proof_VERDICT_NOT_ENFORCED, s.Status(t).GetProof().GetVerdict())
		require.NoError(t, s.Change(t.Context(), rig.Set(owned)))
	})
	release.SetRules(t, whole, "")
	s.AwaitVerdict(t, nodewardv1.Proof_VERDICT_ENFORCED)
}

func TestIdleLoadIsOneWatchAndOneRoundOfMarkedDryRuns(t *testing.T) {
	t.Parallel()
	s := stock.NewSidecar(t, binary, cluster.NewNode(t, nil))
	s.Flags = []string{"--kubelet-dir", rig.TempDir(t)}
	s.Start(t)
	// Changes to the Node must reach it through the watch, and cause no request.
	for _, key := range rig.Keys("fluid.io/f-", 5) {
		cluster.Label(t, s.Node, rig.Set(key))
	}
	rig.Until(t, "the labels to show", func() bool { return len(s.Status(t).GetLabels()) == 5 })
	rig.Until(t, "the audit log", func() bool { return len(cluster.Audit(t, s.Node)) >= 9 })

	var requests []string
	for _, event := range cluster.Audit(t, s.Node) {
		requests = append(requests, event.Verb+" "+event.ObjectRef.Resource)
		require.True(t, strings.HasPrefix(event.UserAgent, "nodeward/"), event.UserAgent)
		switch event.Verb {
		case "patch":
			require.Contains(t, event.RequestURI, "?dryRun=All&fieldManager=nodeward-probe")
			require.Equal(t, http.StatusForbidden, event.ResponseStatus.Code)
		case "watch":
			require.Equal(t, s.Node, event.ObjectRef.Name)
		}
	}
	require.ElementsMatch(t, append(slices.Repeat([]string{"patch nodes"}, 6), "get nodes", "watch nodes", "create events"), requests)
}
