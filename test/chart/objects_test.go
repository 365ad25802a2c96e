package chart

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func withResources(resources string) string {
	return "agents: {a: {serviceAccount: {namespace: tools, name: a}, action: enforce, objects: {resources: {" + resources + "}}}}\n"
}

func TestBadObjectsAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		withResources("DaemonSets.apps: {deny: true}"):                                      "agents.a.objects.resources: DaemonSets.apps is not a valid resource name",
		withResources("apps/v1/daemonsets: {deny: true}"):                                   "is not a valid resource name",
		withResources("daemonsets.v1.apps: {deny: true}"):                                   "contains an API version",
		withResources("daemonsets: {deny: true}"):                                           "as in daemonsets.apps",
		withResources("nodes/proxy: {deny: true}"):                                          "list changes to Nodes in the agent's `allow`",
		withResources("tokenreviews.authentication.k8s.io: {deny: true}"):                   "cannot be relied on",
		withResources("pods: true"):                                                         "pods",
		withResources("pods: {nodeField: spec.nodeName, onlyAnnotations: []}"):              "onlyAnnotations",
		withResources("pods: {deny: false}"):                                                "sets no limit",
		withResources("pods: {deny: true, nodeField: spec.nodeName}"):                       "keep one",
		withResources("'*.example.com': {nodeField: spec.node}"):                            "can only be denied",
		withResources("'*.example.com': {deny: true}, a.example.com: {deny: true}"):         "denied as a whole",
		withResources("pods: {onlyUnbound: true}"):                                          "does not fit",
		withResources("serviceaccounts/token: {nodeField: metadata.name}"):                  "does not fit",
		withResources("pods/eviction: {nodeField: spec.nodeName}"):                          "does not say which node",
		withResources("pods: {nodeLabel: node}"):                                            "must have the nodeField spec.nodeName",
		withResources("a.example.com: {nodeField: 'spec.nodes[0]'}"):                        "malformed nodeField",
		withResources("a.example.com: {onlyAnnotations: ['example.com/*']}"):                "onlyAnnotations",
		"agents: {a: {profile: kured, action: audit, allow: {fields: [providerID]}}}":       `allow.fields contains "providerID"`,
		"agents: {a: {profile: kured, action: audit, allow: {fields: [spec.taints]}}}":      "lists of their own",
		"agents: {a: {profile: kured, action: audit, allow: {dropFields: [spec.podCIDR]}}}": "allow.dropFields",
		"unlisted: {action: audit, except: ['kube-system/*']}":                              `unlisted.except[0] is "kube-system/*", which is not a service account`,
	} {
		_, err := template(t, "", rig.Chart(t), valuesFile(t, values))
		require.ErrorContains(t, err, want, values)
	}
}

func TestTheObjectsPolicyMatchesOnlyWhatIsNamed(t *testing.T) {
	t.Parallel()
	matched := map[string][]string{}
	values := "agents: {a: {profile: kured, action: enforce}, b: {profile: canal, action: enforce, objects: {action: audit}}, c: {profile: flannel, action: enforce}}"
	for _, p := range all[admissionv1.ValidatingAdmissionPolicy](t, render(t, valuesFile(t, values)), "ValidatingAdmissionPolicy") {
		for _, rule := range p.Spec.MatchConstraints.ResourceRules {
			matched[p.Name] = append(matched[p.Name], rule.Resources...)
		}
	}
	require.Equal(t, []string{"daemonsets/*", "pods/*", "bindings"}, matched["r-nodeward-objects"])
	require.Equal(t, []string{"serviceaccounts/token"}, matched["r-nodeward-objects-audit"])
}

