package snapshot_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixture"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/scan"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

func read(defaultNamespace, input string) (snapshot.Snapshot, error) {
	manifests, err := snapshot.NewManifests(defaultNamespace)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	if err := manifests.Add("input", strings.NewReader(input)); err != nil {
		return snapshot.Snapshot{}, err
	}
	return manifests.Snapshot()
}

// report returns the scan's result, because that shows whether the snapshot has what it should.
func report(t *testing.T, defaultNamespace, input string) scan.Report {
	t.Helper()
	s, err := read(defaultNamespace, input)
	require.NoError(t, err, input)
	r, err := scan.NewReport(s, scan.Options{FailOn: rbac.Others, AllowNoDaemonSets: true})
	require.NoError(t, err)
	return r
}

func printAs(format string, r scan.Report) (string, error) {
	i := slices.IndexFunc(scan.Formats(), func(f scan.Format) bool { return f.Name == format })
	var out strings.Builder
	_, err := scan.Formats()[i].Print(r, &out)
	return out.String(), err
}

func TestObjectsWithNoNamespace(t *testing.T) {
	input := fixture.DaemonSet("a") + fixture.Bound("a", "system:node-problem-detector") + `---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: r}
rules: [{apiGroups: [""], resources: [pods/exec], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: r}
roleRef: {kind: Role, name: r}
subjects: [{kind: ServiceAccount, name: a}]
`
	for _, c := range []struct {
		defaultNamespace, wantNamespace string
		wantNodes                       verdict.Restriction
	}{
		{"", "tools", verdict.Unrestricted},
		{"tools", "tools", verdict.Unrestricted},
		{"other", "other", verdict.NoNodeWrites},
	} {
		r := report(t, c.defaultNamespace, input)
		agent := r.Accounts[0]
		require.Equal(t, c.wantNamespace, agent.Namespace)
		require.Equal(t, c.wantNodes, agent.Nodes)
		finding := r.Findings(agent.Account)[0]
		require.Equal(t, "exec", finding.Danger.Name)
		require.Equal(t, c.wantNamespace, finding.Grant.Namespace)
	}
}

func TestABindingToAUserOrAGroupShowsTheNamespace(t *testing.T) {
	for _, subject := range []string{
		"kind: User, name: 'system:serviceaccount:tools:a'",
		"kind: Group, name: 'system:serviceaccounts:tools'",
	} {
		binding := fixture.BoundAs(subject, fixture.Bound("a", "system:node"))
		agent := report(t, "", fixture.DaemonSet("a")+binding).Accounts[0]
		require.Equal(t, "tools/a", agent.String())
		require.Equal(t, verdict.Unrestricted, agent.Nodes)
	}
}

func TestInputThatIsRefused(t *testing.T) {
	helmDryRun := "NAME: a\nLAST DEPLOYED: today\nMANIFEST:\n" + fixture.DaemonSet("a") + "NOTES:\nEnjoy\n"
	withoutSeparators := strings.ReplaceAll(fixture.Granted("a", "patch nodes"), "---\n", "")
	for _, c := range []struct{ input, want string }{
		{"# helm printed nothing\n", "no Kubernetes object"},
		{"kind: ClusterRole\nmetadata: {name: a}\nrules: {verbs: [get]}", "ClusterRole a is malformed"},
		{helmDryRun, "use `helm template`"},
		{withoutSeparators, "put a line with --- between them"},
	} {
		_, err := read("", c.input)
		require.ErrorContains(t, err, c.want)
	}
}

func TestObjectsOfOneNameConflictInAnyOrder(t *testing.T) {
	const bindingThatOnlyWarns = `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: nodeward}
spec: {policyName: nodeward, validationActions: [Warn]}
`
	asJSON := func(input string) string {
		out, err := printAs("json", report(t, "", input))
		require.NoError(t, err)
		return out
	}
	for _, c := range []struct{ first, second, conflict string }{
		{fixture.Agent("patch nodes"), fixture.Agent("get nodes"), "ClusterRole a"},
		{fixture.Agent("patch nodes"), fixture.Workload{Account: "a", Image: "other"}.String(), "DaemonSet a"},
		{fixture.Release(t), bindingThatOnlyWarns, "ValidatingAdmissionPolicyBinding nodeward"},
	} {
		r := report(t, "", c.first+c.second)
		require.Len(t, r.Unread, 1)
		require.Equal(t, c.conflict, r.Unread[0].What)
		require.Equal(t, verdict.Unrestricted, r.Accounts[0].Nodes)
		require.JSONEq(t, asJSON(c.first+c.second), asJSON(c.second+c.first))
		require.JSONEq(t, asJSON(c.first), asJSON(c.first+c.first), "a copy is no conflict")
	}
}

const (
	rulesField = `rules: [{apiGroups: [""], resources: [nodes], verbs: [patch]}]`
	podSpec    = "spec: {containers: [{name: c, image: x}]}"
)

func object(apiVersion, kind, fields string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: x}, %s}\n", apiVersion, kind, fields)
}

func harmlessAgent() string {
	return fixture.DaemonSet("a") + fixture.Bound("a", "system:auth-delegator")
}

