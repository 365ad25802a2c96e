package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// cniNodes is the path of a custom resource that has one object for each node.
const cniNodes = "/apis/vpcresources.k8s.aws/v1/namespaces/nodeward/cninodes"

// addAgentsThatWriteObjects creates four well-known agents that write objects other than Nodes, and objects for them
// to write. It also creates three service accounts that have permissions on Nodes, but that no DaemonSet uses.
func (s site) addAgentsThatWriteObjects(t *testing.T) {
	s.CreateNode(t, "other", nil)
	s.Define(t, "cninodes.vpcresources.k8s.aws")
	s.Define(t, "networks.k8s.cni.cncf.io")
	running := func(kind, name, image string, rules ...string) string {
		who := s.accountNamed(name)
		return accountWith(who, rules...) + workload(kind, name, who, image)
	}
	s.create(t,
		running("DaemonSet", "aws", "amazon-k8s-cni",
			`{apiGroups: [vpcresources.k8s.aws], resources: [cninodes], verbs: [patch]}`),
		running("DaemonSet", "kured", "kured",
			`{apiGroups: [apps], resources: [daemonsets], verbs: [update], resourceNames: [kured]}`,
			`{apiGroups: [""], resources: [pods], verbs: [delete]}`),
		running("DaemonSet", "multus", "multus-cni",
			`{apiGroups: [k8s.cni.cncf.io], resources: ["*"], verbs: ["*"]}`,
			`{apiGroups: [""], resources: [pods/status], verbs: [update]}`),
		running("DaemonSet", "calico", "calico/node",
			patchNodes,
			`{apiGroups: [""], resources: [serviceaccounts/token], verbs: [create], resourceNames: [calico]}`),
		running("Deployment", "controller", "x", patchNodes),
		running("Deployment", "scraper", "x", getNodesProxy),
		accountWith(s.accountNamed("scaled-to-zero"), patchNodes),
	)
	for _, node := range []string{s.node, "other"} {
		awaitSuccess(t, s.Admin, "POST "+cniNodes,
			"{apiVersion: vpcresources.k8s.aws/v1, kind: Xcninodes, metadata: {name: "+node+"}}")
	}
	awaitSuccess(t, s.Admin, "POST /apis/k8s.cni.cncf.io/v1/namespaces/nodeward/networks",
		"{apiVersion: k8s.cni.cncf.io/v1, kind: Xnetworks, metadata: {name: a}}")
}

// agentReaches has the reach of each agent that addAgentsThatWriteObjects creates.
type agentReaches struct{ aws, calico, kured, multus string }

func (s site) scanAgentReaches(t *testing.T) agentReaches {
	accounts := s.scan(t, "")
	reachOf := func(name string) string { return findAccount(t, accounts, s.accountNamed(name)).Reach }
	return agentReaches{aws: reachOf("aws"), calico: reachOf("calico"), kured: reachOf("kured"), multus: reachOf("multus")}
}

