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

// tenants returns that many namespaces. Each has a DaemonSet and a Deployment with
// accounts and a role of their own, and binds every account of the cluster to view.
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

func BenchmarkManifests(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	binary := rig.Nodeward(b, false)
	var peak float64
	run := func(into *samples, input string, args ...string) {
		file := filepath.Join(b.TempDir(), "input.yaml")
		rig.Replace(b, file, []byte(input))
		command, stdin := exec.Command(binary, args...), rig.Must(os.Open(file))(b)
		defer stdin.Close()
		command.Stdin, peak = stdin, 0
		into.time(b, func() error { return runForPeak(command, &peak) })
	}

	var small, large samples
	for range 5 {
		run(&small, tenants(1000), "scan", "-f", "-")
		run(&large, tenants(10_000), "scan", "-f", "-")
	}
	compare(b, "10000-vs-1000-namespaces", large, small)

	const size = 6 << 20
	fluid := rig.Run(b, rig.Tool(b, "helm"), "template", rig.Root(b, "test/driver/chart"))
	list := "apiVersion: v1\nitems:" + strings.NewReplacer("\n---\n", "\n- ", "\n", "\n  ").Replace("\n"+tenants(size/len(tenants(1)))+fluid) + "\nkind: List\n"
	b.ReportMetric(float64(len(list))/(1<<20), "list-MiB")
	for _, args := range [][]string{{"scan", "-f", "-", "-o", "values"}, {"inject", "--image", "example.com/nodeward:1"}} {
		var took samples
		run(&took, list, args...)
		b.ReportMetric(peak, args[0]+"-list-MiB")
		b.ReportMetric(took.median(), args[0]+"-list-ms")
	}
}
