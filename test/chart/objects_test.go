package chart

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// withResources returns values in which the enforced agent tools/a has these entries in objects.resources.
func withResources(entries string) string {
	return `
agents:
  a:
    serviceAccount: {namespace: tools, name: a}
    action: enforce
    objects: {resources: {` + entries + `}}
`
}

func TestBadObjectsAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ entries, wantError string }{
		{
			entries:   "DaemonSets.apps: {deny: true}",
			wantError: "agents.a.objects.resources: DaemonSets.apps is not a valid resource name",
		},
		{entries: "apps/v1/daemonsets: {deny: true}", wantError: "is not a valid resource name"},
		{entries: "daemonsets.v1.apps: {deny: true}", wantError: "contains an API version"},
		{entries: "daemonsets: {deny: true}", wantError: "as in daemonsets.apps"},
		{entries: "nodes/proxy: {deny: true}", wantError: "list changes to Nodes in the agent's `allow`"},
		{entries: "tokenreviews.authentication.k8s.io: {deny: true}", wantError: "cannot be relied on"},
		{entries: "pods: true", wantError: "pods"},
		{entries: "pods: {nodeField: spec.nodeName, onlyAnnotations: []}", wantError: "onlyAnnotations"},
		{entries: "pods: {deny: false}", wantError: "sets no limit"},
		{entries: "pods: {deny: true, nodeField: spec.nodeName}", wantError: "keep one"},
		{entries: "'*.example.com': {nodeField: spec.node}", wantError: "can only be denied"},
		{entries: "'*.example.com': {deny: true}, a.example.com: {deny: true}", wantError: "denied as a whole"},
		{entries: "pods: {onlyUnbound: true}", wantError: "does not fit"},
		{entries: "serviceaccounts/token: {nodeField: metadata.name}", wantError: "does not fit"},
		{entries: "pods/eviction: {nodeField: spec.nodeName}", wantError: "does not say which node"},
		{entries: "pods: {nodeLabel: node}", wantError: "must have the nodeField spec.nodeName"},
		{entries: "a.example.com: {nodeField: 'spec.nodes[0]'}", wantError: "malformed nodeField"},
		{entries: "a.example.com: {onlyAnnotations: ['example.com/*']}", wantError: "onlyAnnotations"},
	} {
		requireRefused(t, c.wantError, valuesFlag(t, withResources(c.entries)))
	}
}

func TestThePolicyForObjectsMatchesOnlyTheListedResources(t *testing.T) {
	t.Parallel()
	const values = `
agents:
  a: {profile: kured, action: enforce}
  b: {profile: canal, action: enforce, objects: {action: audit}}
  c: {profile: flannel, action: enforce}
`
	matched := map[string][]string{}
	for _, p := range policiesOf(t, render(t, valuesFlag(t, values))) {
		for _, rule := range p.Spec.MatchConstraints.ResourceRules {
			matched[p.Name] = append(matched[p.Name], rule.Resources...)
		}
	}
	require.Equal(t, []string{"daemonsets/*", "pods/*", "bindings"}, matched["r-nodeward-objects"])
	require.Equal(t, []string{"serviceaccounts/token"}, matched["r-nodeward-objects-audit"])
}

// may returns an RBAC rule. The resources are separated by commas, and the core API group is "".
func may(verb, resources, group string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		Verbs:         []string{verb},
		Resources:     strings.Split(resources, ","),
		APIGroups:     []string{group},
		ResourceNames: names,
	}
}

// reachCase says what the scan must find for the DaemonSet tools/a, under a release with these values.
type reachCase struct {
	values string
	// The service account has the rule, and also the secondRule if that is set.
	rule, secondRule rbacv1.PolicyRule
	// want is "node", or else the reach followed by the cause of the worst permission.
	want string
}

