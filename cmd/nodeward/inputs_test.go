package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestObjectsWithNoNamespace(t *testing.T) {
	input := daemonSet("a") + bound("a", "system:node-problem-detector") + `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [{apiGroups: [""], resources: [pods/exec], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: r}, roleRef: {kind: Role, name: r}, subjects: [{kind: ServiceAccount, name: a}]}
`
	for namespace, want := range map[string]string{"": "tools unconfined", "tools": "tools unconfined", "other": "other none"} {
		a := scanOf(t, input, "-n", namespace).Accounts[0]
		require.Equal(t, want, a.Namespace+" "+a.Nodes)
		require.Equal(t, "exec "+a.Namespace, a.Rights[0].Cause+" "+a.Rights[0].Namespace)
	}
}

func TestAnAccountThatIsBoundAsAUserOrInAGroup(t *testing.T) {
	for _, subject := range []string{"User, name: 'system:serviceaccount:tools:a'", "Group, name: 'system:serviceaccounts:tools'"} {
		a := scanOf(t, daemonSet("a")+strings.Replace(bound("a", "system:node"), "ServiceAccount, name: a, namespace: tools", subject, 1)).Accounts[0]
		require.Equal(t, "tools/a unconfined", a.Namespace+"/"+a.Name+" "+a.Nodes)
	}
}

func TestAMissingRoleMayGrantAnything(t *testing.T) {
	a := scanOf(t, daemonSet("a")+bound("a", "elsewhere")).Accounts[0]
	require.Equal(t, "unknown unconfined", a.Reach+" "+a.Nodes)
	require.Equal(t, "missing-role", a.Rights[0].Cause)
	require.Contains(t, a.Rights[0].Cure, "Add the role to the input")
}

func TestInputThatIsRefused(t *testing.T) {
	for input, want := range map[string]string{
		"# helm printed nothing\n":                                                        "no Kubernetes object",
		"kind: ClusterRole\nmetadata: {name: a}\nrules: {verbs: [get]}":                   "ClusterRole a is malformed",
		"NAME: a\nLAST DEPLOYED: today\nMANIFEST:\n" + daemonSet("a") + "NOTES:\nEnjoy\n": "use `helm template`",
		strings.ReplaceAll(granted("a", "patch nodes"), "---\n", ""):                      "put a line with --- between them",
	} {
		_, err := nodeward(input, "scan", "-f", "-")
		require.ErrorContains(t, err, want)
	}
}

func TestObjectsOfOneNameConflictInAnyOrder(t *testing.T) {
	const warning = "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: nodeward}, spec: {policyName: nodeward, validationActions: [Warn]}}\n"
	for _, c := range []struct{ first, second, what string }{
		{daemonSet("a") + granted("a", "patch nodes"), daemonSet("a") + granted("a", "get nodes"), "ClusterRole a"},
		{daemonSet("a") + granted("a", "patch nodes"), running("DaemonSet", "a", "other", ""), "DaemonSet a"},
		{installYAML(t, ""), warning, "ValidatingAdmissionPolicyBinding nodeward"},
	} {
		report := scanOf(t, c.first+c.second)
		require.Equal(t, report, scanOf(t, c.second+c.first))
		require.Len(t, report.Unread, 1)
		require.Equal(t, c.what, report.Unread[0].What)
		require.Equal(t, "unconfined", report.Accounts[0].Nodes)
		require.Equal(t, scanOf(t, c.first), scanOf(t, c.first+c.first), "a copy is no conflict")
	}
}

