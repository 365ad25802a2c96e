package chart

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// scanner runs `nodeward scan` on manifests.
type scanner struct{ binary string }

// print ignores the exit code, which is 1 for most of these inputs.
func (s scanner) print(manifests string, args ...string) (stdout, stderr string) {
	var notes strings.Builder
	scan := exec.Command(s.binary, append([]string{"scan", "-f", "-"}, args...)...)
	scan.Stdin = strings.NewReader(manifests)
	scan.Stderr = &notes
	out, _ := scan.Output()
	return string(out), notes.String()
}

type scannedAgent struct {
	Reach, Profile string
	Rights         []struct {
		Resources []string
		Cure      string
		Fix       struct {
			Helm           []string
			Patch, Objects bool
			Cost           string
		}
	}
}

func (s scanner) agent(t *testing.T, manifests string) scannedAgent {
	out, notes := s.print(manifests, "-o", "json", "tools/agent")
	var report struct{ Accounts []scannedAgent }
	require.NoError(t, json.Unmarshal([]byte(out), &report), notes)
	return report.Accounts[0]
}

// withValuesEnforced adds nodeward's chart, with the values that the scan drafts switched to enforce.
func (s scanner) withValuesEnforced(t *testing.T, manifests string) string {
	values, _ := s.print(manifests, "-o", "values")
	require.NotContains(t, values, "action: enforce", "a draft starts in audit")
	enforced := valuesFile(t, strings.ReplaceAll(values, "action: audit", "action: enforce"))
	return manifests + "\n---\n" + rig.Must(template(t, "", rig.Chart(t), enforced, "--set", "driver.enabled=false"))(t)
}

func kustomize(t *testing.T, manifests, patches string) (string, error) {
	dir := t.TempDir()
	rig.Replace(t, filepath.Join(dir, "all.yaml"), []byte(manifests))
	rig.Replace(t, filepath.Join(dir, "kustomization.yaml"), []byte("resources: [all.yaml]\n"+patches))
	return rig.Output(exec.Command(rig.Tool(t, "kubectl"), "kustomize", dir))
}

