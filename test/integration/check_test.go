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

func TestCheck(t *testing.T) {
	t.Parallel()
	s := newSite(t)

	t.Run("before an install", func(t *testing.T) {
		require.Contains(t, s.await(t, "", "installation"), "not installed")
		require.Contains(t, s.await(t, "--pre", "pod"), "Create the namespace")
		s.CreateAccount(t, rig.Account{Namespace: s.Name, Name: "default"})
		s.Kubectl(t, "", "label", "namespace", s.Name, "pod-security.kubernetes.io/enforce=baseline")
		require.Contains(t, s.await(t, "--pre", "pod"), "violates PodSecurity")
		s.Kubectl(t, "", "label", "namespace", s.Name, "pod-security.kubernetes.io/enforce-")
		s.installDriver(t, "csi.useNodeAuthorization=false")
		s.rollOut(t, true)
		// The first pod is a finished hook, and the second's account has gone.
		for name, phase := range map[string]corev1.PodPhase{"a-hook": corev1.PodSucceeded, "b-orphan": corev1.PodRunning} {
			s.CreateAccount(t, rig.Account{Namespace: s.Name, Name: name})
			s.Kubectl(t, "", "run", name, "-n", s.Name, "--image=none", "--overrides", fmt.Sprintf(`{"spec":{"nodeName":%q,"serviceAccountName":%q}}`, s.node, name))
			s.Kubectl(t, "", "patch", "pod", name, "-n", s.Name, "--subresource=status", "--patch", fmt.Sprintf(`{"status":{"phase":%q}}`, phase))
			s.Kubectl(t, "", "delete", "serviceaccount", name, "-n", s.Name)
		}
		said := s.await(t, "--pre")
		require.Contains(t, said, "pass node-claim")
		require.Contains(t, said, "info node-writers The DaemonSet nodeward/csi-nodeplugin-fluid")

		manifests := filepath.Join(t.TempDir(), "rendered.yaml")
		rig.Replace(t, manifests, []byte(rig.Must(s.Helm("template", "x", rig.Chart(t), "--kube-version", "1.30.0", "--set", "priorityClass.name=absent"))(t)))
		require.Contains(t, s.await(t, "--pre --manifests "+manifests, "pod"), "absent")
	})

	t.Run("the plugin's side", func(t *testing.T) {
		s.Upgrade(t, "")
		s.AwaitPolicy(t, true)
		s.rollOut(t, true)
		require.Contains(t, s.await(t, "", "plugin-kubeconfig"), "warn rbac The service account nodeward/fluid-csi may patch Nodes")
		require.Contains(t, s.await(t, "--pre-uninstall", "leftover-rights"), "ClusterRoleBinding fluid-plugin")
		s.installDriver(t, "csi.useNodeAuthorization=true")
		s.rollOut(t, true)
		s.await(t, "--pre-uninstall")
		s.installDriver(t, generatedKubeconfig)
		require.Contains(t, s.await(t, "", "kubelet-key", "plugin-kubeconfig"), "An old pod")
		s.rollOut(t, false)
		require.Contains(t, s.await(t, "", "sidecars"), s.node)
		s.rollOut(t, true)
		s.await(t, "--pre-uninstall", "dependents")
	})

	t.Run("a sound cluster is left as it is", func(t *testing.T) {
		before := s.Node(t, s.node)
		require.Contains(t, s.await(t, ""), "breaks it: node-claim, own-node, label-key, spec, annotations, metadata, label-value, managed-fields, max-labels")
		restore := s.DeleteBinding(t)
		require.Contains(t, s.await(t, "", "policy-rules", "policy-accounts", "policy-scope"), "RBAC allows it to write Nodes")
		restore()
		require.Equal(t, []corev1.Node{*before}, rig.Must(s.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}))(t).Items)

		plugin := filepath.Join(t.TempDir(), "kubectl-nodeward")
		require.NoError(t, os.Symlink(binary, plugin))
		asPlugin := s.Command(rig.Tool(t, "kubectl"), "nodeward", "check", "--context", "test")
		asPlugin.Env = append(asPlugin.Env, "PATH="+filepath.Dir(plugin))
		require.Contains(t, rig.Must(rig.Output(asPlugin))(t), "PASS  policy-rules")
	})

	t.Run("each rule that is taken out", func(t *testing.T) {
		policies := s.AdmissionregistrationV1().ValidatingAdmissionPolicies()
		whole := rig.Must(policies.Get(t.Context(), s.Name, metav1.GetOptions{}))(t).Spec.Validations
		s.Annotate(t, s.node, policy.AllowedLabelsAnnotation, "fluid.io/f-ml-*")
		for _, rule := range []policy.Rule{
			policy.Operation, policy.Subresource, policy.NodeClaim, policy.OwnNode, policy.Spec, policy.Annotations, policy.Metadata,
			policy.LabelValue, policy.AllowedLabels, policy.ManagedFields,
		} {
			s.SetRules(t, whole, rule)
			rig.Until(t, "check to name "+string(rule), func() bool {
				said := s.await(t, "", "policy-rules", "policy-accounts")
				require.Contains(t, said, "have been changed: rule "+string(rule)+".")
				// The account's own rights do not reach those two.
				return rule == policy.Operation || rule == policy.Subresource || strings.Contains(said, "that breaks them: "+string(rule)+".")
			})
		}
		s.SetRules(t, whole, "")
		s.Annotate(t, s.node, policy.AllowedLabelsAnnotation, "a;b")
		require.Contains(t, s.await(t, "", "policy-rules"), "annotation on them is not valid")
		s.Annotate(t, s.node, policy.AllowedLabelsAnnotation, "*")
		s.await(t, "")
	})

	t.Run("a binding that exempts other Nodes", func(t *testing.T) {
		patch := func(name, spec string) {
			s.Kubectl(t, "", "patch", "validatingadmissionpolicybinding", name, "--type=merge", "--patch", `{"spec":`+spec+`}`)
		}
		patch(s.Name, `{"matchResources":{"objectSelector":{"matchExpressions":[{"key":"exempt","operator":"DoesNotExist"}]}}}`)
		s.await(t, "", "policy-accounts", "policy-scope")
		patch(s.Name, `{"matchResources":null}`)

		require.Contains(t, s.await(t, ""), "pass kubelet-policy")
		patch(s.Name+"-kubelets", `{"validationActions":["Warn"]}`)
		s.await(t, "", "policy-scope", "kubelet-policy")
		patch(s.Name+"-kubelets", `{"validationActions":["Deny"]}`)
	})

	t.Run("an HTTP proxy", func(t *testing.T) {
		for noProxy, proxied := range map[string]bool{".svc,10.96.0.1": true, ".svc, 192.0.2.0/24": false} {
			s.Kubectl(t, "", "set", "env", "daemonset/csi-nodeplugin-fluid", "-n", s.Name, "HTTPS_PROXY=proxy.example.com:3128", "no_proxy="+noProxy)
			s.rollOut(t, true)
			require.Equal(t, proxied, strings.Contains(s.await(t, ""), "warn plugin-proxy"), noProxy)
		}
	})

	t.Run("rights", func(t *testing.T) {
		for _, c := range []struct {
			who                   rig.Account
			verb, group, resource string
		}{
			{s.Account, "get", "", "secrets"},
			{s.Driver, "get", "", "nodes/proxy"},
			{s.Driver, "delete", "", "nodes"},
			{s.Driver, "create", "", "serviceaccounts/token"},
			{s.Driver, "create", "", "secrets"},
			{s.Driver, "create", "apps", "daemonsets"},
			{s.Driver, "create", "admissionregistration.k8s.io", "mutatingadmissionpolicies"},
			{s.Driver, "get", "", "secrets"},
		} {
			t.Run(c.verb+" "+c.resource, func(t *testing.T) {
				s.grant(t, c.who, fmt.Sprintf("{apiGroups: [%q], resources: [%s], verbs: [%q]}", c.group, c.resource, c.verb))
				require.Contains(t, s.await(t, "", "rbac"), "("+c.verb+" "+c.resource+")")
			})
		}
		s.Upgrade(t, "rbac: {nodeAccess: false}")
		require.Contains(t, s.await(t, "", "rbac"), "rbac.nodeAccess=true")
		s.Upgrade(t, "")
	})

	t.Run("an account that the policy misses", func(t *testing.T) {
		s.Upgrade(t, "driver: {serviceAccount: {name: typo}}")
		s.Grant(t, s.Driver, []string{"nodes"}, "patch")
		said := s.await(t, "", "policy-accounts")
		require.Contains(t, said, "RBAC allows it to write Nodes")
		require.Contains(t, said, "driver.serviceAccount.name=fluid-csi")
	})

	t.Run("without the right to look", func(t *testing.T) {
		require.Contains(t, s.await(t, "--as nobody", "installation"), "cluster administrator")
	})
}

