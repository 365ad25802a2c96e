package chart

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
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

func valuesFile(t *testing.T, values string) string {
	file := filepath.Join(t.TempDir(), "values.yaml")
	rig.Replace(t, file, []byte(values))
	return "--values=" + file
}

func names(objects []object) (names []string) {
	for _, o := range objects {
		names = append(names, o.Kind+" "+o.Name+" "+o.Annotations["helm.sh/resource-policy"])
	}
	return names
}

func TestAgentsChangeOnlyThePolicies(t *testing.T) {
	t.Parallel()
	others := func(objects []object) []object {
		return slices.DeleteFunc(objects, func(o object) bool { return strings.HasPrefix(o.Kind, "ValidatingAdmissionPolicy") })
	}
	require.Equal(t, others(render(t)), others(render(t, valuesFile(t, rig.AllAgents(t, "enforce")))))
}

func TestAtMostFivePoliciesHoweverManyAgents(t *testing.T) {
	t.Parallel()
	pairs := func(policies ...string) (names []string) {
		for _, p := range policies {
			names = append(names, "ValidatingAdmissionPolicy r-nodeward"+p, "ValidatingAdmissionPolicyBinding r-nodeward"+p)
		}
		return names
	}
	audited := []string{"--set", "driver.enabled=false", valuesFile(t, rig.AllAgents(t, "audit"))}
	require.ElementsMatch(t, pairs(" ", "-audit ", "-objects ", "-pod-deletion ", "-objects-audit "), names(render(t, audited...)))
	require.ElementsMatch(t, pairs(" keep", "-audit ", "-objects keep", "-pod-deletion keep", "-objects-audit "),
		names(render(t, append(audited, "--set", "agents.kured.action=enforce,agents.flannel.action=enforce")...)))
	require.ElementsMatch(t, pairs(" keep", "-audit ", "-objects ", "-pod-deletion ", "-objects-audit "),
		names(render(t, "--set", "auditOnly=true,driver.enabled=false,unlisted.action=enforce", valuesFile(t, rig.AllAgents(t, "enforce")))))
	require.ElementsMatch(t, pairs(" keep"), names(render(t, "--set", "driver.enabled=false,unlisted.action=enforce")))
	require.Equal(t, render(t), render(t, valuesFile(t, "agents: {kured: {profile: kured, action: audit}}"), "--set", "agents.kured=null"))
}

func TestAuditWarnsAndOnlyBindingsForNodesLeaveOutKubeSystem(t *testing.T) {
	t.Parallel()
	bindings := map[string]string{}
	rendered := render(t, valuesFile(t, "agents: {a: {profile: kured, action: enforce}, b: {profile: topolvm, action: audit}}"))
	for _, b := range all[admissionv1.ValidatingAdmissionPolicyBinding](t, rendered, "ValidatingAdmissionPolicyBinding") {
		selector := cmp.Or(b.Spec.MatchResources, &admissionv1.MatchResources{}).NamespaceSelector
		bindings[b.Name] = fmt.Sprint(b.Spec.ValidationActions, " ", metav1.FormatLabelSelector(selector))
	}
	const spared = " kubernetes.io/metadata.name notin (kube-system)"
	require.Equal(t, map[string]string{
		"r-nodeward": "[Deny]" + spared, "r-nodeward-kubelets": "[Deny]" + spared, "r-nodeward-audit": "[Audit Warn]" + spared,
		"r-nodeward-objects": "[Deny] <none>", "r-nodeward-objects-audit": "[Audit Warn] kubernetes.io/metadata.name",
		"r-nodeward-pod-deletion": "[Deny] kubernetes.io/metadata.name",
	}, bindings)
}

