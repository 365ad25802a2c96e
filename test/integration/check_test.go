package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// The subtests share one site, because an API server is expensive to start. Each of them can also run alone.
func TestCheck(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	t.Run("before an install", s.testCheckBeforeAnInstall)
	t.Run("during the migration", s.testCheckDuringTheMigration)

	// The remaining subtests start from a site on which no check fails, and each undoes what would make one fail.
	s.installAll(t)
	t.Run("a healthy cluster is left unchanged", s.testCheckChangesNothing)
	t.Run("each rule that is removed", s.testCheckFindsEachRemovedRule)
	t.Run("a binding that exempts other Nodes", s.testCheckFindsWeakenedBindings)
	t.Run("an HTTP proxy", s.testCheckFindsAnHTTPProxy)
	t.Run("permissions", s.testCheckFindsWrongPermissions)
	t.Run("a service account that the policy does not list", s.testCheckFindsAnUnlistedDriver)
	t.Run("without permission to read", func(t *testing.T) {
		require.Contains(t, s.awaitCheck(t, "--as nobody", "installation"), "cluster administrator")
	})
}

func (s site) testCheckBeforeAnInstall(t *testing.T) {
	require.Contains(t, s.awaitCheck(t, "", "installation"), "not installed")
	require.Contains(t, s.awaitCheck(t, "--pre", "pod"), "Create the namespace")
	s.CreateAccount(t, s.accountNamed("default"))
	s.Kubectl(t, "", "label", "namespace", s.Name, "pod-security.kubernetes.io/enforce=baseline")
	require.Contains(t, s.awaitCheck(t, "--pre", "pod"), "violates PodSecurity")
	s.Kubectl(t, "", "label", "namespace", s.Name, "pod-security.kubernetes.io/enforce-")

	s.installDriver(t, "csi.useNodeAuthorization=false")
	s.rollOut(t)
	// The check node-claim needs a pod for which it can request a token. It must skip these two, whose names come
	// first: a Helm hook that has finished, and a running pod whose service account has been deleted.
	for name, phase := range map[string]corev1.PodPhase{"a-hook": corev1.PodSucceeded, "b-orphan": corev1.PodRunning} {
		spec := fmt.Sprintf(`{"spec":{"nodeName":%q,"serviceAccountName":%q}}`, s.node, name)
		status := fmt.Sprintf(`{"status":{"phase":%q}}`, phase)
		s.CreateAccount(t, s.accountNamed(name))
		s.Kubectl(t, "", "run", name, "-n", s.Name, "--image=none", "--overrides", spec)
		s.Kubectl(t, "", "patch", "pod", name, "-n", s.Name, "--subresource=status", "--patch", status)
		s.Kubectl(t, "", "delete", "serviceaccount", name, "-n", s.Name)
	}
	findings := s.awaitCheck(t, "--pre")
	require.Contains(t, findings, "pass node-claim")
	require.Contains(t, findings, "info node-writers The DaemonSet nodeward/csi-nodeplugin-fluid")

	rendered := rig.Must(s.Helm("template", "x", rig.Chart(t),
		"--kube-version", "1.30.0", "--set", "priorityClass.name=absent"))(t)
	require.Contains(t, s.awaitCheck(t, "--pre --manifests "+writeFile(t, rendered), "pod"), "absent")
}

// The CSI plugin first uses its own service account, then the kubelet's credential, and last the generated kubeconfig.
func (s site) testCheckDuringTheMigration(t *testing.T) {
	s.CreateNamespace(t, s.Name)
	s.installDriver(t, "csi.useNodeAuthorization=false")
	s.Upgrade(t, "")
	s.AwaitPolicy(t, true)
	s.rollOut(t)
	findings := s.awaitCheck(t, "", "plugin-kubeconfig")
	require.Contains(t, findings, "warn rbac The service account nodeward/fluid-csi may patch Nodes")
	require.Contains(t, s.awaitCheck(t, "--pre-uninstall", "leftover-rights"), "ClusterRoleBinding fluid-plugin")

	s.installDriver(t, "csi.useNodeAuthorization=true")
	s.rollOut(t)
	s.awaitCheck(t, "--pre-uninstall")

	s.installDriver(t, useGeneratedKubeconfig)
	require.Contains(t, s.awaitCheck(t, "", "kubelet-key", "plugin-kubeconfig"), "An old pod")
	s.rollOutUnready(t)
	require.Contains(t, s.awaitCheck(t, "", "sidecars"), s.node)
	s.rollOut(t)
	s.awaitCheck(t, "--pre-uninstall", "dependents")
}