// agentManifests returns a DaemonSet with this image, and a ClusterRole for it. The rules are the items of a YAML list.
func agentManifests(image string, rules ...string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: tools}
spec: {template: {spec: {serviceAccountName: agent, containers: [{name: main, image: "example.com/%s:1"}]}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: agent.role}
rules: [%s]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: agent}
roleRef: {kind: ClusterRole, name: agent.role}
subjects: [{kind: ServiceAccount, name: agent, namespace: tools}]
`, image, strings.Join(rules, ", "))
}

const readsPods = `{apiGroups: [""], resources: [pods], verbs: [list], resourceNames: []}`

// ruleFor takes a resource in the form RESOURCE[.GROUP][/SUBRESOURCE].
func ruleFor(resource, verbs string) string {
	name, subresource, _ := strings.Cut(resource, "/")
	name, group, _ := strings.Cut(name, ".")
	return fmt.Sprintf("{apiGroups: [%q], resources: [%q], verbs: [%s]}",
		group, strings.TrimSuffix(name+"/"+subresource, "/"), verbs)
}

type profileFile struct {
	Images []string
	Reach  struct{ After string }
	Fixes  []struct {
		Resources, Helm   []string
		Objects, Patch    json.RawMessage
		Cost, CheckedWith string
	}
	Needs []struct {
		Resources []string
		Because   string
	}
}

func TestEveryFixLimitsItsAgentToItsNode(t *testing.T) {
	t.Parallel()
	s := scanner{rig.Nodeward(t, false)}
	for _, path := range rig.Must(filepath.Glob(rig.Root(t, "manifests/chart/files/profiles/*.yaml")))(t) {
		var profile profileFile
		require.NoError(t, yaml.Unmarshal(rig.Must(os.ReadFile(path))(t), &profile))
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		t.Run(name, func(t *testing.T) {
			for _, need := range profile.Needs {
				manifests := agentManifests(profile.Images[0], ruleFor(need.Resources[0], "create"))
				if !strings.HasPrefix(need.Resources[0], "daemonsets") { // The profile narrows that one first.
					require.Contains(t, s.agent(t, manifests).Rights[0].Cure, need.Because)
				}
			}
			if len(profile.Fixes) > 0 {
				requireFixesWork(t, s, name, profile)
			}
		})
	}
}

func requireFixesWork(t *testing.T, s scanner, name string, profile profileFile) {
	before := []string{readsPods}
	// The agent's own chart is not here, so its values are taken to remove their resources from the role.
	afterHelm := []string{readsPods}
	var helmValues []string
	for _, fix := range profile.Fixes {
		require.NotEmpty(t, fix.Cost)
		require.NotEmpty(t, fix.CheckedWith)
		kinds := slices.DeleteFunc([]int{len(fix.Helm), len(fix.Objects), len(fix.Patch)}, func(n int) bool { return n == 0 })
		require.Len(t, kinds, 1, "a fix is of exactly one kind")
		helmValues = append(helmValues, fix.Helm...)
		for _, resource := range fix.Resources {
			before = append(before, ruleFor(resource, "get, create, update"))
			if fix.Helm == nil {
				afterHelm = append(afterHelm, before[len(before)-1])
			}
		}
	}
	manifests := agentManifests(profile.Images[0], before...)
	scanned := s.agent(t, manifests)
	require.Equal(t, name, scanned.Profile)
	require.NotEqual(t, "node", scanned.Reach)
	var printedValues []string
	for _, right := range scanned.Rights {
		require.NotEmpty(t, right.Fix.Cost, right.Resources)
		printedValues = append(printedValues, right.Fix.Helm...)
	}
	require.Equal(t, helmValues, slices.Compact(printedValues))
	summary, _ := s.print(manifests)
	require.Contains(t, summary, "would limit 1 of 1 service account")
	for _, value := range helmValues {
		require.Contains(t, summary, "tools/agent: --set "+value+"\n")
	}

	manifests = agentManifests(profile.Images[0], afterHelm...)
	patches, _ := s.print(manifests, "-o", "patch")
	patched := rig.Must(kustomize(t, manifests, patches))(t)
	require.Equal(t, profile.Reach.After, s.agent(t, s.withValuesEnforced(t, patched)).Reach)
}

func TestAPatchFailsOnceItsRoleHasChanged(t *testing.T) {
	t.Parallel()
	s := scanner{rig.Nodeward(t, false)}
	const secrets = `{apiGroups: [""], resources: [secrets], verbs: [get]}`
	const logs = `{apiGroups: [""], resources: [namespaces, pods/log], verbs: [get]}`
	manifests := agentManifests("grafana/alloy", secrets, readsPods, logs)
	patches, _ := s.print(manifests, "-o", "patch")
	require.Contains(t, patches, "Cost: The component")

	roles := all[rbacv1.ClusterRole](t, parse(t, rig.Must(kustomize(t, manifests, patches))(t)), "ClusterRole")
	require.Equal(t, []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}, ResourceNames: []string{}},
		{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"get"}},
	}, roles[0].Rules)

	for _, rules := range [][]string{
		{readsPods, secrets, logs},
		{secrets, readsPods},
		{secrets, readsPods, logs, secrets},
		{strings.Replace(secrets, "[secrets]", "[secrets, configmaps]", 1), readsPods, logs},
	} {
		_, err := kustomize(t, agentManifests("grafana/alloy", rules...), patches)
		require.ErrorContains(t, err, "testing value /rules failed", rules)
	}
}

func TestARoleThatOthersDependOnIsNotPatched(t *testing.T) {
	t.Parallel()
	s := scanner{rig.Nodeward(t, false)}
	manifests := agentManifests("grafana/alloy", ruleFor("secrets", "get"))
	require.True(t, s.agent(t, manifests).Rights[0].Fix.Patch)
	const role = "metadata: {name: agent.role}"
	const subjects = "subjects: ["
	withMetadata := func(fields string) string {
		return strings.Replace(manifests, role, role[:len(role)-1]+", "+fields+"}", 1)
	}
	for input, want := range map[string]string{
		strings.Replace(manifests, subjects, subjects+"{kind: ServiceAccount, name: b, namespace: c}, ", 1): "also bound to c/b",
		strings.Replace(manifests, subjects, subjects+"{kind: Group, name: developers}, ", 1):               "the group developers",
		manifests + "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: d, namespace: tools}, " +
			"spec: {template: {spec: {serviceAccountName: agent}}}}": "other workloads use this service account",
		withMetadata("labels: {addonmanager.kubernetes.io/mode: Reconcile}"):          "your cluster's provider manages",
		withMetadata("labels: {kubernetes.io/bootstrapping: rbac-defaults}"):          "Kubernetes manages",
		withMetadata("ownerReferences: [{kind: Agent, name: a}]"):                     "the controller of the Agent a manages",
		withMetadata("labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}"): "by aggregation",
		strings.Replace(manifests, `["secrets"]`, `["*"]`, 1):                         "with a wildcard",
	} {
		patches, notes := s.print(input, "-o", "patch")
		require.YAMLEq(t, "patches: []", patches)
		require.Contains(t, notes, want)
		for _, right := range s.agent(t, input).Rights {
			require.False(t, right.Fix.Patch, want)
		}
		summary, _ := s.print(input)
		require.NotContains(t, summary, "would limit 1")
	}

	accepted := valuesFile(t, "accepted: [{account: tools/agent, rights: [get secrets], reason: A component needs it}]")
	patches, _ := s.print(manifests, "-o", "patch", accepted)
	require.YAMLEq(t, "patches: []", patches)
}

func TestAFixNeverTakesObjectsOutOfEnforce(t *testing.T) {
	t.Parallel()
	s := scanner{rig.Nodeward(t, false)}
	manifests := agentManifests("beats/filebeat", ruleFor("leases.coordination.k8s.io", "update"))
	const entry = "agents:\n  a: {serviceAccount: {namespace: tools, name: agent}, action: enforce%s}\nunlisted: {action: audit}\n"

	values, _ := s.print(manifests, "-o", "values", valuesFile(t, fmt.Sprintf(entry, "")))
	require.YAMLEq(t, fmt.Sprintf(entry, ", objects: {action: audit, resources: {leases.coordination.k8s.io: {deny: true}}}"), values)

	enforced := fmt.Sprintf(entry, ", objects: {resources: {pods: {deny: true}}}")
	values, notes := s.print(manifests, "-o", "values", valuesFile(t, enforced))
	require.YAMLEq(t, enforced, values)
	require.Contains(t, notes, "It was not added, because those objects are enforced")
}

func TestOneEntryRestrictsEveryUsualServiceAccountOfNFD(t *testing.T) {
	t.Parallel()
	s := scanner{rig.Nodeward(t, false)}
	const values = "driver: {enabled: false}\nagents: {nfd: {profile: nfd-worker, action: enforce, serviceAccount: {namespace: tools}}}\n"
	chart := rig.Must(template(t, "", rig.Chart(t), valuesFile(t, values)))(t)
	for _, name := range []string{"node-feature-discovery-worker", "nfd-node-feature-discovery-worker", "nfd-worker"} {
		manifests := agentManifests("node-feature-discovery", ruleFor("nodefeatures.nfd.k8s-sigs.io", "update"))
		manifests = strings.NewReplacer("Name: agent,", "Name: "+name+",", "Account, name: agent", "Account, name: "+name).Replace(manifests)
		summary, _ := s.print(manifests + "---\n" + chart)
		require.Regexp(t, "node +tools/"+name+" +restricted by nodeward", summary)
		drafted, _ := s.print(manifests, "-o", "values", valuesFile(t, values))
		require.NotContains(t, drafted, "tools_", "the entry covers it already")
	}
	second := "agents: {helm: {profile: nfd-worker, action: audit, serviceAccount: {namespace: tools, name: nfd-worker}}}"
	rig.Must(template(t, "", rig.Chart(t), valuesFile(t, values), valuesFile(t, second)))(t)
}
