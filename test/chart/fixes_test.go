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

// scannedAgent is a part of one service account in the output of `scan -o json`.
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

// agent scans the service account tools/agent.
func (s scanner) agent(t *testing.T, manifests string) scannedAgent {
	result := s.scan(manifests, "-o", "json", "tools/agent")
	var report struct{ Accounts []scannedAgent }
	require.NoError(t, json.Unmarshal([]byte(result.stdout), &report), result.stderr)
	return report.Accounts[0]
}

// withValuesEnforced adds nodeward's chart, with the values that the scan drafts switched to enforce.
func (s scanner) withValuesEnforced(t *testing.T, manifests string) string {
	values := s.draft(manifests).stdout
	require.NotContains(t, values, "action: enforce", "a draft starts in audit")
	enforced := valuesFlag(t, strings.ReplaceAll(values, "action: audit", "action: enforce"))
	return manifests + "\n---\n" + renderText(t, enforced, "--set", "driver.enabled=false")
}

func kustomize(t *testing.T, manifests, patches string) (string, error) {
	dir := t.TempDir()
	rig.Replace(t, filepath.Join(dir, "all.yaml"), []byte(manifests))
	rig.Replace(t, filepath.Join(dir, "kustomization.yaml"), []byte("resources: [all.yaml]\n"+patches))
	return rig.Output(exec.Command(rig.Tool(t, "kubectl"), "kustomize", dir))
}

// agentManifests returns a DaemonSet with this image, and a ClusterRole for it. The rules are the items of a YAML list.
// Unlike those of daemonSetWithRole, these objects are complete enough for Kustomize.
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

// profileFile is the part of a file in files/profiles that these tests read.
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
	s := newScanner(t)
	for _, path := range rig.Must(filepath.Glob(rig.Root(t, "manifests/chart/files/profiles/*.yaml")))(t) {
		var profile profileFile
		require.NoError(t, yaml.Unmarshal(rig.Must(os.ReadFile(path))(t), &profile))
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		t.Run(name, func(t *testing.T) {
			for _, need := range profile.Needs {
				requireNeedIsShown(t, s, profile.Images[0], need.Resources[0], need.Because)
			}
			if len(profile.Fixes) > 0 {
				requireFixesWork(t, s, name, profile)
			}
		})
	}
}

func requireNeedIsShown(t *testing.T, s scanner, image, resource, reason string) {
	if strings.HasPrefix(resource, "daemonsets") {
		return // For this resource, the scan first suggests the profile's entry in `objects`.
	}
	manifests := agentManifests(image, ruleFor(resource, "create"))
	require.Contains(t, s.agent(t, manifests).Rights[0].Cure, reason)
}

// requireFixesWork gives an agent every permission that its profile has a fix for. It then applies what the scan
// prints, and checks the reach.
func requireFixesWork(t *testing.T, s scanner, name string, profile profileFile) {
	before := []string{readsPods}
	// The agent's own chart is not here, so its values are taken to remove their resources from the role.
	afterHelm := []string{readsPods}
	var helmValues []string
	for _, fix := range profile.Fixes {
		require.NotEmpty(t, fix.Cost)
		require.NotEmpty(t, fix.CheckedWith)
		lengths := []int{len(fix.Helm), len(fix.Objects), len(fix.Patch)}
		nonEmpty := slices.DeleteFunc(lengths, func(length int) bool { return length == 0 })
		require.Len(t, nonEmpty, 1, "a fix must have exactly one of helm, objects and patch")
		helmValues = append(helmValues, fix.Helm...)
		for _, resource := range fix.Resources {
			rule := ruleFor(resource, "get, create, update")
			before = append(before, rule)
			if fix.Helm == nil {
				afterHelm = append(afterHelm, rule)
			}
		}
	}
	manifests := agentManifests(profile.Images[0], before...)
	scanned := s.agent(t, manifests)
	require.Equal(t, name, scanned.Profile)
	require.NotEqual(t, "node", scanned.Reach)
	var printedValues []string
	for _, permission := range scanned.Rights {
		require.NotEmpty(t, permission.Fix.Cost, permission.Resources)
		printedValues = append(printedValues, permission.Fix.Helm...)
	}
	require.Equal(t, helmValues, slices.Compact(printedValues))
	summary := s.scan(manifests).stdout
	require.Contains(t, summary, "would limit 1 of 1 service account")
	for _, value := range helmValues {
		require.Contains(t, summary, "tools/agent: --set "+value+"\n")
	}

	manifests = agentManifests(profile.Images[0], afterHelm...)
	patches := s.scan(manifests, "-o", "patch").stdout
	patched := rig.Must(kustomize(t, manifests, patches))(t)
	require.Equal(t, profile.Reach.After, s.agent(t, s.withValuesEnforced(t, patched)).Reach)
}

