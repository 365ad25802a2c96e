package chart

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestADraftTakesNothingOutOfEnforce(t *testing.T) {
	t.Parallel()
	const (
		agent    = "agents: {kured: {profile: kured, action: enforce}}\n"
		unlisted = "unlisted: {action: enforce}\n"
		flannel  = `
---
{kind: DaemonSet, metadata: {name: a, namespace: tools}, spec: {template: {spec: {serviceAccountName: a, containers: [{image: flannel-io/flannel}]}}}}
---
{kind: ClusterRoleBinding, metadata: {name: a}, roleRef: {name: a}, subjects: [{kind: ServiceAccount, name: a, namespace: tools}]}
---
{kind: ClusterRole, metadata: {name: a}, rules: [{verbs: [patch], apiGroups: [""], resources: [nodes]}]}`
	)
	binary := rig.Nodeward(t, false)
	recorded := rig.Run(t, rig.Tool(t, "helm"), "template", "r", rig.Chart(t), "--kube-version", "1.30.0", valuesFile(t, agent+unlisted)) + flannel
	unrecorded := recordedValues.ReplaceAllString(recorded, "")
	for _, c := range []struct{ input, file, says, prints string }{
		{recorded, "{}", "its entry was copied from the installed release", agent + unlisted},
		{recorded, agent + unlisted, "The profile flannel fits it", agent + unlisted},
		{recorded, strings.Replace(agent, "enforce", "audit", 1) + unlisted, "kube-system/kured is enforced now", strings.Replace(agent, "enforce", "audit", 1) + unlisted},
		{unrecorded, unlisted, "has not recorded the entry for kube-system/kured", ""},
		{unrecorded, agent, "has not recorded its value for `unlisted`", ""},
	} {
		var said strings.Builder
		scan := exec.Command(binary, "scan", "-o", "values", "-f", "-", valuesFile(t, c.file))
		scan.Stdin, scan.Stderr = strings.NewReader(c.input), &said
		out, err := scan.Output()
		require.Contains(t, said.String(), c.says)
		require.Equal(t, c.prints == "", err != nil, c.says)
		require.YAMLEq(t, c.prints, string(out))
	}
}

// nodeWriter returns a DaemonSet in the namespace tools whose service account may patch Nodes.
func nodeWriter(name string) string {
	return fmt.Sprintf(`
---
{kind: DaemonSet, metadata: {name: %[1]s, namespace: tools}, spec: {template: {spec: {serviceAccountName: %[1]s, containers: [{image: x}]}}}}
---
{kind: ClusterRoleBinding, metadata: {name: %[1]s}, roleRef: {name: %[1]s}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: tools}]}
---
{kind: ClusterRole, metadata: {name: %[1]s}, rules: [{verbs: [patch], apiGroups: [""], resources: [nodes]}]}
`, name)
}

// draft runs `scan -o values` on the manifests, and returns its stdout and stderr.
func draft(binary, manifests string, flags ...string) (values, notes string, err error) {
	var said strings.Builder
	scan := exec.Command(binary, append([]string{"scan", "-o", "values", "-f", "-"}, flags...)...)
	scan.Stdin = strings.NewReader(manifests)
	scan.Stderr = &said
	out, err := scan.Output()
	return string(out), said.String(), err
}

// rendered keeps the record of the values, unlike template.
func rendered(t *testing.T, chart, values string) string {
	return rig.Run(t, rig.Tool(t, "helm"), "template", "r", chart, "--kube-version", "1.30.0", valuesFile(t, values))
}