func TestTheRulesAreTheFilesButForDyn(t *testing.T) {
	t.Parallel()
	var file string
	for _, name := range []string{"account", "restriction", "manager", "metadata"} {
		file += string(rig.Must(os.ReadFile(rig.Root(t, "manifests/chart/files/policy", name+"-rules.yaml")))(t))
	}
	var want []admissionv1.Validation
	require.NoError(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(file, "variables.", "dyn(variables).")), &want))
	ruleOf := func(v admissionv1.Validation) policy.Rule {
		name, _, _ := strings.Cut(strings.TrimPrefix(v.Message, "nodeward/"), ":")
		return policy.Rule(name)
	}
	for i, later := range want[1:] {
		require.True(t, ruleOf(want[i]) == ruleOf(later) || ruleOf(want[i]).Precedes(ruleOf(later)), "the proof relies on the rules' order")
	}
	policies := all[admissionv1.ValidatingAdmissionPolicy](t, render(t, "--set", "driver.enabled=false,agents.a.profile=flannel,agents.a.action=audit"), "ValidatingAdmissionPolicy")
	require.Len(t, policies, 2)
	for _, rendered := range policies {
		require.Equal(t, want, rendered.Spec.Validations)
	}
}

func TestBadAgentsAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	tuner := func(allow string) string {
		return "agents: {tuner: {serviceAccount: {namespace: tools, name: tuner}, action: audit, allow: {" + allow + "}}}"
	}
	pools := "restrictions:\n  pools:\n"
	for i := range 30 {
		pools += fmt.Sprintf("    - {nodeSelector: {pool: p%d}, allowedLabels: [%s]}\n", i, strings.Join(rig.Keys("fluid.io/f-some-namespace-some-dataset-", 100), ", "))
	}
	for values, want := range map[string]string{
		"agents: {a: {profile: kured, action: audit}, b: {profile: kured, action: enforce}}":                "kube-system/kured is listed twice, as agents.a and as agents.b",
		"agents: {a: {serviceAccount: {namespace: fluid-system, name: fluid-csi}, action: audit}}":          "listed twice, as driver.serviceAccount and as agents.a",
		"agents: {a: {serviceAccount: {namespace: ns, name: r-nodeward}, action: audit}}":                   "listed twice, as nodeward's own",
		"agents: {a: {profile: kuerd, action: audit}}":                                                      `agents.a has the unknown profile "kuerd". Choose one of aws-ebs-csi-driver,`,
		"agents: {a: {profile: own-node, action: audit}}":                                                   "agents.a has no service account",
		"agents: {a: {profile: kured}}":                                                                     "action",
		"agents: {a: {profile: kured, action: warn}}":                                                       "action",
		"accepted: [{account: kured, reach: others, reason: a}]":                                            `accepted[0].account is "kured", which is not a service account`,
		"accepted: [{account: a/b, reason: a}]":                                                             "accepted[0] has no rights",
		"accepted: [{account: a/b, rights: [get secrets], reason: a, expires: soon}]":                       "expires",
		"accepted: [{account: a/b, reach: node, reason: a}]":                                                "reach",
		"accepted: [{account: a/b, reach: others, reason: ' '}]":                                            "accepted[0] has no reason",
		"accepted: [{account: a/b, reach: others, reason: a}, {account: 'a:b', reach: cluster, reason: a}]": "accepted lists a/b twice",
		"driver: {action: audit}":                                                                           "would leave the permissions that this chart grants on Nodes unrestricted",
		"{mode: sidecar, driver: {action: audit}}":                                                          "would leave the permissions that this chart grants on Nodes unrestricted",
		"{mode: policyOnly, driver: {action: audit, transitionalGrant: true}}":                              "would leave the permissions that this chart grants on Nodes unrestricted",
		"{driver: {enabled: false}, startupTaint: {key: example.com/not-ready}}":                            "nothing would remove",
		tuner("taints: [a]"):                 "taints",
		tuner("labels: ['*.example.com/a']"): `agents.tuner.allow.labels contains the malformed pattern "*.example.com/a"`,
		tuner("addTaints: ['a:NoSchedule']"): `malformed pattern "a:NoSchedule"`,
		tuner("annotations: ['a, b']"):       `malformed pattern "a, b"`,
		tuner("conditions: ['']"):            `malformed pattern ""`,
		tuner("labels: [" + strings.Join(rig.Keys("example.com/", 31), "*, ") + "*]"):              "agents.tuner. They count as 620 keys",
		"driver: {labels: {keys: [" + strings.Join(rig.Keys("example.com/key", 581), ", ") + "]}}": "driver.labels. They count as 601 keys",
		pools: "list fewer restrictions.pools",
	} {
		_, err := template(t, "", rig.Chart(t), valuesFile(t, values))
		require.ErrorContains(t, err, want, values)
	}
}
