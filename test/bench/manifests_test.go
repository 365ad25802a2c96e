//go:build linux

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// tenants returns the manifests for n namespaces. Each namespace has a DaemonSet and a Deployment, each with a service
// account of its own, and a Role for the DaemonSet. It also binds every service account of the cluster to the
// ClusterRole view.
func tenants(n int) string {
	var text strings.Builder
	for _, name := range rig.Keys("tenant-", n) {
		for _, kind := range []string{"DaemonSet", "Deployment"} {
			fmt.Fprintf(&text, `---
apiVersion: apps/v1
kind: %s
metadata:
  name: %s
  namespace: %s
spec:
  template:
    spec:
      serviceAccountName: %[2]s
      containers:
      - name: main
        image: example.com/main:1
`, kind, strings.ToLower(kind), name)
		}
		fmt.Fprintf(&text, `---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: own, namespace: %s}
rules:
- {apiGroups: [""], resources: [configmaps, pods], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: own, namespace: %[1]s}
roleRef: {kind: Role, name: own}
subjects:
- {kind: ServiceAccount, name: daemonset}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: all, namespace: %[1]s}
roleRef: {kind: ClusterRole, name: view}
subjects:
- {kind: Group, name: "system:serviceaccounts"}
`, name)
	}
	return text.String()
}

// BenchmarkManifests measures the commands that read manifests in place of a cluster.
func BenchmarkManifests(b *testing.B) {
	hideTimePerOp(b)
	binary := rig.Nodeward(b, false)
	measureManyNamespaces(b, binary)
	measureLargeList(b, binary)
}

// measureManyNamespaces shows how the time of a scan grows with the number of namespaces.
func measureManyNamespaces(b *testing.B, binary string) {
	// The ClusterRole view can read pods/log, so the tenants' reach is others. By default, that would fail the scan.
	args := []string{"scan", "-f", "-", "--fail-on", "cluster"}
	var small, large samples
	for range 5 {
		measureWithInput(b, &small, exec.Command(binary, args...), tenants(1000))
		measureWithInput(b, &large, exec.Command(binary, args...), tenants(10_000))
	}
	reportComparison(b, "10000-vs-1000-namespaces", large, small)
}

// measureLargeList measures scan and inject on a single YAML document of about 6 MiB.
func measureLargeList(b *testing.B, binary string) {
	const wantedBytes = 6 << 20
	namespaces := wantedBytes / len(tenants(1))
	driver := rig.Run(b, rig.Tool(b, "helm"), "template", rig.Root(b, "test/driver/chart"))
	list := asList(tenants(namespaces) + driver)
	b.ReportMetric(float64(len(list))/(1<<20), "list-MiB")

	commands := [][]string{
		{"scan", "-f", "-", "-o", "values"}, // With -o values, the reach does not affect the exit code.
		{"inject", "--image", "example.com/nodeward:1"},
	}
	for _, args := range commands {
		name := args[0]
		var times samples
		peakMiB := measureWithInput(b, &times, exec.Command(binary, args...), list)
		b.ReportMetric(peakMiB, name+"-list-MiB")
		b.ReportMetric(times.median(), name+"-list-ms")
	}
}

// asList turns YAML documents, each of which starts with "---", into one List such as `kubectl get -o yaml` prints.
func asList(documents string) string {
	toItems := strings.NewReplacer(
		"\n---\n", "\n- ", // A separator starts a new item.
		"\n", "\n  ", // Every other line is indented.
	)
	return "apiVersion: v1\nitems:" + toItems.Replace("\n"+documents) + "\nkind: List\n"
}

// measureWithInput is like measureCommand, but gives the command a file with that text as its standard input.
func measureWithInput(b *testing.B, times *samples, command *exec.Cmd, input string) (peakMiB float64) {
	path := filepath.Join(b.TempDir(), "input.yaml")
	rig.Replace(b, path, []byte(input))
	file := rig.Must(os.Open(path))(b)
	defer file.Close()
	command.Stdin = file
	return measureCommand(b, times, command)
}