func TestObjectsFromScanToUninstall(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	s.addAgentsThatWriteObjects(t)
	unrestricted := agentReaches{aws: "others", calico: "others", kured: "cluster", multus: "others"}
	restricted := agentReaches{aws: "node", calico: "node", kured: "others", multus: "node"}

	values := rig.Must(s.nodeward("", "scan", "-o", "values"))(t)
	var drafted struct {
		Agents   map[string]struct{ Profile string }
		Unlisted struct{ Except []string }
	}
	require.NoError(t, yaml.Unmarshal([]byte(values), &drafted))
	require.Equal(t, "aws-node", drafted.Agents["nodeward_aws"].Profile)
	notAgents := []string{"nodeward/controller", "nodeward/scaled-to-zero", "nodeward/scraper"}
	require.Equal(t, notAgents, drafted.Unlisted.Except)
	s.Upgrade(t, values)
	require.Equal(t, unrestricted, s.scanAgentReaches(t), "audit restricts nothing")
	require.Contains(t, s.awaitCheck(t, ""), "warn unlisted")

	aws := s.tokenOf(t, s.accountNamed("aws"))
	rig.AwaitAtLeast(t, "the number of audited writes", 1, func() int {
		awaitSuccess(t, aws, "PATCH "+cniNodes+"/other", labelPatch)
		return len(s.AuditOf(t, "nodeward-objects-audit/account"))
	})
	require.Contains(t, s.learnFromAuditLog(t),
		"a write of cninodes.vpcresources.k8s.aws that the rule own-node would deny, such as UPDATE other")

	enforced := strings.ReplaceAll(values, "action: audit", "action: enforce")
	s.Upgrade(t, enforced)
	findings := s.awaitCheck(t, "")
	require.Contains(t, findings, "pass objects The policy denied forbidden dry-run requests for "+
		"*.k8s.cni.cncf.io by nodeward/multus, "+
		"cninodes.vpcresources.k8s.aws by nodeward/aws, "+
		"daemonsets.apps by nodeward/kured, "+
		"pods by nodeward/kured, "+
		"pods by nodeward/multus, "+
		"serviceaccounts/token by nodeward/calico")
	require.Contains(t, findings, "were not tested: pods by nodeward/aws")
	require.Contains(t, findings, "pass unlisted")
	require.Equal(t, restricted, s.scanAgentReaches(t))
	awaitSuccess(t, aws, "PATCH "+cniNodes+"/"+s.node, labelPatch)

	draftFrom := func(t *testing.T, values string) string {
		return rig.Must(s.nodeward("", "scan", "-o", "values", "--values", writeFile(t, values)))(t)
	}
	t.Run("a new DaemonSet is restricted from its first write", func(t *testing.T) {
		who := s.accountNamed("new")
		s.create(t, accountWith(who, patchNodes), workload("DaemonSet", who.Name, who, "x"))
		require.Equal(t, "node", findAccount(t, s.scan(t, ""), who).Reach)
		_, err := send(t, s.tokenOf(t, who), "PATCH /api/v1/nodes/other", labelPatch)
		requireDenied(t, err, policy.OwnNode)
		awaitSuccess(t, s.tokenOf(t, s.accountNamed("controller")), "PATCH /api/v1/nodes/other", labelPatch)
		require.Equal(t, enforced, draftFrom(t, enforced), "a second draft takes nothing out of enforce")
	})

	t.Run("a values file without agents gets the installed ones", func(t *testing.T) {
		require.YAMLEq(t, enforced, draftFrom(t, "driver: {enabled: false}"))
	})

	const constraints = "/spec/matchConstraints"
	for name, edit := range map[string]string{
		"an exempt namespace": `[{"op":"add","path":"` + constraints + `/namespaceSelector",` +
			`"value":{"matchLabels":{"a":"b"}}}]`,
		"only one version":   `[{"op":"add","path":"` + constraints + `/resourceRules/0/apiVersions","value":["v1"]}]`,
		"a removed resource": `[{"op":"remove","path":"` + constraints + `/resourceRules/1"}]`,
		"a removed rule":     `[{"op":"remove","path":"/spec/validations/7"}]`,
	} {
		t.Run(name, func(t *testing.T) {
			s.Kubectl(t, "", "patch", "validatingadmissionpolicy", "nodeward-objects", "--type=json", "--patch", edit)
			require.Equal(t, unrestricted, s.scanAgentReaches(t))
			s.awaitCheck(t, "", "agents", "objects")
			s.Kubectl(t, s.render(t, enforced, "-s", "templates/objects-policy.yaml"), "replace", "-f", "-")
		})
	}

	t.Run("no policy for the deletion of pods", func(t *testing.T) {
		s.Kubectl(t, "", "delete", "validatingadmissionpolicybinding", "nodeward-pod-deletion")
		want := unrestricted
		want.calico = restricted.calico
		require.Equal(t, want, s.scanAgentReaches(t), "calico has no entry for pods")
		findings := s.awaitCheck(t, "", "agents", "objects")
		require.Contains(t, findings, "policy nodeward-pod-deletion differs from what the chart renders")
		s.Upgrade(t, enforced)
	})

	require.Contains(t, s.awaitCheck(t, "--pre-uninstall"), "policy nodeward-objects stays in force")
	rig.Must(s.Helm("uninstall", s.Name, "-n", s.Name))(t)
	require.Equal(t, restricted, s.scanAgentReaches(t))
	_, err := send(t, aws, "PATCH "+cniNodes+"/other", labelPatch)
	requireDenied(t, err, policy.OwnNode)
}

func TestCheckFindsAnObjectsPolicyThatARollbackHasLeft(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	s.Upgrade(t, noDriver)
	s.Upgrade(t, noDriver+"agents: {kured: {profile: kured, action: enforce}}")
	rig.Must(s.Helm("rollback", s.Name, "1", "-n", s.Name))(t)
	require.Contains(t, s.awaitCheck(t, "", "objects"),
		"its resources differ from those in the release's values. Delete this policy and its binding")
	s.Upgrade(t, noDriver)
	s.awaitCheck(t, "")
}
