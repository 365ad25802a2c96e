package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// applyFirstFix carries out the first fix in the findings, as a user would who keeps a values file.
// A fix is either a helm command, or a sentence that says which values to set.
func (s site) applyFirstFix(t *testing.T, findings string) {
	t.Helper()
	valuesFile := writeFile(t, rig.Must(s.Helm("get", "values", s.Name, "-n", s.Name, "-o", "yaml"))(t))
	fix := regexp.MustCompile("run: `(?P<command>helm [^`]+)`" + `|[Ss]et (?P<values>\S+=.*?) in nodeward's Helm values`)
	match := fix.FindStringSubmatch(findings)
	require.NotNil(t, match, findings)

	command := match[fix.SubexpIndex("command")]
	if command == "" {
		values := strings.ReplaceAll(match[fix.SubexpIndex("values")], " and ", ",")
		command = "helm upgrade nodeward CHART -n nodeward --reset-values --values FILE --set " + values
	} else {
		out, _ := s.nodeward("", "check")
		require.Regexp(t, `\n +`+regexp.QuoteMeta(command)+`\n`, out, "the command has a line of its own")
	}
	command = strings.NewReplacer("CHART", rig.Chart(t), "FILE", valuesFile).Replace(command)
	rig.Must(s.Helm(strings.Fields(strings.TrimPrefix(command, "helm "))...))(t)
}

// misconfiguration is a way to break a healthy site, and what `nodeward check` must then report.
type misconfiguration struct {
	name        string
	introduce   func(*testing.T)
	wantFailing []string
	wantText    string
}

// editsOfThePolicy returns the misconfigurations that change the admission policy or its binding.
func (s site) editsOfThePolicy() []misconfiguration {
	const (
		policy  = "validatingadmissionpolicy"
		binding = "validatingadmissionpolicybinding"
	)
	jsonPatch := func(kind, op, path, value string) func(*testing.T) {
		return func(t *testing.T) {
			patch := fmt.Sprintf(`[{"op":%q,"path":%q,"value":%s}]`, op, path, value)
			s.Kubectl(t, "", "patch", kind, s.Name, "--type=json", "--patch", patch)
		}
	}
	return []misconfiguration{
		{
			name:        "a binding that only warns",
			introduce:   jsonPatch(binding, "replace", "/spec/validationActions", `["Warn"]`),
			wantFailing: []string{"policy-rules", "policy-accounts", "policy-scope"},
			wantText:    "with the action Deny",
		},
		{
			name:        "no binding",
			introduce:   func(t *testing.T) { s.DeleteBinding(t) },
			wantFailing: []string{"policy-rules", "policy-accounts", "policy-scope"},
			wantText:    "RBAC allows it to write Nodes",
		},
		{
			name: "a binding for some Nodes",
			introduce: jsonPatch(binding, "add", "/spec/matchResources", `{"excludeResourceRules":[{`+
				`"apiGroups":[""],"apiVersions":["*"],"operations":["*"],"resources":["nodes"],"resourceNames":["worker-7"]}]}`),
			wantFailing: []string{"policy-accounts", "policy-scope"},
			wantText:    "everywhere",
		},
		{
			name: "a match condition that exempts one Node",
			introduce: jsonPatch(policy, "replace", "/spec/matchConditions/0/expression", fmt.Sprintf(
				`"request.name != 'worker-7' && request.userInfo.username in [\"%s\", \"%s\"]"`,
				s.Driver.Username(), s.Account.Username())),
			wantFailing: []string{"policy-accounts", "policy-scope"},
			wantText:    "its match condition has been changed",
		},
		{
			name: "a second match condition",
			introduce: jsonPatch(policy, "add", "/spec/matchConditions/-",
				`{"name":"x","expression":"request.name != 'worker-7'"}`),
			wantFailing: []string{"policy-accounts", "policy-scope"},
			wantText:    "match condition",
		},
		{
			name:        "errors ignored",
			introduce:   jsonPatch(policy, "replace", "/spec/failurePolicy", `"Ignore"`),
			wantFailing: []string{"policy-accounts", "policy-scope"},
			wantText:    "failurePolicy",
		},
		{
			name: "a rule that exempts one Node",
			introduce: jsonPatch(policy, "replace", "/spec/validations/3/expression",
				`"request.name == 'worker-7' || variables.tokenNodes == [request.name]"`),
			wantFailing: []string{"policy-rules", "policy-accounts"},
			wantText:    "rule own-node",
		},
		{
			name:        "a changed value",
			introduce:   jsonPatch(policy, "replace", "/spec/variables/4/expression", `"['edited']"`),
			wantFailing: []string{"policy-rules", "policy-accounts"},
			wantText:    "contains the chart's values",
		},
	}
}

