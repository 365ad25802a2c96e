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

// quickSelfTest is the chart's values with which the sidecar repeats the policy self-test every second.
const quickSelfTest = "proof: {interval: 1s}\n"

// awaitSelfTestDetail waits until the detail of the last policy self-test contains the text.
func awaitSelfTestDetail(t *testing.T, s *rig.Sidecar, text string) {
	t.Helper()
	rig.AwaitText(t, "the detail of the policy self-test", text, func() string {
		return s.Status(t).GetProof().GetDetail()
	})
}

// validationsOf returns the rules of the release's policy.
func validationsOf(t *testing.T, release *rig.Release) []admissionv1.Validation {
	policies := release.AdmissionregistrationV1().ValidatingAdmissionPolicies()
	return rig.Must(policies.Get(t.Context(), release.Name, metav1.GetOptions{}))(t).Spec.Validations
}

// requireUnproven waits for a policy self-test with this detail. The sidecar must then be alive, but refuse changes.
func requireUnproven(t *testing.T, s *rig.Sidecar, detail string) {
	t.Helper()
	awaitSelfTestDetail(t, s, detail)
	_, err := s.Get("/readyz")
	require.ErrorContains(t, err, "until the policy self-test has passed")
	rig.Must(s.Get("/healthz"))(t)
	health := rig.Must(healthv1.NewHealthClient(s.Conn).Check(t.Context(), &healthv1.HealthCheckRequest{}))(t)
	require.Equal(t, healthv1.HealthCheckResponse_NOT_SERVING, health.GetStatus())
	requireCode(t, s.Change(t.Context(), rig.Set(ownedLabel)), codes.Unavailable, "until the policy self-test has passed")
	require.True(t, apierrors.IsServiceUnavailable(s.Patch(t, rig.Set(ownedLabel))))
	require.Zero(t, s.Metric(t, "nodeward_policy_enforced"))
}

// addOtherPolicy installs a policy that is not nodeward's, until the test ends. That policy denies the service
// account's updates of Nodes if the expression is false.
func addOtherPolicy(t *testing.T, account rig.Account, expression, message string) {
	name := rig.Name("foreign")
	cluster.Kubectl(t, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - {name: account, expression: 'request.userInfo.username == %[2]q'}
  validations:
    - {expression: %[3]q, message: %[4]q, reason: Forbidden}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, name, account.Username(), expression, message), "create", "--validate=false", "-f", "-")
	t.Cleanup(func() {
		bindings := cluster.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings()
		require.NoError(t, bindings.Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
}

func TestOnlyADenialByTheReleasesPolicyPassesTheSelfTest(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, quickSelfTest+"rbac: {nodeAccess: false}")
	s := release.NewSidecar(t, binary, cluster.NewNode(t, nil)).Launch(t)
	requireUnproven(t, s, "lacks its RBAC")

	require.NoError(t, cluster.CoreV1().Nodes().Delete(t.Context(), s.Node, metav1.DeleteOptions{}))
	release.Upgrade(t, quickSelfTest)
	requireUnproven(t, s, "not registered")

	release.SetActions(t, admissionv1.Warn)
	cluster.CreateNode(t, s.Node, nil)
	requireUnproven(t, s, "was admitted")

	t.Run("another policy, even with the same words", func(t *testing.T) {
		addOtherPolicy(t, release.Account, "false", "nodeward/label-key: no")
		requireUnproven(t, s, "something else denied")
	})

	release.SetActions(t, admissionv1.Deny)
	s.AwaitReady(t)
	require.NoError(t, s.Patch(t, rig.Set(ownedLabel)))
	requireLabels(t, s.Node, ownedLabel)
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
		if err := s.Change(t.Context(), rig.Set(ownedLabel)); strict {
			requireCode(t, err, codes.Unavailable, "proof.strict")
			requireLabels(t, s.Node)
			// With proof.strict turned off, changes work again, although the self-test still fails.
			rig.Replace(t, s.SettingsFile, []byte(quickSelfTest))
			rig.Await(t, "the new settings", func() error { return s.Change(t.Context(), rig.Set(ownedLabel)) })
		} else {
			require.NoError(t, err)
			requireLabels(t, s.Node, ownedLabel)
		}

		restore()
		cluster.AwaitEvent(t, s.Node, "PolicyEnforced", "token is restricted")
		require.NoError(t, s.Change(t.Context(), rig.Set(ownedLabel)))
		require.Len(t, cluster.Events(t, s.Node, "PolicyNotEnforced"), 1)
	}
}

func TestAnErrorKeepsTheLastVerdict(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, "proof: {strict: true}")
	s := release.NewSidecar(t, binary, cluster.NewNode(t, nil))
	proxy := s.Interpose(t)
	s.Start(t)
	proxy.Interfere(badGateway)
	// A change of the settings makes the sidecar run the self-test once.
	rig.Replace(t, s.SettingsFile, []byte("proof: {strict: true, interval: 1h}"))
	awaitSelfTestDetail(t, s, "unavailable")
	require.Equal(t, nodewardv1.Proof_VERDICT_ENFORCED, s.Status(t).GetProof().GetVerdict())
	rig.Must(s.Get("/readyz"))(t)
	rig.Must(s.Get("/healthz"))(t)
}