func (s site) testCheckChangesNothing(t *testing.T) {
	before := s.Node(t, s.node)
	require.Contains(t, s.awaitCheck(t, ""),
		"breaks it: node-claim, own-node, label-key, spec, annotations, metadata, label-value, managed-fields, max-labels")
	// Without the binding, the API server admits the forbidden requests, so they must be dry runs.
	restore := s.DeleteBinding(t)
	findings := s.awaitCheck(t, "", "policy-rules", "policy-accounts", "policy-scope")
	require.Contains(t, findings, "RBAC allows it to write Nodes")
	restore()
	after := rig.Must(s.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}))(t).Items
	require.Equal(t, []corev1.Node{*before}, after)

	plugin := filepath.Join(t.TempDir(), "kubectl-nodeward")
	require.NoError(t, os.Symlink(binary, plugin))
	asPlugin := s.Command(rig.Tool(t, "kubectl"), "nodeward", "check", "--context", "test")
	asPlugin.Env = append(asPlugin.Env, "PATH="+filepath.Dir(plugin))
	require.Contains(t, rig.Must(rig.Output(asPlugin))(t), "PASS  policy-rules")
}

func (s site) testCheckFindsEachRemovedRule(t *testing.T) {
	allRules := validationsOf(t, s.Release)
	s.Annotate(t, s.node, policy.AllowedLabelsAnnotation, "fluid.io/f-ml-*")
	for _, rule := range []policy.Rule{
		policy.Operation, policy.Subresource, policy.NodeClaim, policy.OwnNode, policy.Spec,
		policy.Annotations, policy.Metadata, policy.LabelValue, policy.AllowedLabels, policy.ManagedFields,
	} {
		s.SetRules(t, allRules, rule)
		check := func() string {
			findings := s.awaitCheck(t, "", "policy-rules", "policy-accounts")
			require.Contains(t, findings, "have been changed: rule "+string(rule)+".")
			return findings
		}
		if rule == policy.Operation || rule == policy.Subresource {
			// RBAC refuses the requests that break these two rules, so no dry run can show that they are missing.
			check()
			continue
		}
		rig.AwaitText(t, "the findings", "that breaks them: "+string(rule)+".", check)
	}
	s.SetRules(t, allRules, "")

	s.Annotate(t, s.node, policy.AllowedLabelsAnnotation, "a;b")
	require.Contains(t, s.awaitCheck(t, "", "policy-rules"), "annotation on them is not valid")
	s.Annotate(t, s.node, policy.AllowedLabelsAnnotation, "*")
	s.awaitCheck(t, "")
}

func (s site) testCheckFindsWeakenedBindings(t *testing.T) {
	patchBinding := func(name, spec string) {
		s.Kubectl(t, "", "patch", "validatingadmissionpolicybinding", name, "--type=merge", "--patch", `{"spec":`+spec+`}`)
	}
	const notExempt = `{"matchExpressions":[{"key":"exempt","operator":"DoesNotExist"}]}`
	patchBinding(s.Name, `{"matchResources":{"objectSelector":`+notExempt+`}}`)
	s.awaitCheck(t, "", "policy-accounts", "policy-scope")
	patchBinding(s.Name, `{"matchResources":null}`)

	require.Contains(t, s.awaitCheck(t, ""), "pass kubelet-policy")
	patchBinding(s.Name+"-kubelets", `{"validationActions":["Warn"]}`)
	s.awaitCheck(t, "", "policy-scope", "kubelet-policy")
	patchBinding(s.Name+"-kubelets", `{"validationActions":["Deny"]}`)
}

// The plugin reaches the sidecar at the pod's host IP, 192.0.2.7, so no_proxy must cover that address.
func (s site) testCheckFindsAnHTTPProxy(t *testing.T) {
	for noProxy, wantWarning := range map[string]bool{".svc,10.96.0.1": true, ".svc, 192.0.2.0/24": false} {
		s.Kubectl(t, "", "set", "env", "daemonset/csi-nodeplugin-fluid", "-n", s.Name,
			"HTTPS_PROXY=proxy.example.com:3128", "no_proxy="+noProxy)
		s.rollOut(t)
		require.Equal(t, wantWarning, strings.Contains(s.awaitCheck(t, ""), "warn plugin-proxy"), noProxy)
	}
}

