package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

var (
	cureCommand = regexp.MustCompile("run: `(helm [^`]+)`")
	cureValues  = regexp.MustCompile(`[Ss]et (\S+=.*?) in nodeward's Helm values`)
)

// cure does what `check` said first, as a user would who has a values file.
func (s site) cure(t *testing.T, said string) {
	t.Helper()
	file := writeFile(t, rig.Must(s.Helm("get", "values", s.Name, "-n", s.Name, "-o", "yaml"))(t))
	command, values := cureCommand.FindStringSubmatchIndex(said), cureValues.FindStringSubmatchIndex(said)
	var text string
	if values != nil && (command == nil || values[0] < command[0]) {
		text = "helm upgrade nodeward CHART -n nodeward --reset-values --values FILE --set " + strings.ReplaceAll(said[values[2]:values[3]], " and ", ",")
	} else {
		require.NotNil(t, command, said)
		text = said[command[2]:command[3]]
		out, _ := s.nodeward("", "check")
		require.Regexp(t, `\n +`+regexp.QuoteMeta(text)+`\n`, out, "the command has a line of its own")
	}
	rig.Must(s.Helm(strings.Fields(strings.NewReplacer("CHART", rig.Chart(t), "FILE", file).Replace(text))[1:]...))(t)
}

// CI runs this on both Helms.
func TestCuresThatAreCommandsWork(t *testing.T) {
	t.Parallel()
	s := newSoundSite(t, rig.Options{})
	const policy, binding = "validatingadmissionpolicy", "validatingadmissionpolicybinding"
	edit := func(kind, op, path, value string) func(*testing.T) {
		return func(t *testing.T) {
			s.Kubectl(t, "", "patch", kind, s.Name, "--type=json", "--patch", fmt.Sprintf(`[{"op":%q,"path":%q,"value":%s}]`, op, path, value))
		}
	}
	exempt := fmt.Sprintf(`"request.name != 'worker-7' && request.userInfo.username in [\"%s\", \"%s\"]"`, s.Driver.Username(), s.Account.Username())
	for _, c := range []struct {
		name, says, failing string
		harm                func(*testing.T)
	}{
		{"a binding that only warns", "with the action Deny", "policy-rules policy-accounts policy-scope", edit(binding, "replace", "/spec/validationActions", `["Warn"]`)},
		{"no binding", "RBAC allows it to write Nodes", "policy-rules policy-accounts policy-scope", func(t *testing.T) { s.DeleteBinding(t) }},
		{"a binding for some Nodes", "everywhere", "policy-accounts policy-scope",
			edit(binding, "add", "/spec/matchResources", `{"excludeResourceRules":[{"apiGroups":[""],"apiVersions":["*"],"operations":["*"],"resources":["nodes"],"resourceNames":["worker-7"]}]}`)},
		{"one Node exempt", "its match condition has been changed", "policy-accounts policy-scope", edit(policy, "replace", "/spec/matchConditions/0/expression", exempt)},
		{"a second match condition", "match condition", "policy-accounts policy-scope",
			edit(policy, "add", "/spec/matchConditions/-", `{"name":"x","expression":"request.name != 'worker-7'"}`)},
		{"errors ignored", "failurePolicy", "policy-accounts policy-scope", edit(policy, "replace", "/spec/failurePolicy", `"Ignore"`)},
		{"a rule that spares one Node", "rule own-node", "policy-rules policy-accounts",
			edit(policy, "replace", "/spec/validations/3/expression", `"request.name == 'worker-7' || variables.tokenNodes == [request.name]"`)},
		{"a changed value", "contains the chart's values", "policy-rules policy-accounts", edit(policy, "replace", "/spec/variables/4/expression", `"['edited']"`)},
		{"no DaemonSet", "DaemonSet is missing", "sidecars", func(t *testing.T) { s.Kubectl(t, "", "delete", "daemonset", s.Name, "-n", s.Name) }},
		{"no rights", "may not patch Nodes", "rbac", func(t *testing.T) { s.Upgrade(t, "rbac: {nodeAccess: false}") }},
		{"another account", "the policy does not list it", "policy-accounts", func(t *testing.T) { s.Upgrade(t, "driver: {serviceAccount: {name: typo}}") }},
		{"a grant that is left on", "which it does not need", "", func(t *testing.T) { s.Upgrade(t, "driver: {transitionalGrant: true}") }},
		{"another kubelet directory", "kubelet's directory at /var/lib/kubelet", "", func(t *testing.T) { s.Upgrade(t, "kubeletDir: /data/kubelet") }},
		{"symlinks", "symlink", "", func(t *testing.T) {
			s.Kubectl(t, "", "set", "env", "daemonset/csi-nodeplugin-fluid", "-n", s.Name, "NODEPUBLISH_METHOD=symlink")
		}},
	} {
		require.True(t, t.Run(c.name, func(t *testing.T) {
			c.harm(t)
			said := s.await(t, "", strings.Fields(c.failing)...)
			require.Contains(t, said, c.says)
			s.cure(t, said)
			rig.Until(t, "no warning", func() bool { return !strings.Contains(s.await(t, ""), "warn ") })
		}))
	}

	t.Run("rights that would outlive the policy", func(t *testing.T) {
		s.installDriver(t, "csi.useNodeAuthorization=false")
		s.rollOut(t, true)
		s.cure(t, s.await(t, "--pre-uninstall", "leftover-rights"))
		s.await(t, "--pre-uninstall")
	})
}