func TestWhatCannotBeJudgedFailsTheScan(t *testing.T) {
	inputsByReason := map[string][]string{
		"stands for manifests": {
			object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "spec: {}"),
			object("argoproj.io/v1alpha1", "Application", "spec: {}"),
		},
		"contains a role": {
			object("example.com/v1", "Bundle", "spec: {a: [{b: {permissions: [{"+rulesField+"}]}}]}"),
			object("authorization.openshift.io/v1", "ClusterRole", rulesField),
			"---\nextraObjects: [{kind: Role, " + rulesField + "}]\n",
		},
		"contains a workload": {
			object("example.com/v1", "NodeAgent", "spec: {template: {"+podSpec+"}}"),
			object("example.com/v1", "Deployment", "spec: {pods: [{"+podSpec+"}]}"),
			object("apps/v1", "Daemonset", "spec: {template: {"+podSpec+"}}"),
		},
		"contains a binding": {object("example.com/v1", "AllowList", "spec: {roleRef: {name: edit}}")},
		"contains manifests as text": {
			object("v1", "ConfigMap", fmt.Sprintf("data: {addon: %q}", fixture.DaemonSet("b"))),
		},
		"is not rendered yet": {
			strings.Replace(fixture.Bound("b", "view"), "tools", `"${NAMESPACE}"`, 1),
			strings.Replace(fixture.Bound("b", "view"), "tools", "__NAMESPACE__", 1),
			fixture.Bound("b", "$(ROLE)"),
			fixture.DaemonSet(`"{{ .Values.a }}"`),
			fixture.Granted("b", "$VERB nodes"),
		},
	}
	for reason, inputs := range inputsByReason {
		for _, input := range inputs {
			r := report(t, "", harmlessAgent()+input)
			require.False(t, r.OK(), input)
			require.Contains(t, r.Unread[0].Why, reason, input)
			require.NotEmpty(t, r.Unread[0].Fix)
			require.Equal(t, rbac.Unknown, r.Accounts[0].Reach, "what was not read may grant it anything")
			require.False(t, report(t, "", fixture.Granted("c", "get pods")+input).OK(), "also with no DaemonSet")
		}
	}
}

func TestWhatOnlyResemblesAWorkloadOrARoleIsIgnored(t *testing.T) {
	for _, input := range []string{
		object("example.com/v1", "Fine", "spec: {}"),
		object("monitoring.coreos.com/v1", "ServiceMonitor", "spec: {selector: {}, endpoints: [{port: a}]}"),
		object("monitoring.coreos.com/v1", "PrometheusRule",
			"spec: {groups: [{rules: [{alert: a, expr: '{{ $value }}'}]}]}"),
		object("apiextensions.k8s.io/v1", "CustomResourceDefinition",
			"spec: {schema: {default: {"+rulesField+", "+podSpec+"}}}"),
		object("autoscaling/v2", "HorizontalPodAutoscaler",
			"spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}"),
		object("kyverno.io/v1", "ClusterPolicy",
			"spec: {rules: [{pattern: {spec: {containers: [{name: '*', image: '!*:latest'}]}}}]}"),
	} {
		require.NoError(t, report(t, "", harmlessAgent()+input).Err(), input)
	}
}

func TestWholeObjectsInAnUnknownKindAreJudgedToo(t *testing.T) {
	asListItems := strings.NewReplacer("---\n", "-\n  ", "\n", "\n  ").Replace(fixture.Agent("get secrets"))
	template := "apiVersion: template.openshift.io/v1\nkind: Template\nmetadata: {name: t}\nobjects:\n" +
		strings.ReplaceAll(asListItems, "  -\n", "-\n")
	r := report(t, "", template)
	require.Equal(t, "Template t in input", r.Unread[0].What)
	require.Equal(t, rbac.Cluster, r.Accounts[0].Reach)
	require.Equal(t, "secrets", r.Findings(r.Accounts[0].Account)[0].Danger.Name)
}

func TestATemplateWithMissingNamesIsNotRead(t *testing.T) {
	const daemonSet = "kind: DaemonSet\nmetadata:"
	input := fixture.Agent("get,patch nodes")
	for _, c := range []struct{ rendered, unrendered string }{
		{"ServiceAccount, name: a,", "ServiceAccount, name: null,"},
		{"{kind: ServiceAccount, name: a,", "{name: a,"},
		{`roleRef: {kind: ClusterRole, name: "a"}`, "roleRef: {kind: ClusterRole}"},
		{"kind: ClusterRole\nmetadata: {name: a}", "kind: ClusterRole\nmetadata: {}"},
		{`verbs: ["get","patch"]`, "verbs: null"},
		{daemonSet + " {name: a}", daemonSet + " {name: }"},
		{daemonSet + " {name: a}", daemonSet + "\n  name: a\n  namespace: #@ data.values.namespace"},
	} {
		require.Contains(t, input, c.rendered)
		r := report(t, "", strings.Replace(input, c.rendered, c.unrendered, 1))
		require.Len(t, r.Unread, 1, c)
		require.Contains(t, r.Unread[0].Why, "is not rendered yet")
		require.False(t, r.OK())

		_, err := printAs("accepted", r)
		require.ErrorContains(t, err, "could not be read", "unread input cannot be accepted")
	}
}