func TestWhatCannotBeJudgedFailsTheGate(t *testing.T) {
	custom := func(version, kind, body string) string {
		return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: x}, %s}\n", version, kind, body)
	}
	const (
		rules = `rules: [{apiGroups: [""], resources: [nodes], verbs: [patch]}]`
		pod   = "spec: {containers: [{name: c, image: x}]}"
	)
	harmless := daemonSet("a") + bound("a", "system:auth-delegator")
	for input, why := range map[string]string{
		custom("helm.toolkit.fluxcd.io/v2", "HelmRelease", "spec: {}"):                       "stands for manifests",
		custom("argoproj.io/v1alpha1", "Application", "spec: {}"):                            "stands for manifests",
		custom("example.com/v1", "Bundle", "spec: {a: [{b: {permissions: [{"+rules+"}]}}]}"): "contains a role",
		custom("example.com/v1", "NodeAgent", "spec: {template: {"+pod+"}}"):                 "contains a workload",
		custom("example.com/v1", "Deployment", "spec: {pods: [{"+pod+"}]}"):                  "contains a workload",
		custom("example.com/v1", "AllowList", "spec: {roleRef: {name: edit}}"):               "contains a binding",
		custom("authorization.openshift.io/v1", "ClusterRole", rules):                        "contains a role",
		custom("apps/v1", "Daemonset", "spec: {template: {"+pod+"}}"):                        "contains a workload",
		custom("v1", "ConfigMap", fmt.Sprintf("data: {addon: %q}", daemonSet("b"))):          "contains manifests as text",
		"---\nextraObjects: [{kind: Role, " + rules + "}]\n":                                 "contains a role",
		strings.Replace(bound("b", "view"), "tools", `"${NAMESPACE}"`, 1):                    "is not rendered yet",
		strings.Replace(bound("b", "view"), "tools", "__NAMESPACE__", 1):                     "is not rendered yet",
		bound("b", "$(ROLE)"):                        "is not rendered yet",
		daemonSet(`"{{ .Values.a }}"`):               "is not rendered yet",
		granted("b", "$VERB nodes"):                  "is not rendered yet",
		custom("example.com/v1", "Fine", "spec: {}"): "",
		custom("monitoring.coreos.com/v1", "ServiceMonitor", "spec: {selector: {}, endpoints: [{port: a}]}"):                            "",
		custom("monitoring.coreos.com/v1", "PrometheusRule", "spec: {groups: [{rules: [{alert: a, expr: '{{ $value }}'}]}]}"):           "",
		custom("apiextensions.k8s.io/v1", "CustomResourceDefinition", "spec: {schema: {default: {"+rules+", "+pod+"}}}"):                "",
		custom("autoscaling/v2", "HorizontalPodAutoscaler", "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}"): "",
		custom("kyverno.io/v1", "ClusterPolicy", "spec: {rules: [{pattern: {spec: {containers: [{name: '*', image: '!*:latest'}]}}}]}"): "",
	} {
		report := scanOf(t, harmless+input)
		if require.Equal(t, why == "", report.OK, input); why != "" {
			require.Contains(t, report.Unread[0].Why, why, input)
			require.NotEmpty(t, report.Unread[0].Cure)
			require.False(t, scanOf(t, granted("c", "get pods")+input).OK, "also with no DaemonSet in sight")
			require.Equal(t, "unknown", report.Accounts[0].Reach, "what was not read may grant it anything")
		}
	}
}

func TestWholeObjectsInAnUnknownKindAreJudgedToo(t *testing.T) {
	objects := strings.NewReplacer("---\n", "-\n  ", "\n", "\n  ").Replace(daemonSet("a") + granted("a", "get secrets"))
	report := scanOf(t, "apiVersion: template.openshift.io/v1\nkind: Template\nmetadata: {name: t}\nobjects:\n"+strings.ReplaceAll(objects, "  -\n", "-\n"))
	require.Equal(t, "Template t in stdin", report.Unread[0].What)
	require.Equal(t, "cluster secrets", report.Accounts[0].verdict())
}

func TestDirectories(t *testing.T) {
	// tree takes contents by path. One that starts with "->" is a link.
	tree := func(files map[string]string) string {
		root := t.TempDir()
		files["app/agent.yaml"] = daemonSet("a") + bound("a", "system:auth-delegator")
		for name, content := range files {
			path := filepath.Join(root, name)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
			if target, isLink := strings.CutPrefix(content, "->"); isLink {
				require.NoError(t, os.Symlink(target, path))
			} else {
				require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
			}
		}
		return filepath.Join(root, "app")
	}

	report := scanOf(t, "", "-f", tree(map[string]string{"base/rbac.YAML": granted("a", "patch nodes"), "app/base": "->../base", "app/loop": "->.."}))
	require.Equal(t, "others nodes", report.Accounts[0].verdict(), "a linked directory is read, and once")

	strays := map[string]string{
		"app/README.md": daemonSet("b"), "app/tsconfig.json": "{\"a\": 1, // a comment\n\"b\": [}", "app/values.yaml": "a: 1",
		"app/._agent.yaml": "\x00\x05\x16\x07", "app/gone.yaml": "->nowhere", "app/.git/x.yaml": granted("a", "patch nodes"),
	}
	report = scanOf(t, "", "-f", tree(strays))
	require.True(t, report.OK)
	for _, name := range []string{"README.md", "tsconfig.json", "values.yaml", "._agent.yaml", "gone.yaml", ".git"} {
		require.Contains(t, strings.Join(report.Notes, ""), name)
	}

	for name, content := range map[string]string{
		"kustomization.yaml": "resources: [agent.yaml]\npatches: [{path: more.json}]", "Kustomization": "resources: []", "Chart.yaml": "name: a",
		"rbac.yaml.j2": "", "template.yaml": `{{ include "rbac" . }}`, "damaged.yaml": "kind: ClusterRole\nrules: [",
	} {
		report := scanOf(t, "", "-f", tree(map[string]string{"app/" + name: content}))
		require.False(t, report.OK, name)
		require.Equal(t, name, filepath.Base(report.Unread[0].What))
	}
}
