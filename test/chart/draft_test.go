package chart

import (
	"os/exec"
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
		{recorded, "{}", "has been given the entry that is in force", agent + unlisted},
		{recorded, agent + unlisted, "tools/a is held by `unlisted`, and the profile flannel fits it", agent + unlisted},
		{recorded, strings.Replace(agent, "enforce", "audit", 1) + unlisted, "kube-system/kured is enforced now", strings.Replace(agent, "enforce", "audit", 1) + unlisted},
		{unrecorded, unlisted, "has not recorded the entry of kube-system/kured", ""},
		{unrecorded, agent, "has not recorded its unlisted", ""},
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
