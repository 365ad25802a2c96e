package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestObjectsFromScanToUninstall(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	s.CreateNode(t, "other", nil)
	s.Define(t, "cninodes.vpcresources.k8s.aws")
	s.Define(t, "networks.k8s.cni.cncf.io")
	account := func(name string) rig.Account { return rig.Account{Namespace: s.Name, Name: name} }
	agent := func(name, image, rules string) string {
		return grantTo(account(name), rules) + workload("DaemonSet", name, account(name), image)
	}
	const (
		cniNodes   = "/apis/vpcresources.k8s.aws/v1/namespaces/nodeward/cninodes"
		patchNodes = `{apiGroups: [""], resources: [nodes], verbs: [patch]},`
	)
	s.Kubectl(t, agent("aws", "amazon-k8s-cni", "{apiGroups: [vpcresources.k8s.aws], resources: [cninodes], verbs: [patch]}")+
		agent("kured", "kured", `{apiGroups: [apps], resources: [daemonsets], verbs: [update], resourceNames: [kured]}, {apiGroups: [""], resources: [pods], verbs: [delete]}`)+
		agent("multus", "multus-cni", `{apiGroups: [k8s.cni.cncf.io], resources: ["*"], verbs: ["*"]}, {apiGroups: [""], resources: [pods/status], verbs: [update]}`)+
		agent("calico", "calico/node", patchNodes+`{apiGroups: [""], resources: [serviceaccounts/token], verbs: [create], resourceNames: [calico]}`)+
		grantTo(account("controller"), patchNodes)+workload("Deployment", "controller", account("controller"), "x")+grantTo(account("scaled-to-zero"), patchNodes)+
		grantTo(account("scraper"), `{apiGroups: [""], resources: [nodes/proxy], verbs: [get]}`)+workload("Deployment", "scraper", account("scraper"), "x"), "create", "-f", "-")
	for _, name := range []string{s.node, "other"} {
		await(t, s.Admin, "POST "+cniNodes, "{apiVersion: vpcresources.k8s.aws/v1, kind: Xcninodes, metadata: {name: "+name+"}}", "")
	}
	await(t, s.Admin, "POST /apis/k8s.cni.cncf.io/v1/namespaces/nodeward/networks", "{apiVersion: k8s.cni.cncf.io/v1, kind: Xnetworks, metadata: {name: a}}", "")
	reaches := func() (reaches []string) {
		live := s.scan(t, "")
		for _, name := range []string{"aws", "calico", "kured", "multus"} {
			reaches = append(reaches, find(t, live, account(name)).Reach)
		}
		return reaches
	}
	unconfined := []string{"others", "others", "cluster", "others"}

	values := rig.Must(s.nodeward("", "scan", "-o", "values"))(t)
	var drafted struct {
		Agents   map[string]struct{ Profile string }
		Unlisted struct{ Except []string }
	}
	require.NoError(t, yaml.Unmarshal([]byte(values), &drafted))
	require.Equal(t, "aws-node", drafted.Agents["nodeward_aws"].Profile)
	require.Equal(t, []string{"nodeward/controller", "nodeward/scaled-to-zero", "nodeward/scraper"}, drafted.Unlisted.Except)
	s.Upgrade(t, values)
	require.Equal(t, unconfined, reaches(), "audit confines nothing")
	require.Contains(t, s.await(t, ""), "warn unlisted")

	aws := s.WithToken(s.Token(t, account("aws"), s.node))
	rig.Until(t, "the auditing policy", func() bool {
		await(t, aws, "PATCH "+cniNodes+"/other", relabel, "")
		return len(s.AuditOf(t, "nodeward-objects-audit/account")) > 0
	})
	learned := rig.Must(s.nodeward(string(rig.Must(os.ReadFile(s.AuditLog()))(t)), "learn"))(t)
	require.Contains(t, learned, "a write of cninodes.vpcresources.k8s.aws that the rule own-node would deny, such as UPDATE other")

	enforced := strings.ReplaceAll(values, "action: audit", "action: enforce")
	s.Upgrade(t, enforced)
	said := s.await(t, "")
	require.Contains(t, said, "pass objects The policy denied forbidden dry-run requests for *.k8s.cni.cncf.io by nodeward/multus, cninodes.vpcresources.k8s.aws by nodeward/aws, daemonsets.apps by nodeward/kured, "+
		"pods by nodeward/kured, pods by nodeward/multus, serviceaccounts/token by nodeward/calico")
	require.Contains(t, said, "were not tested: pods by nodeward/aws")
	require.Contains(t, said, "pass unlisted")
	require.Equal(t, []string{"node", "node", "others", "node"}, reaches())
	await(t, aws, "PATCH "+cniNodes+"/"+s.node, relabel, "")

	t.Run("a new DaemonSet is held from its first write", func(t *testing.T) {
		s.Kubectl(t, agent("new", "x", patchNodes), "create", "-f", "-")
		require.Equal(t, "node", find(t, s.scan(t, ""), account("new")).Reach)
		_, err := send(t, s.WithToken(s.Token(t, account("new"), s.node)), "PATCH /api/v1/nodes/other", relabel)
		requireDenied(t, err, policy.OwnNode)
		await(t, s.WithToken(s.Token(t, account("controller"), s.node)), "PATCH /api/v1/nodes/other", relabel, "")
		require.Equal(t, enforced, rig.Must(s.nodeward("", "scan", "-o", "values", "--values", writeFile(t, enforced)))(t), "a second draft takes nothing out of enforce")
	})

	t.Run("a file that lacks them gets the agents in force", func(t *testing.T) {
		require.YAMLEq(t, enforced, rig.Must(s.nodeward("", "scan", "-o", "values", "--values", writeFile(t, "driver: {enabled: false}")))(t))
	})

	for name, edit := range map[string]string{
		"an exempt namespace": `[{"op":"add","path":"/spec/matchConstraints/namespaceSelector","value":{"matchLabels":{"a":"b"}}}]`,
		"one version":         `[{"op":"add","path":"/spec/matchConstraints/resourceRules/0/apiVersions","value":["v1"]}]`,
		"a resource less":     `[{"op":"remove","path":"/spec/matchConstraints/resourceRules/1"}]`,
		"a rule less":         `[{"op":"remove","path":"/spec/validations/7"}]`,
	} {
		t.Run(name, func(t *testing.T) {
			s.Kubectl(t, "", "patch", "validatingadmissionpolicy", "nodeward-objects", "--type=json", "--patch", edit)
			require.Equal(t, unconfined, reaches())
			s.await(t, "", "agents", "objects")
			s.Kubectl(t, rig.Must(s.Helm("template", s.Name, rig.Chart(t), "-n", s.Name, "--kube-version", "1.30.0", "-f", writeFile(t, enforced),
				"-s", "templates/objects-policy.yaml"))(t), "replace", "-f", "-")
		})
	}

	t.Run("no policy for the deletion of pods", func(t *testing.T) {
		s.Kubectl(t, "", "delete", "validatingadmissionpolicybinding", "nodeward-pod-deletion")
		require.Equal(t, []string{"others", "node", "cluster", "others"}, reaches(), "calico has no entry for pods")
		require.Contains(t, s.await(t, "", "agents", "objects"), "policy nodeward-pod-deletion differs from what the chart renders")
		s.Upgrade(t, enforced)
	})

	require.Contains(t, s.await(t, "--pre-uninstall"), "policy nodeward-objects stays in force")
	rig.Must(s.Helm("uninstall", s.Name, "-n", s.Name))(t)
	require.Equal(t, []string{"node", "node", "others", "node"}, reaches())
	_, err := send(t, aws, "PATCH "+cniNodes+"/other", relabel)
	requireDenied(t, err, policy.OwnNode)
}

func TestCheckFindsAnObjectsPolicyThatARollbackHasLeft(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	s.Upgrade(t, "driver: {enabled: false}")
	s.Upgrade(t, "driver: {enabled: false}\nagents: {kured: {profile: kured, action: enforce}}")
	rig.Must(s.Helm("rollback", s.Name, "1", "-n", s.Name))(t)
	require.Contains(t, s.await(t, "", "objects"), "its resources differ from those in the release's values. Delete this policy and its binding")
	s.Upgrade(t, "driver: {enabled: false}")
	s.await(t, "")
}