// mistakesInTheInstall returns the misconfigurations of the values and the DaemonSets. Some cause only a warning.
func (s site) mistakesInTheInstall() []misconfiguration {
	upgradeWith := func(values string) func(*testing.T) {
		return func(t *testing.T) { s.Upgrade(t, values) }
	}
	return []misconfiguration{
		{
			name:        "no DaemonSet",
			introduce:   func(t *testing.T) { s.Kubectl(t, "", "delete", "daemonset", s.Name, "-n", s.Name) },
			wantFailing: []string{"sidecars"},
			wantText:    "DaemonSet is missing",
		},
		{
			name:        "no permissions",
			introduce:   upgradeWith("rbac: {nodeAccess: false}"),
			wantFailing: []string{"rbac"},
			wantText:    "may not patch Nodes",
		},
		{
			name:        "another service account",
			introduce:   upgradeWith("driver: {serviceAccount: {name: typo}}"),
			wantFailing: []string{"policy-accounts"},
			wantText:    "the policy does not list it",
		},
		{
			name:      "a grant that is left on",
			introduce: upgradeWith("driver: {transitionalGrant: true}"),
			wantText:  "which it does not need",
		},
		{
			name:      "another kubelet directory",
			introduce: upgradeWith("kubeletDir: /data/kubelet"),
			wantText:  "kubelet's directory at /var/lib/kubelet",
		},
		{
			name: "symlinks",
			introduce: func(t *testing.T) {
				s.Kubectl(t, "", "set", "env", "daemonset/csi-nodeplugin-fluid", "-n", s.Name, "NODEPUBLISH_METHOD=symlink")
			},
			wantText: "symlink",
		},
	}
}

func TestTheFixesThatCheckPrintsWork(t *testing.T) {
	t.Parallel()
	s := newHealthySite(t)
	for _, c := range slices.Concat(s.editsOfThePolicy(), s.mistakesInTheInstall()) {
		// A case that fails leaves the site broken, so the later cases would fail for no reason of their own.
		require.True(t, t.Run(c.name, func(t *testing.T) {
			c.introduce(t)
			findings := s.awaitCheck(t, "", c.wantFailing...)
			require.Contains(t, findings, c.wantText)
			s.applyFirstFix(t, findings)
			s.awaitNoWarning(t)
		}))
	}

	t.Run("permissions that would outlive the policy", func(t *testing.T) {
		s.installDriver(t, "csi.useNodeAuthorization=false")
		s.rollOut(t)
		s.applyFirstFix(t, s.awaitCheck(t, "--pre-uninstall", "leftover-rights"))
		s.awaitCheck(t, "--pre-uninstall")
	})
}

