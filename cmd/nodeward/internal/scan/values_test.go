package scan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

func TestValuesForAFirstInstallNeedNoImage(t *testing.T) {
	const (
		agent = `{kind: DaemonSet, metadata: {name: a}, spec: {template: {spec: {serviceAccountName: agent, containers: [{image: x}]}}}}
---
{kind: ClusterRoleBinding, metadata: {name: a}, roleRef: {name: "system:node-problem-detector"}, subjects: [{kind: ServiceAccount, name: agent, namespace: tools}]}
---
`
		borrowingFluid = "{kind: DaemonSet, metadata: {name: csi-nodeplugin-fluid}, spec: {template: {spec: {containers: [{image: fluid-csi}]}}}}"
	)
	for _, more := range []string{"", borrowingFluid} {
		m, err := snapshot.NewManifests("")
		require.NoError(t, err)
		require.NoError(t, m.Add("input", strings.NewReader(agent+more)))
		s, err := m.Snapshot()
		require.NoError(t, err)
		s.Live = true
		v, err := verdict.Judge(s)
		require.NoError(t, err)
		var out strings.Builder
		require.NoError(t, Values(s, v).Print(&out))
		require.YAMLEq(t, `
driver: {enabled: false}
unlisted: {action: audit}
agents: {tools_agent: {profile: own-node, serviceAccount: {namespace: tools, name: agent}, action: audit}}`, out.String())
	}
}