func reachCasesForObjects() []reachCase {
	ownWidgets := withResources("a.example.com: {nodeField: spec.nodeName}")
	ownPods := withResources("pods: {nodeField: spec.nodeName}")
	noPods := withResources("pods: {deny: true}")
	return []reachCase{
		{values: ownWidgets, rule: may("*", "a,a/status", "example.com"), want: "node"},
		{values: ownWidgets, rule: may("*", "a,b", "example.com"), want: "others writes"},
		{values: ownWidgets, rule: may("*", "*", "example.com"), want: "others writes"},
		{
			values: withResources("a.example.com/status: {nodeField: spec.nodeName}"),
			rule:   may("patch", "a", "example.com"),
			want:   "others writes",
		},
		{values: withResources("'*.example.com': {deny: true}"), rule: may("*", "*", "example.com"), want: "node"},
		{
			values: strings.Replace(ownWidgets, "objects: {", "objects: {action: audit, ", 1),
			rule:   may("patch", "a", "example.com"),
			want:   "others writes",
		},
		{values: ownPods, rule: may("*", "pods,pods/status,pods/exec,pods/binding,bindings", ""), want: "node"},
		{values: ownPods, rule: may("create", "pods/eviction", ""), want: "others evictions"},
		{values: noPods, rule: may("create", "pods/eviction", ""), want: "node"},
		{
			values: withResources("daemonsets.apps: {onlyAnnotations: [lock]}"),
			rule:   may("*", "daemonsets", "apps"),
			want:   "others annotations",
		},
		{
			values: withResources("daemonsets.apps: {nodeField: metadata.name}"),
			rule:   may("create", "daemonsets", "apps"),
			want:   "cluster workloads",
		},
		{
			values: withResources("networkpolicies.networking.k8s.io: {nodeField: metadata.name}"),
			rule:   may("create", "networkpolicies", "networking.k8s.io"),
			want:   "others writes",
		},
		{
			values: withResources("leases.coordination.k8s.io: {nodeField: metadata.name}"),
			rule:   may("*", "leases", "coordination.k8s.io"),
			want:   "node",
		},
		{
			values: withResources("leases.coordination.k8s.io: {nodeField: spec.holderIdentity}"),
			rule:   may("*", "leases", "coordination.k8s.io"),
			want:   "others leases",
		},
		{
			values: withResources("resourceslices.resource.k8s.io: {nodeLabel: node}"),
			rule:   may("create", "resourceslices", "resource.k8s.io"),
			want:   "others writes",
		},
		{values: withResources("secrets: {deny: true}"), rule: may("patch", "secrets", ""), want: "cluster secrets"},
		{
			values:     noPods,
			rule:       may("create", "pods", ""),
			secondRule: may("create", "rolebindings", "rbac.authorization.k8s.io"),
			want:       "cluster workloads",
		},
		{
			values:     ownWidgets,
			rule:       may("patch", "a", "example.com"),
			secondRule: may("create", "serviceaccounts/token", "", "a"),
			want:       "others tokens",
		},
	}
}

func reachCasesForTokensAndUnlisted() []reachCase {
	const unlisted = "unlisted: {action: enforce}\n"
	unboundTokens := withResources("serviceaccounts/token: {onlyUnbound: true}")
	patchNodes := may("patch", "nodes", "")
	createOwnToken := may("create", "serviceaccounts/token", "", "a")
	return []reachCase{
		{
			values: unboundTokens + unlisted,
			rule:   may("create", "serviceaccounts/token", "", "b"),
			want:   "others tokens",
		},
		{values: unboundTokens, rule: patchNodes, secondRule: createOwnToken, want: "node"},
		{values: unboundTokens, rule: may("create", "serviceaccounts/token", ""), want: "cluster tokens"},
		{values: unlisted, rule: patchNodes, want: "node"},
		{values: unlisted, rule: patchNodes, secondRule: may("patch", "pods/status", ""), want: "others pod-status"},
		{values: unlisted, rule: patchNodes, secondRule: createOwnToken, want: "others tokens"},
		{values: "unlisted: {action: audit}", rule: patchNodes, want: "others nodes"},
		{values: "unlisted: {action: enforce, except: [tools/a]}", rule: patchNodes, want: "others nodes"},
	}
}

// secondAccount gives the service account tools/b a built-in role with which it may write the status of Nodes.
const secondAccount = `---
kind: ClusterRoleBinding
metadata: {name: b}
roleRef: {name: "system:node-problem-detector"}
subjects: [{kind: ServiceAccount, name: b, namespace: tools}]
`

func TestScanTakesTheRenderedPoliciesIntoAccount(t *testing.T) {
	t.Parallel()
	s := newScanner(t)
	for _, c := range slices.Concat(reachCasesForObjects(), reachCasesForTokensAndUnlisted()) {
		rules := []string{string(rig.Must(json.Marshal(c.rule))(t))}
		if c.secondRule.Verbs != nil {
			rules = append(rules, string(rig.Must(json.Marshal(c.secondRule))(t)))
		}
		manifests := renderText(t, valuesFlag(t, c.values)) + daemonSetWithRole("a", "x", rules...) + secondAccount

		result := s.scan(manifests, "-o", "json")
		var report struct {
			Accounts []struct {
				Reach  string
				Rights []struct{ Cause string }
			}
		}
		require.NoError(t, json.Unmarshal([]byte(result.stdout), &report), result.stderr)
		got := "node"
		if worst := report.Accounts[0]; len(worst.Rights) > 0 {
			got = worst.Reach + " " + worst.Rights[0].Cause
		}
		require.Equal(t, c.want, got, c)
		require.Equal(t, c.want == "node", result.err == nil, c)
	}
}

func TestOnlyTheDeletionOfPodsFailsOpen(t *testing.T) {
	t.Parallel()
	objects := render(t, valuesFlag(t, rig.AllAgents(t, "enforce")))
	var failingOpen []string
	for _, p := range policiesOf(t, objects) {
		if *p.Spec.FailurePolicy == admissionv1.Ignore {
			for _, rule := range p.Spec.MatchConstraints.ResourceRules {
				failingOpen = append(failingOpen, fmt.Sprint(rule.Operations, rule.Resources))
			}
		}
	}
	require.Equal(t, []string{"[DELETE] [pods]"}, failingOpen)

	// Helm writes the bindings in this order, so some policy restricts pod deletions throughout an upgrade from 0.2.0.
	order := bindingNames(t, objects)
	require.Less(t, slices.Index(order, "r-nodeward-pod-deletion"), slices.Index(order, "r-nodeward-objects"))
}
