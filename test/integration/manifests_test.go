package integration

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// These are rules of a ClusterRole.
const (
	patchNodes    = `{apiGroups: [""], resources: [nodes], verbs: [patch]}`
	getNodesProxy = `{apiGroups: [""], resources: [nodes/proxy], verbs: [get]}`
	getSecrets    = `{apiGroups: [""], resources: [secrets], verbs: [get]}`
)

// noDriver is the chart's values for a release that serves no CSI driver.
const noDriver = "driver: {enabled: false}\n"

// onlyAgents is the start of the values for a release without a driver. Entries from agentEntry may follow it.
const onlyAgents = noDriver + "agents:\n"

// workload returns the manifest of a DaemonSet or a Deployment that runs as the service account.
func workload(kind, name string, who rig.Account, image string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s, namespace: %[3]s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {serviceAccountName: %[4]s, containers: [{name: main, image: %[5]q}]}
`, kind, name, who.Namespace, who.Name, image)
}

// clusterRole returns the manifest of a ClusterRole.
func clusterRole(name string, rules ...string) string {
	return fmt.Sprintf(`---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %s}
rules: [%s]
`, name, strings.Join(rules, ", "))
}

// accountWith returns the manifests of the service account, of a ClusterRole with these rules, and of their binding.
// All three have the same name.
func accountWith(who rig.Account, rules ...string) string {
	return clusterRole(who.Name, rules...) + fmt.Sprintf(`---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: %[1]s, name: %[2]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[2]s}
roleRef: {kind: ClusterRole, name: %[2]s}
subjects: [{kind: ServiceAccount, namespace: %[1]s, name: %[2]s}]
`, who.Namespace, who.Name)
}

// agentWith is accountWith, and adds a DaemonSet that runs as the service account.
func agentWith(who rig.Account, rules ...string) string {
	return accountWith(who, rules...) + workload("DaemonSet", who.Name, who, "example.com/agent")
}

// agentEntry returns an entry for the chart's value agents, with the profile own-node.
func agentEntry(who rig.Account, action string) string {
	return fmt.Sprintf(`
  %[2]s:
    profile: own-node
    serviceAccount: {namespace: %[1]s, name: %[2]s}
    action: %[3]s
`, who.Namespace, who.Name, action)
}

// definition returns the manifest of a namespaced CRD that accepts any field.
func definition(name, kind, version string) string {
	plural, group, _ := strings.Cut(name, ".")
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: %s
  scope: Namespaced
  names: {plural: %s, kind: %s}
  versions:
    - name: %s
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
`, name, group, plural, kind, version)
}

// writeFile returns the path of a new file that contains the text.
func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "input")
	rig.Replace(t, path, []byte(text))
	return path
}
