package chart

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestAgentsChangeOnlyThePolicies(t *testing.T) {
	t.Parallel()
	withoutAgents := render(t)
	withAgents := render(t, valuesFlag(t, rig.AllAgents(t, "enforce")))
	require.Equal(t,
		slices.DeleteFunc(withoutAgents, object.isPolicyOrBinding),
		slices.DeleteFunc(withAgents, object.isPolicyOrBinding))
}

func TestAtMostFivePoliciesHoweverManyAgents(t *testing.T) {
	t.Parallel()
	allInAudit := valuesFlag(t, rig.AllAgents(t, "audit"))
	allEnforced := valuesFlag(t, rig.AllAgents(t, "enforce"))
	// The policies are given by the suffix of their name. Helm keeps some of them after an uninstall.
	for name, c := range map[string]struct{ flags, wantKept, wantOthers []string }{
		"every agent is in audit": {
			flags:      []string{allInAudit},
			wantOthers: []string{"", "-audit", "-objects", "-pod-deletion", "-objects-audit"},
		},
		"two agents are enforced": {
			flags:      []string{allInAudit, "--set", "agents.kured.action=enforce,agents.flannel.action=enforce"},
			wantKept:   []string{"", "-objects", "-pod-deletion"},
			wantOthers: []string{"-audit", "-objects-audit"},
		},
		"auditOnly is true": {
			flags:      []string{allEnforced, "--set", "auditOnly=true,unlisted.action=enforce"},
			wantKept:   []string{""},
			wantOthers: []string{"-audit", "-objects", "-pod-deletion", "-objects-audit"},
		},
		"only unlisted is enforced": {
			flags:    []string{"--set", "unlisted.action=enforce"},
			wantKept: []string{""},
		},
	} {
		type renderedObject struct{ kind, name, resourcePolicy string }
		var want, got []renderedObject
		for _, kind := range []string{"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"} {
			for _, suffix := range c.wantKept {
				want = append(want, renderedObject{kind: kind, name: "r-nodeward" + suffix, resourcePolicy: "keep"})
			}
			for _, suffix := range c.wantOthers {
				want = append(want, renderedObject{kind: kind, name: "r-nodeward" + suffix})
			}
		}
		for _, o := range render(t, append(c.flags, "--set", "driver.enabled=false")...) {
			got = append(got, renderedObject{o.Kind, o.Name, o.Annotations["helm.sh/resource-policy"]})
		}
		require.ElementsMatch(t, want, got, name)
	}
}

func TestNullRemovesAnAgent(t *testing.T) {
	t.Parallel()
	kured := valuesFlag(t, "agents: {kured: {profile: kured, action: audit}}")
	require.Equal(t, render(t), render(t, kured, "--set", "agents.kured=null"))
}

func TestAuditWarnsAndOnlyBindingsForNodesLeaveOutKubeSystem(t *testing.T) {
	t.Parallel()
	const values = "agents: {a: {profile: kured, action: enforce}, b: {profile: topolvm, action: audit}}"
	bindings := map[string]string{}
	for _, b := range bindingsOf(t, render(t, valuesFlag(t, values))) {
		selector := cmp.Or(b.Spec.MatchResources, &admissionv1.MatchResources{}).NamespaceSelector
		bindings[b.Name] = fmt.Sprint(b.Spec.ValidationActions, " ", metav1.FormatLabelSelector(selector))
	}
	require.Equal(t, map[string]string{
		"r-nodeward":               "[Deny] kubernetes.io/metadata.name notin (kube-system)",
		"r-nodeward-kubelets":      "[Deny] kubernetes.io/metadata.name notin (kube-system)",
		"r-nodeward-audit":         "[Audit Warn] kubernetes.io/metadata.name notin (kube-system)",
		"r-nodeward-objects":       "[Deny] <none>",
		"r-nodeward-objects-audit": "[Audit Warn] kubernetes.io/metadata.name",
		"r-nodeward-pod-deletion":  "[Deny] kubernetes.io/metadata.name",
	}, bindings)
}

func TestTheRenderedRulesDifferFromTheFilesOnlyByDyn(t *testing.T) {
	t.Parallel()
	var files string
	for _, name := range []string{"account", "restriction", "manager", "metadata"} {
		files += readFile(t, "manifests/chart/files/policy/"+name+"-rules.yaml")
	}
	var want []admissionv1.Validation
	require.NoError(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(files, "variables.", "dyn(variables).")), &want))

	// The policy self-test relies on the order that Precedes describes.
	for i := 1; i < len(want); i++ {
		earlier := policy.RuleIn(want[i-1].Message)
		later := policy.RuleIn(want[i].Message)
		require.True(t, earlier == later || earlier.Precedes(later), "%s must not come before %s", earlier, later)
	}

	const values = "driver.enabled=false,agents.a.profile=flannel,agents.a.action=audit"
	policies := policiesOf(t, render(t, "--set", values))
	require.Len(t, policies, 2)
	for _, rendered := range policies {
		require.Equal(t, want, rendered.Spec.Validations)
	}
}

func TestBadAgentsAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	requireAllRefused(t, anyHelm, []badValues{
		{
			values:    "agents: {a: {profile: kured, action: audit}, b: {profile: kured, action: enforce}}",
			wantError: "kube-system/kured is listed twice, as agents.a and as agents.b",
		},
		{
			values:    "agents: {a: {serviceAccount: {namespace: fluid-system, name: fluid-csi}, action: audit}}",
			wantError: "listed twice, as driver.serviceAccount and as agents.a",
		},
		{
			values:    "agents: {a: {serviceAccount: {namespace: ns, name: r-nodeward}, action: audit}}",
			wantError: "listed twice, as nodeward's own",
		},
		{
			values:    "agents: {a: {profile: kuerd, action: audit}}",
			wantError: `agents.a has the unknown profile "kuerd". Choose one of `,
		},
		{values: "agents: {a: {profile: kuerd, action: audit}}", wantError: " aws-ebs-csi-driver,"},
		{values: "agents: {a: {profile: own-node, action: audit}}", wantError: "agents.a has no service account"},
		{values: "agents: {a: {profile: kured}}", wantError: "action"},
		{values: "agents: {a: {profile: kured, action: warn}}", wantError: "action"},
		{
			values:    "unlisted: {action: audit, except: ['kube-system/*']}",
			wantError: `unlisted.except[0] is "kube-system/*", which is not a service account`,
		},
	})
}

// withAllow returns values in which the agent tuner has these fields in its `allow`.
func withAllow(fields string) string {
	return "agents: {tuner: {serviceAccount: {namespace: tools, name: tuner}, action: audit, allow: {" + fields + "}}}"
}

func TestABadAllowIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	requireAllRefused(t, anyHelm, []badValues{
		{values: withAllow("taints: [a]"), wantError: "taints"},
		{
			values:    withAllow("labels: ['*.example.com/a']"),
			wantError: `agents.tuner.allow.labels contains the malformed pattern "*.example.com/a"`,
		},
		{values: withAllow("addTaints: ['a:NoSchedule']"), wantError: `malformed pattern "a:NoSchedule"`},
		{values: withAllow("annotations: ['a, b']"), wantError: `malformed pattern "a, b"`},
		{values: withAllow("conditions: ['']"), wantError: `malformed pattern ""`},
		{values: withAllow("fields: [providerID]"), wantError: `allow.fields contains "providerID"`},
		{values: withAllow("fields: [spec.taints]"), wantError: "lists of their own"},
		{values: withAllow("dropFields: [spec.podCIDR]"), wantError: "allow.dropFields"},
	})
}

func TestValuesThatAreTooLargeAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	prefixes := strings.Join(rig.Keys("example.com/", 31), "*, ") + "*"
	keys := strings.Join(rig.Keys("example.com/key", 581), ", ")
	allowedLabels := strings.Join(rig.Keys("fluid.io/f-some-namespace-some-dataset-", 100), ", ")
	pools := "restrictions:\n  pools:\n"
	for i := range 30 {
		pools += fmt.Sprintf("    - {nodeSelector: {pool: p%d}, allowedLabels: [%s]}\n", i, allowedLabels)
	}
	requireAllRefused(t, anyHelm, []badValues{
		{values: withAllow("labels: [" + prefixes + "]"), wantError: "agents.tuner. They count as 620 keys"},
		// Fluid's default prefix counts too.
		{values: "driver: {labels: {keys: [" + keys + "]}}", wantError: "driver.labels. They count as 601 keys"},
		{values: pools, wantError: "list fewer restrictions.pools"},
	})
}

func TestABadAcceptedRiskIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	requireAllRefused(t, anyHelm, []badValues{
		{
			values:    "accepted: [{account: kured, reach: others, reason: a}]",
			wantError: `accepted[0].account is "kured", which is not a service account`,
		},
		{values: "accepted: [{account: a/b, reason: a}]", wantError: "accepted[0] has no rights"},
		{values: "accepted: [{account: a/b, rights: [get secrets], reason: a, expires: soon}]", wantError: "expires"},
		{values: "accepted: [{account: a/b, reach: node, reason: a}]", wantError: "reach"},
		{values: "accepted: [{account: a/b, reach: others, reason: ' '}]", wantError: "accepted[0] has no reason"},
		{
			values: `
accepted:
  - {account: a/b, reach: others, reason: a}
  - {account: 'a:b', reach: cluster, reason: a}`,
			wantError: "accepted lists a/b twice",
		},
	})
}

func TestABadDriverIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	const unrestricted = "would leave the permissions that this chart grants on Nodes unrestricted"
	requireAllRefused(t, anyHelm, []badValues{
		{values: "driver: {action: audit}", wantError: unrestricted},
		{values: "{mode: sidecar, driver: {action: audit}}", wantError: unrestricted},
		{values: "{mode: policyOnly, driver: {action: audit, transitionalGrant: true}}", wantError: unrestricted},
		{
			values:    "{driver: {enabled: false}, startupTaint: {key: example.com/not-ready}}",
			wantError: "nothing would remove",
		},
	})
}