func TestCheckOfOtherInstalls(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)

	t.Run("waiting prints only the last result", func(t *testing.T) {
		out, err := s.nodeward("", "check", "--policy", "--wait", "1s")
		require.Error(t, err)
		require.Equal(t, 1, strings.Count(out, "FAIL"))

		waited := make(chan string)
		go func() {
			out, err := s.nodeward("", "check", "--policy", "--wait", "3m")
			waited <- fmt.Sprint(out, err)
		}()
		s.Upgrade(t, "rbac: {nodeAccess: false}")
		out = <-waited
		require.Contains(t, out, "PASS  policy-rules      Each of these rules denied")
		require.NotContains(t, out, "FAIL")
	})

	t.Run("no Fluid at all", func(t *testing.T) {
		for _, mode := range []string{"sidecar", "policyOnly", "daemonset"} {
			s.Upgrade(t, "mode: "+mode)
			s.rollOut(t, true)
			require.Contains(t, s.await(t, ""), "warn workloads The CSI plugin's DaemonSet csi-nodeplugin-fluid was not found", mode)
		}
	})

	t.Run("a Windows node with the plugin's pending pod", func(t *testing.T) {
		s.installDriver(t, generatedKubeconfig)
		s.rollOut(t, true)
		s.CreateNode(t, "a-windows", map[string]string{"kubernetes.io/os": "windows"})
		s.addPod(t, "csi-nodeplugin-fluid", "a-windows")
		require.NotContains(t, s.await(t, ""), "warn")
	})

	t.Run("a pool that selects no Node", func(t *testing.T) {
		s.Upgrade(t, "restrictions: {pools: [{nodeSelector: {tier: gold}, maxLabels: 1}]}")
		s.Label(t, s.node, rig.Changes{"tier": new("yes")})
		require.Contains(t, s.await(t, ""), "warn pools The value restrictions.pools[0] selects tier=gold")
		s.Upgrade(t, `restrictions: {pools: [{nodeSelector: {tier: "yes"}, maxLabels: 1}]}`)
		require.NotContains(t, s.await(t, ""), "warn")
	})

	t.Run("two releases in one namespace", func(t *testing.T) {
		rig.Must(s.Helm("install", "cache", rig.Chart(t), "-n", s.Name, "--set",
			"mode=policyOnly,driver.name=cache.example.com,driver.serviceAccount.name=cache,driver.labels.prefixes={cache.example.com/}"))(t)
		said := s.await(t, "")
		require.Contains(t, said, "The release cache ")
		require.Contains(t, said, "The release nodeward ")
		require.NotContains(t, s.await(t, "--release cache"), "The release nodeward ")
		require.Contains(t, s.await(t, "--release other", "installation"), "cache in namespace nodeward, nodeward in namespace nodeward")
		rig.Must(s.Helm("uninstall", "cache", s.Name, "-n", s.Name))(t)
		s.Kubectl(t, "", "delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", "cache-nodeward", "cache-nodeward-kubelets")
	})

	t.Run("a chart of another release", func(t *testing.T) {
		chart := filepath.Join(t.TempDir(), "chart")
		require.NoError(t, os.CopyFS(chart, os.DirFS(rig.Chart(t))))
		rules := filepath.Join(chart, "files/policy/manager-rules.yaml")
		rig.Replace(t, rules, append(rig.Must(os.ReadFile(rules))(t), "- {expression: 'true', message: 'nodeward/later: a later rule'}\n"...))
		rig.Must(s.Helm("install", s.Name, chart, "-n", s.Name, "--set", "driver.serviceAccount.namespace="+s.Name))(t)
		require.Contains(t, s.await(t, "--policy", "policy-rules", "policy-accounts"), "an added rule", "it claims to be this release")
		rig.Replace(t, filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: nodeward, version: 9.0.0, appVersion: v9.0.0}"))
		rig.Must(s.Helm("upgrade", s.Name, chart, "-n", s.Name, "--reuse-values"))(t)
		require.Contains(t, s.await(t, "--policy"), "warn policy-rules The installed chart is another version")
		rig.Must(s.Helm("uninstall", s.Name, "-n", s.Name))(t)
	})

	t.Run("install.yaml moved by Kustomize", func(t *testing.T) {
		dir := t.TempDir()
		rig.Replace(t, filepath.Join(dir, "install.yaml"), rig.Must(os.ReadFile(rig.Root(t, "manifests/install.yaml")))(t))
		rig.Replace(t, filepath.Join(dir, "kustomization.yaml"), []byte("resources: [install.yaml]\nnamespace: "+s.Name))
		s.Kubectl(t, "", "delete", "daemonset", "csi-nodeplugin-fluid", "-n", s.Name)
		s.Kubectl(t, "", "apply", "--kustomize", dir)
		said := s.await(t, "--policy", "policy-accounts")
		require.Contains(t, said, "nodeward/nodeward is not restricted, because the policy does not list it. RBAC allows it to write Nodes")
		require.Contains(t, said, "Remove `namespace:` from the kustomization")
	})
}