// The steps between the subtests prepare the site for the subtests after them, so that each subtest can run alone.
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
			s.rollOut(t)
			findings := s.awaitCheck(t, "")
			require.Contains(t, findings, "warn workloads The CSI plugin's DaemonSet csi-nodeplugin-fluid was not found", mode)
		}
	})

	s.installAll(t)

	t.Run("a Windows node with the plugin's pending pod", func(t *testing.T) {
		s.CreateNode(t, "a-windows", map[string]string{"kubernetes.io/os": "windows"})
		s.addPod(t, "csi-nodeplugin-fluid", "a-windows")
		require.NotContains(t, s.awaitCheck(t, ""), "warn")
	})

	t.Run("a pool that selects no Node", func(t *testing.T) {
		s.Upgrade(t, "restrictions: {pools: [{nodeSelector: {tier: gold}, maxLabels: 1}]}")
		s.Label(t, s.node, rig.Changes{"tier": new("yes")})
		require.Contains(t, s.awaitCheck(t, ""), "warn pools The value restrictions.pools[0] selects tier=gold")
		s.Upgrade(t, `restrictions: {pools: [{nodeSelector: {tier: "yes"}, maxLabels: 1}]}`)
		require.NotContains(t, s.awaitCheck(t, ""), "warn")
	})

	t.Run("two releases in one namespace", func(t *testing.T) {
		rig.Must(s.Helm("install", "cache", rig.Chart(t), "-n", s.Name,
			"--set", "mode=policyOnly",
			"--set", "driver.name=cache.example.com",
			"--set", "driver.serviceAccount.name=cache",
			"--set", "driver.labels.prefixes={cache.example.com/}"))(t)
		findings := s.awaitCheck(t, "")
		require.Contains(t, findings, "The release cache ")
		require.Contains(t, findings, "The release nodeward ")
		require.NotContains(t, s.awaitCheck(t, "--release cache"), "The release nodeward ")
		require.Contains(t, s.awaitCheck(t, "--release other", "installation"),
			"cache in namespace nodeward, nodeward in namespace nodeward")
		rig.Must(s.Helm("uninstall", "cache", "-n", s.Name))(t)
		s.Kubectl(t, "", "delete", "validatingadmissionpolicy,validatingadmissionpolicybinding",
			"cache-nodeward", "cache-nodeward-kubelets")
	})

	rig.Must(s.Helm("uninstall", s.Name, "-n", s.Name))(t)

	t.Run("a chart of another version", func(t *testing.T) {
		chart := filepath.Join(t.TempDir(), "chart")
		require.NoError(t, os.CopyFS(chart, os.DirFS(rig.Chart(t))))
		rules := filepath.Join(chart, "files/policy/manager-rules.yaml")
		const addedRule = "- {expression: 'true', message: 'nodeward/later: a later rule'}\n"
		rig.Replace(t, rules, append(rig.Must(os.ReadFile(rules))(t), addedRule...))
		rig.Must(s.Helm("install", s.Name, chart, "-n", s.Name, "--set", "driver.serviceAccount.namespace="+s.Name))(t)
		findings := s.awaitCheck(t, "--policy", "policy-rules", "policy-accounts")
		require.Contains(t, findings, "an added rule", "the edited chart still has the version of this binary")

		const laterVersion = "{apiVersion: v2, name: nodeward, version: 9.0.0, appVersion: v9.0.0}"
		rig.Replace(t, filepath.Join(chart, "Chart.yaml"), []byte(laterVersion))
		rig.Must(s.Helm("upgrade", s.Name, chart, "-n", s.Name, "--reuse-values"))(t)
		require.Contains(t, s.awaitCheck(t, "--policy"), "warn policy-rules The installed chart is another version")
		rig.Must(s.Helm("uninstall", s.Name, "-n", s.Name))(t)
	})

	t.Run("install.yaml moved to another namespace by Kustomize", func(t *testing.T) {
		dir := t.TempDir()
		rig.Replace(t, filepath.Join(dir, "install.yaml"), rig.Must(os.ReadFile(rig.Root(t, "manifests/install.yaml")))(t))
		rig.Replace(t, filepath.Join(dir, "kustomization.yaml"), []byte("resources: [install.yaml]\nnamespace: "+s.Name))
		s.Kubectl(t, "", "delete", "daemonset", "csi-nodeplugin-fluid", "-n", s.Name)
		s.Kubectl(t, "", "apply", "--kustomize", dir)
		findings := s.awaitCheck(t, "--policy", "policy-accounts")
		require.Contains(t, findings,
			"nodeward/nodeward is not restricted, because the policy does not list it. RBAC allows it to write Nodes")
		require.Contains(t, findings, "Remove `namespace:` from the kustomization")
	})
}