func TestADraftRespectsUnlisted(t *testing.T) {
	t.Parallel()
	binary := rig.Nodeward(t, false)
	const enforced = "unlisted: {action: enforce, except: [tools/installed]}\n"
	release := rendered(t, rig.Chart(t), enforced)
	for name, c := range map[string]struct{ manifests, file, want string }{
		"the file's exceptions stay":        {release, "unlisted: {except: [tools/mine]}", "unlisted: {action: enforce, except: [tools/mine]}"},
		"an exempt DaemonSet gets no entry": {release + nodeWriter("installed"), enforced, enforced},
		"nor if the exemption is copied":    {release + nodeWriter("installed"), "{}", enforced},
		"nor before the first install":      {nodeWriter("a"), "unlisted: {except: [tools/a]}", "unlisted: {action: audit, except: [tools/a]}"},
		"no entry in audit lifts it":        {nodeWriter("a"), enforced, enforced},
		"nor after an incident": {
			rendered(t, rig.Chart(t), enforced+"auditOnly: true") + nodeWriter("a"), enforced + "auditOnly: true", enforced + "auditOnly: true",
		},
	} {
		out, notes, err := draft(binary, c.manifests, valuesFile(t, c.file))
		require.NoError(t, err, notes)
		require.YAMLEq(t, c.want, out, name)
	}
}

func TestADraftReadsWhatAnotherVersionOfTheChartHasResolved(t *testing.T) {
	t.Parallel()
	binary := rig.Nodeward(t, false)
	chart := filepath.Join(t.TempDir(), "chart")
	require.NoError(t, os.CopyFS(chart, os.DirFS(rig.Chart(t))))
	for profile, account := range map[string]string{"later": "a", "kured": "b"} {
		rig.Replace(t, filepath.Join(chart, "files", "profiles", profile+".yaml"), []byte("serviceAccount: {namespace: tools, name: "+account+"}"))
	}
	const values = "agents: {a: {profile: later, action: enforce}, b: {profile: kured, action: enforce}}\nunlisted: {action: audit}\n"
	manifests := rendered(t, chart, values) + nodeWriter("a") + nodeWriter("b")
	for _, flags := range [][]string{nil, {valuesFile(t, values)}, {valuesFile(t, "{}")}} {
		out, notes, err := draft(binary, manifests, flags...)
		require.NoError(t, err, notes)
		require.YAMLEq(t, values, out)
		require.NotContains(t, notes, "Cannot tell")
	}
}

func TestAReleaseIsFoundAfterArgoCDHasOverwrittenItsLabel(t *testing.T) {
	t.Parallel()
	binary := rig.Nodeward(t, false)
	const values = "agents: {kured: {profile: kured, action: enforce}}\nunlisted: {action: audit}\n"
	relabel := strings.NewReplacer("app.kubernetes.io/instance: r\n", "app.kubernetes.io/instance: application\n")
	for name, c := range map[string]struct{ values, erased string }{
		"by its record":                       {values: values + "fullnameOverride: other"},
		"of 0.2.0, by the name of its policy": {values: values, erased: `\"releaseName\":\"r\",`},
	} {
		manifests := relabel.Replace(rendered(t, rig.Chart(t), c.values))
		require.Contains(t, manifests, "instance: application")
		require.Contains(t, manifests, c.erased)
		manifests = strings.Replace(manifests, c.erased, "", 1)

		out, notes, err := draft(binary, manifests, "--release", "r")
		require.NoError(t, err, notes)
		require.YAMLEq(t, c.values, out, name)
		_, notes, _ = draft(binary, manifests, "--release", "typo")
		require.Contains(t, notes, "No installed release matches")
	}
}

func TestADraftForASubchartReachesIt(t *testing.T) {
	t.Parallel()
	binary := rig.Nodeward(t, false)
	wrapper := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(wrapper, "charts", "nodeward"), os.DirFS(rig.Chart(t))))
	rig.Replace(t, filepath.Join(wrapper, "Chart.yaml"),
		[]byte("{apiVersion: v2, name: wrapper, version: 1.0.0, dependencies: [{name: nodeward, alias: guard, version: '*'}]}"))
	const values = "guard: {driver: {enabled: false}}\n"
	manifests := rendered(t, wrapper, values) + nodeWriter("a")
	for _, flags := range [][]string{nil, {valuesFile(t, values+"other: {a: b}")}} {
		out, notes, err := draft(binary, manifests, flags...)
		require.NoError(t, err, notes)
		require.Contains(t, notes, "Set guard.agents.tools_a to")
		require.Contains(t, rendered(t, wrapper, out), `"system:serviceaccount:tools:a"`)
	}
}
