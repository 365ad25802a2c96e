package verdict_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixture"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

func createTokenFor(account string) string { return "create serviceaccounts/token core " + account }

func TestATokenReachesAsFarAsItsServiceAccount(t *testing.T) {
	readsSecrets := fixture.Granted("b", "get secrets")
	for name, c := range map[string]struct{ others, want string }{
		"b is not shown":                  {"", "unknown tokens"},
		"b has no permissions":            {"---\n{kind: ServiceAccount, metadata: {name: b}}", "node"},
		"b reads pods":                    {fixture.Granted("b", "get pods"), "node"},
		"b deletes pods":                  {fixture.Granted("b", "delete pods"), "others tokens"},
		"b reads Secrets":                 {readsSecrets, "cluster tokens"},
		"only c is shown":                 {fixture.Granted("c", "get secrets"), "unknown tokens"},
		"b creates tokens for a, in turn": {fixture.Granted("b", createTokenFor("a")), "node"},
		"the role of b is missing":        {fixture.Bound("b", "elsewhere"), "unknown tokens"},
		"b is in another namespace":       {fixture.InFluidNamespace(readsSecrets), "cluster tokens"},
		"b creates tokens for c": {
			fixture.Granted("b", createTokenFor("c")) + fixture.Granted("c", "get secrets"), "cluster tokens",
		},
	} {
		require.Equal(t, c.want, worstOutcome(t, fixture.Agent(createTokenFor("b"))+c.others), name)
	}
}

func TestATokenThatAnEnforcedAgentCreatesForItselfMayNameAnyNode(t *testing.T) {
	grant := fixture.InFluidNamespace(fixture.Granted("fluid-csi", "patch nodes", createTokenFor("fluid-csi")))
	v := judge(t, fixture.Release(t)+fixture.DaemonSet("fluid-csi")+grant)
	agent := v.Accounts[0]
	require.Equal(t, verdict.Enforced, agent.Nodes)
	require.Equal(t, "others tokens", outcome(v, agent))
	require.Equal(t, "may patch nodes as fluid-system/fluid-csi", v.Findings(agent.Account)[0].Through)
	require.False(t, agent.Passes(rbac.Cluster))
}

func TestATokenInASecretCountsForTheDaemonSetThatUsesIt(t *testing.T) {
	const secret = `---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {name: s, annotations: {kubernetes.io/service-account.name: b}}
`
	for _, use := range []string{
		"volumes: [{name: v, secret: {secretName: s}}]",
		"volumes: [{name: v, projected: {sources: [{secret: {name: s}}]}}]",
		initContainerWith("env: [{name: T, valueFrom: {secretKeyRef: {name: s, key: token}}}]"),
		initContainerWith("envFrom: [{secretRef: {name: s}}]"),
	} {
		input := fixture.Workload{Account: "a", PodFields: use}.String() + fixture.Granted("b", "patch nodes")
		v := judge(t, input+secret)
		var outcomes []string
		for _, a := range v.Accounts {
			outcomes = append(outcomes, a.Name+": "+outcome(v, a))
		}
		require.Equal(t, []string{"b: others nodes", "a: others token-secret"}, outcomes, use)
		require.True(t, v.Accounts[0].HasDaemonSet())

		withoutSecret := judge(t, input)
		require.True(t, passes(withoutSecret, rbac.Others), "a Secret that was not read does not change the reach")
		require.Contains(t, withoutSecret.Notes[0], "Secrets that were not read")

		opaque := strings.Replace(secret, "kubernetes.io/service-account-token", "Opaque", 1)
		require.True(t, passes(judge(t, input+opaque), rbac.Others))
	}
}