func (s site) testCheckFindsWrongPermissions(t *testing.T) {
	for _, c := range []struct {
		who                   rig.Account
		verb, group, resource string
	}{
		{who: s.Account, verb: "get", resource: "secrets"},
		{who: s.Driver, verb: "get", resource: "nodes/proxy"},
		{who: s.Driver, verb: "delete", resource: "nodes"},
		{who: s.Driver, verb: "create", resource: "serviceaccounts/token"},
		{who: s.Driver, verb: "create", resource: "secrets"},
		{who: s.Driver, verb: "create", group: "apps", resource: "daemonsets"},
		{who: s.Driver, verb: "create", group: "admissionregistration.k8s.io", resource: "mutatingadmissionpolicies"},
		{who: s.Driver, verb: "get", resource: "secrets"},
	} {
		t.Run(c.who.Name+" may "+c.verb+" "+c.resource, func(t *testing.T) {
			s.grant(t, c.who, fmt.Sprintf("{apiGroups: [%q], resources: [%s], verbs: [%q]}", c.group, c.resource, c.verb))
			require.Contains(t, s.awaitCheck(t, "", "rbac"), "("+c.verb+" "+c.resource+")")
		})
	}
	s.Upgrade(t, "rbac: {nodeAccess: false}")
	require.Contains(t, s.awaitCheck(t, "", "rbac"), "rbac.nodeAccess=true")
	s.Upgrade(t, "")
}

func (s site) testCheckFindsAnUnlistedDriver(t *testing.T) {
	s.Upgrade(t, "driver: {serviceAccount: {name: typo}}")
	s.Grant(t, s.Driver, []string{"nodes"}, "patch")
	findings := s.awaitCheck(t, "", "policy-accounts")
	require.Contains(t, findings, "RBAC allows it to write Nodes")
	require.Contains(t, findings, "driver.serviceAccount.name=fluid-csi")
	s.Upgrade(t, "")
}

func TestCheckOfAgents(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	s.installDriver(t, "csi.useNodeAuthorization=false")
	s.rollOut(t)
	// These values list the driver's service account as an ordinary agent.
	agent := func(action string) string {
		return fmt.Sprintf(`
agents:
  a:
    profile: own-node
    serviceAccount: {namespace: %s, name: fluid-csi}
    action: %s
`, s.Name, action)
	}
	who := s.Name + "/fluid-csi"

	s.Upgrade(t, noDriver+"restrictions: {confineKubelets: true}\nagents: {kured: {profile: kured, action: enforce}}")
	findings := s.awaitCheck(t, "")
	require.Contains(t, findings, "warn agents No DaemonSet runs as kube-system/kured")
	require.Contains(t, findings, who+", which may write any Node")
	require.Contains(t, findings, "pass kubelet-policy")

	s.Upgrade(t, noDriver+"agents: {kured: {profile: kured, action: audit}}")
	require.Contains(t, s.Upgrade(t, noDriver+agent("audit")), "not restricted yet: agents.a.")
	require.Contains(t, s.awaitCheck(t, ""), "warn agents The service account "+who+" is in audit")
	require.NotContains(t, s.awaitCheck(t, "--pre-uninstall"), "stays")

	s.Upgrade(t, "mode: policyOnly\ndriver: {action: audit}")
	require.Contains(t, s.awaitCheck(t, ""), "warn policy-accounts The service account "+who+" is in audit")

	require.Contains(t, s.Upgrade(t, noDriver+agent("enforce")), "It stays")
	findings = s.awaitCheck(t, "")
	require.Contains(t, findings, "pass agents These agents are restricted to their own node: "+who)
	require.NotContains(t, findings, "warn")
	require.NotContains(t, findings, "may write any Node")
	require.Regexp(t, who+" keeps these permissions .* Do not delete the policy while", s.awaitCheck(t, "--pre-uninstall"))

	s.Grant(t, s.Driver, []string{"serviceaccounts/token"}, "create")
	findings = s.awaitCheck(t, "", "agents")
	require.Contains(t, findings,
		"fail agents The service account "+who+" is in enforce mode, but its token can still reach the whole cluster")
	require.NotContains(t, findings, "pass agents")
	accepted := "accepted: [{account: " + who + ", rights: [create serviceaccounts/token], reason: It must}]"
	s.Upgrade(t, noDriver+agent("enforce")+accepted)
	s.awaitCheck(t, s.reader(t)+" --policy --wait 1s", "agents")

	rig.Must(s.Helm("uninstall", s.Name, "--namespace", s.Name))(t)
	require.Contains(t, s.awaitCheck(t, ""), "info agents The policy is enforced for these agents, but they have other")
	s.DeleteBinding(t)
	require.Contains(t, s.awaitCheck(t, "", "policy-scope", "agents", "accepted"), who+" is not restricted")
}

// With this admission configuration, as on GKE, a pod with a critical priority class needs a ResourceQuota.
func TestCheckBeforeAnInstallThatNeedsAQuota(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "admission.yaml")
	rig.Replace(t, config, []byte(`
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - {resource: pods, matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical]}]}
`))
	ownCluster := rig.StartCluster(t, rig.Options{Flags: []string{"--admission-control-config-file", config}})
	s := site{Release: &rig.Release{Cluster: ownCluster, Name: "nodeward"}}
	s.CreateAccount(t, s.accountNamed("default"))
	require.Contains(t, s.awaitCheck(t, "--pre"), "priorityClass.quota=true")
}