func TestCheckOfAgents(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	s.installDriver(t, "csi.useNodeAuthorization=false")
	s.rollOut(t, true)
	agent := func(action string) string {
		return fmt.Sprintf("agents: {a: {profile: own-node, serviceAccount: {namespace: %s, name: fluid-csi}, action: %s}}\n", s.Name, action)
	}
	const noDriver = "driver: {enabled: false}\n"
	who := s.Name + "/fluid-csi"

	s.Upgrade(t, noDriver+"restrictions: {confineKubelets: true}\nagents: {kured: {profile: kured, action: enforce}}")
	said := s.await(t, "")
	require.Contains(t, said, "warn agents No DaemonSet runs as kube-system/kured")
	require.Contains(t, said, who+", which may write any Node")
	require.Contains(t, said, "pass kubelet-policy")

	s.Upgrade(t, noDriver+"agents: {kured: {profile: kured, action: audit}}")
	require.Contains(t, s.Upgrade(t, noDriver+agent("audit")), "not restricted yet: agents.a.")
	require.Contains(t, s.await(t, ""), "warn agents The service account "+who+" is in audit")
	require.NotContains(t, s.await(t, "--pre-uninstall"), "stays")

	s.Upgrade(t, "mode: policyOnly\ndriver: {action: audit}")
	require.Contains(t, s.await(t, ""), "warn policy-accounts The service account "+who+" is in audit")

	require.Contains(t, s.Upgrade(t, noDriver+agent("enforce")), "It stays")
	said = s.await(t, "")
	require.Contains(t, said, "pass agents These agents are restricted to their own node: "+who)
	require.NotContains(t, said, "warn")
	require.NotContains(t, said, "may write any Node")
	require.Regexp(t, who+" keeps these permissions .* Do not delete the policy while", s.await(t, "--pre-uninstall"))
	s.Grant(t, s.Driver, []string{"serviceaccounts/token"}, "create")
	said = s.await(t, "", "agents")
	require.Contains(t, said, "fail agents The service account "+who+" is in enforce mode, but its token can still reach the whole cluster")
	require.NotContains(t, said, "pass agents")
	s.Upgrade(t, noDriver+agent("enforce")+"accepted: [{account: "+who+", rights: [create serviceaccounts/token], reason: It must}]")
	s.await(t, s.reader(t)+" --policy --wait 1s", "agents")

	rig.Must(s.Helm("uninstall", s.Name, "--namespace", s.Name))(t)
	s.await(t, "")
	s.DeleteBinding(t)
	require.Contains(t, s.await(t, "", "policy-scope", "agents", "accepted"), who+" is not restricted")
}

// The admission configuration is the one by which GKE guards critical priority classes.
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
	s := site{Release: &rig.Release{Cluster: rig.StartCluster(t, rig.Options{Flags: []string{"--admission-control-config-file", config}}), Name: "nodeward"}}
	s.CreateAccount(t, rig.Account{Namespace: s.Name, Name: "default"})
	require.Contains(t, s.await(t, "--pre"), "priorityClass.quota=true")
}