func TestAVerdictExpiresWhileSomethingElseRefusesFirst(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, quickSelfTest)
	s := release.Serve(t, binary, nil)
	t.Run("with the binding deleted", func(t *testing.T) {
		addOtherPolicy(t, release.Account, "!request.dryRun", "no dry runs")
		rig.AwaitError(t, "a denial by the other policy", func() error {
			return rig.PatchLabels(t, release.Bearer(t, s.Node), s.Node, rig.Set(ownedLabel), rig.DryRun())
		})
		bindings := cluster.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings()
		require.NoError(t, bindings.Delete(t.Context(), release.Name, metav1.DeleteOptions{}))
		s.AwaitVerdict(t, nodewardv1.Proof_VERDICT_UNPROVEN)
		cluster.AwaitEvent(t, s.Node, "PolicyNotProven", "no dry runs")
		require.Zero(t, s.Metric(t, "nodeward_policy_enforced"))
		require.NoError(t, s.Change(t.Context(), rig.Set(ownedLabel)))
		release.Upgrade(t, quickSelfTest)
	})
	s.AwaitVerdict(t, nodewardv1.Proof_VERDICT_ENFORCED)
}

func TestTheSelfTestCoversEveryRuleThatItsTokenCanBreak(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, quickSelfTest)
	s := release.Serve(t, binary, nil)
	allRules := validationsOf(t, release)
	// Two of the rules can be broken only on a Node that has an annotation.
	for rule, annotation := range map[policy.Rule]string{
		policy.Spec:          "",
		policy.Annotations:   "",
		policy.Metadata:      "",
		policy.LabelKey:      "",
		policy.LabelValue:    "",
		policy.ManagedFields: "",
		policy.AllowedLabels: `"nodeward.io/allowed-labels":"fluid.io/f-ml-*"`,
		policy.MaxLabels:     `"nodeward.io/max-labels":"20"`,
	} {
		cluster.PatchNode(t, s.Node, `{"metadata":{"annotations":null}}`)
		cluster.PatchNode(t, s.Node, `{"metadata":{"annotations":{`+annotation+`}}}`)
		release.SetRules(t, allRules, rule)
		awaitSelfTestDetail(t, s, "got past rule "+string(rule))
		require.Equal(t, nodewardv1.Proof_VERDICT_NOT_ENFORCED, s.Status(t).GetProof().GetVerdict())
		release.SetRules(t, allRules, "")
		s.AwaitVerdict(t, nodewardv1.Proof_VERDICT_ENFORCED)
	}
}

func TestAnAlarmOutlastsARestartAndAnotherPolicysDenial(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, quickSelfTest)
	s := release.Serve(t, binary, nil)
	allRules := validationsOf(t, release)
	release.SetRules(t, allRules, policy.ManagedFields)
	awaitSelfTestDetail(t, s, "past rule managed-fields")

	s.Stop(syscall.SIGKILL)
	require.NoError(t, os.RemoveAll(s.StateDir))
	require.Zero(t, s.Start(t).Metric(t, "nodeward_policy_enforced"))
	t.Run("while another policy denies that dry run", func(t *testing.T) {
		const hasNoApplier = "!dyn(object.metadata).?managedFields.orValue([]).exists(m, m.operation == 'Apply')"
		addOtherPolicy(t, release.Account, hasNoApplier, "no appliers")
		awaitSelfTestDetail(t, s, "no appliers")
		require.Equal(t, nodewardv1.Proof_VERDICT_NOT_ENFORCED, s.Status(t).GetProof().GetVerdict())
		require.NoError(t, s.Change(t.Context(), rig.Set(ownedLabel)))
	})
	release.SetRules(t, allRules, "")
	s.AwaitVerdict(t, nodewardv1.Proof_VERDICT_ENFORCED)
}

func TestIdleLoadIsOneWatchAndOneRoundOfMarkedDryRuns(t *testing.T) {
	t.Parallel()
	s := defaultRelease.NewSidecar(t, binary, cluster.NewNode(t, nil))
	s.Flags = []string{"--kubelet-dir", rig.TempDir(t)}
	s.Start(t)
	// Changes to the Node must reach the sidecar through the watch, and cause no request.
	for _, key := range rig.Keys("fluid.io/f-", 5) {
		cluster.Label(t, s.Node, rig.Set(key))
	}
	rig.AwaitValue(t, "the number of labels in the status", 5, func() int { return len(s.Status(t).GetLabels()) })
	want := append(slices.Repeat([]string{"patch nodes"}, 6), "get nodes", "watch nodes", "create events")
	rig.AwaitAtLeast(t, "the number of audited requests", len(want), func() int { return len(cluster.Audit(t, s.Node)) })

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
	require.ElementsMatch(t, want, requests)
}