func TestScanCountsWhatTheChartRenders(t *testing.T) {
	t.Parallel()
	binary := rig.Nodeward(t, false)
	const (
		tied, denied, annotations = "{nodeField: spec.nodeName}", "{deny: true}", "{onlyAnnotations: [lock]}"
		unlisted                  = "unlisted: {action: enforce}\n"
	)
	for _, c := range []struct{ values, rules, want string }{
		{withResources("a.example.com: " + tied), "* a,a/status example.com", "node"},
		{withResources("a.example.com: " + tied), "* a,b example.com", "others writes"},
		{withResources("a.example.com: " + tied), "* * example.com", "others writes"},
		{withResources("a.example.com/status: " + tied), "patch a example.com", "others writes"},
		{withResources("'*.example.com': " + denied), "* * example.com", "node"},
		{strings.Replace(withResources("a.example.com: "+tied), "objects: {", "objects: {action: audit, ", 1), "patch a example.com", "others writes"},
		{withResources("pods: " + tied), "* pods,pods/status,pods/exec,pods/binding,bindings", "node"},
		{withResources("pods: " + tied), "create pods/eviction", "others evictions"},
		{withResources("pods: " + denied), "create pods/eviction", "node"},
		{withResources("daemonsets.apps: " + annotations), "* daemonsets apps", "others annotations"},
		{withResources("daemonsets.apps: {nodeField: metadata.name}"), "create daemonsets apps", "cluster workloads"},
		{withResources("networkpolicies.networking.k8s.io: {nodeField: metadata.name}"), "create networkpolicies networking.k8s.io", "others writes"},
		{withResources("leases.coordination.k8s.io: {nodeField: metadata.name}"), "* leases coordination.k8s.io", "node"},
		{withResources("leases.coordination.k8s.io: {nodeField: spec.holderIdentity}"), "* leases coordination.k8s.io", "others leases"},
		{withResources("resourceslices.resource.k8s.io: {nodeLabel: node}"), "create resourceslices resource.k8s.io", "others writes"},
		{withResources("serviceaccounts/token: {onlyUnbound: true}") + unlisted, "create serviceaccounts/token core b", "others tokens"},
		{withResources("secrets: " + denied), "patch secrets", "cluster secrets"},
		{withResources("pods: " + denied), "create pods; create rolebindings rbac.authorization.k8s.io", "cluster workloads"},
		{withResources("a.example.com: " + tied), "patch a example.com; create serviceaccounts/token core a", "others tokens"},
		{withResources("serviceaccounts/token: {onlyUnbound: true}"), "patch nodes; create serviceaccounts/token core a", "node"},
		{withResources("serviceaccounts/token: {onlyUnbound: true}"), "create serviceaccounts/token", "cluster tokens"},
		{unlisted, "patch nodes", "node"},
		{unlisted, "patch nodes; patch pods/status", "others pod-status"},
		{unlisted, "patch nodes; create serviceaccounts/token core a", "others tokens"},
		{"unlisted: {action: audit}", "patch nodes", "others nodes"},
		{"unlisted: {action: enforce, except: [tools/a]}", "patch nodes", "others nodes"},
	} {
		input := rig.Must(template(t, "", rig.Chart(t), valuesFile(t, c.values)))(t) + `
---
{kind: DaemonSet, metadata: {name: a, namespace: tools}, spec: {template: {spec: {serviceAccountName: a, containers: [{image: x}]}}}}
---
{kind: ClusterRoleBinding, metadata: {name: a}, roleRef: {name: a}, subjects: [{kind: ServiceAccount, name: a, namespace: tools}]}
---
{kind: ClusterRoleBinding, metadata: {name: b}, roleRef: {name: "system:node-problem-detector"}, subjects: [{kind: ServiceAccount, name: b, namespace: tools}]}
---
kind: ClusterRole
metadata: {name: a}
rules:
`
		for rule := range strings.SplitSeq(c.rules, ";") {
			f := append(strings.Fields(strings.NewReplacer(",", `","`).Replace(rule)), "", "")
			input += fmt.Sprintf("- {verbs: [\"%s\"], resources: [\"%s\"], apiGroups: [\"%s\"], resourceNames: [%s]}\n", f[0], f[1], strings.TrimPrefix(f[2], "core"), f[3])
		}
		scan := exec.Command(binary, "scan", "-o", "json", "-f", "-")
		scan.Stdin = strings.NewReader(input)
		out, err := rig.Output(scan)
		var report struct {
			Accounts []struct {
				Name, Reach string
				Rights      []struct{ Cause string }
			}
		}
		require.NoError(t, json.Unmarshal([]byte(out), &report), err)
		got := "node"
		if worst := report.Accounts[0]; len(worst.Rights) > 0 {
			got = worst.Reach + " " + worst.Rights[0].Cause
		}
		require.Equal(t, c.want, got, c)
		require.Equal(t, c.want == "node", err == nil, c)
	}
}

func TestOnlyTheDeletionOfPodsFailsOpen(t *testing.T) {
	t.Parallel()
	objects := render(t, valuesFile(t, rig.AllAgents(t, "enforce")))
	var failingOpen []string
	for _, p := range all[admissionv1.ValidatingAdmissionPolicy](t, objects, "ValidatingAdmissionPolicy") {
		if *p.Spec.FailurePolicy == admissionv1.Ignore {
			for _, rule := range p.Spec.MatchConstraints.ResourceRules {
				failingOpen = append(failingOpen, fmt.Sprint(rule.Operations, rule.Resources))
			}
		}
	}
	require.Equal(t, []string{"[DELETE] [pods]"}, failingOpen)

	// Helm writes the bindings in this order, so an upgrade from 0.2.0 leaves no gap.
	bindings := all[admissionv1.ValidatingAdmissionPolicyBinding](t, objects, "ValidatingAdmissionPolicyBinding")
	var order []string
	for _, b := range bindings {
		order = append(order, b.Name)
	}
	require.Less(t, slices.Index(order, "r-nodeward-pod-deletion"), slices.Index(order, "r-nodeward-objects"))
}