func TestAPatchFailsOnceItsRoleHasChanged(t *testing.T) {
	t.Parallel()
	s := newScanner(t)
	const secrets = `{apiGroups: [""], resources: [secrets], verbs: [get]}`
	const logs = `{apiGroups: [""], resources: [namespaces, pods/log], verbs: [get]}`
	manifests := agentManifests("grafana/alloy", secrets, readsPods, logs)
	patches := s.scan(manifests, "-o", "patch").stdout
	require.Contains(t, patches, "Cost: The component")

	roles := ofKind[rbacv1.ClusterRole](t, parse(t, rig.Must(kustomize(t, manifests, patches))(t)), "ClusterRole")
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
	s := newScanner(t)
	manifests := agentManifests("grafana/alloy", ruleFor("secrets", "get"))
	require.True(t, s.agent(t, manifests).Rights[0].Fix.Patch)
	withRoleMetadata := func(fields string) string {
		return strings.Replace(manifests, "metadata: {name: agent.role}", "metadata: {name: agent.role, "+fields+"}", 1)
	}
	withSubject := func(subject string) string {
		return strings.Replace(manifests, "subjects: [", "subjects: ["+subject+", ", 1)
	}
	const deployment = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: d, namespace: tools}
spec: {template: {spec: {serviceAccountName: agent}}}
`
	for _, c := range []struct{ manifests, wantNote string }{
		{manifests: withSubject("{kind: ServiceAccount, name: b, namespace: c}"), wantNote: "also bound to c/b"},
		{manifests: withSubject("{kind: Group, name: developers}"), wantNote: "the group developers"},
		{manifests: manifests + deployment, wantNote: "other workloads use this service account"},
		{
			manifests: withRoleMetadata("labels: {addonmanager.kubernetes.io/mode: Reconcile}"),
			wantNote:  "your cluster's provider manages",
		},
		{
			manifests: withRoleMetadata("labels: {kubernetes.io/bootstrapping: rbac-defaults}"),
			wantNote:  "Kubernetes manages",
		},
		{
			manifests: withRoleMetadata("ownerReferences: [{kind: Agent, name: a}]"),
			wantNote:  "the controller of the Agent a manages",
		},
		{
			manifests: withRoleMetadata("labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}"),
			wantNote:  "by aggregation",
		},
		{manifests: strings.Replace(manifests, `["secrets"]`, `["*"]`, 1), wantNote: "with a wildcard"},
	} {
		patches := s.scan(c.manifests, "-o", "patch")
		require.YAMLEq(t, "patches: []", patches.stdout)
		require.Contains(t, patches.stderr, c.wantNote)
		for _, permission := range s.agent(t, c.manifests).Rights {
			require.False(t, permission.Fix.Patch, c.wantNote)
		}
		require.NotContains(t, s.scan(c.manifests).stdout, "would limit 1")
	}

	accepted := valuesFlag(t, "accepted: [{account: tools/agent, rights: [get secrets], reason: A component needs it}]")
	require.YAMLEq(t, "patches: []", s.scan(manifests, "-o", "patch", accepted).stdout)
}

func TestAFixNeverTakesObjectsOutOfEnforce(t *testing.T) {
	t.Parallel()
	s := newScanner(t)
	manifests := agentManifests("beats/filebeat", ruleFor("leases.coordination.k8s.io", "update"))
	// The agent's entry comes last, so that a line can be appended to it.
	const withoutObjects = `
unlisted: {action: audit}
agents:
  a:
    serviceAccount: {namespace: tools, name: agent}
    action: enforce
`
	const withFixInAudit = withoutObjects +
		"    objects: {action: audit, resources: {leases.coordination.k8s.io: {deny: true}}}\n"
	require.YAMLEq(t, withFixInAudit, s.draft(manifests, valuesFlag(t, withoutObjects)).stdout)

	const withEnforcedObjects = withoutObjects + "    objects: {resources: {pods: {deny: true}}}\n"
	draft := s.draft(manifests, valuesFlag(t, withEnforcedObjects))
	require.YAMLEq(t, withEnforcedObjects, draft.stdout)
	require.Contains(t, draft.stderr, "It was not added, because those objects are enforced")
}

func TestOneEntryRestrictsEveryUsualServiceAccountOfNFD(t *testing.T) {
	t.Parallel()
	s := newScanner(t)
	values := valuesFlag(t, `
driver: {enabled: false}
agents:
  nfd: {profile: nfd-worker, action: enforce, serviceAccount: {namespace: tools}}
`)
	release := renderText(t, values)
	worker := agentManifests("node-feature-discovery", ruleFor("nodefeatures.nfd.k8s-sigs.io", "update"))
	for _, name := range []string{"node-feature-discovery-worker", "nfd-node-feature-discovery-worker", "nfd-worker"} {
		manifests := strings.NewReplacer(
			"serviceAccountName: agent", "serviceAccountName: "+name,
			"ServiceAccount, name: agent", "ServiceAccount, name: "+name,
		).Replace(worker)
		require.Regexp(t, "node +tools/"+name+" +restricted by nodeward", s.scan(manifests+"---\n"+release).stdout)
		require.NotContains(t, s.draft(manifests, values).stdout, "tools_", "the draft must not add a second entry")
	}

	// One of the other names may have an entry of its own, without counting as listed twice.
	renderText(t, values, valuesFlag(t, `
agents:
  helm: {profile: nfd-worker, action: audit, serviceAccount: {namespace: tools, name: nfd-worker}}
`))
}
