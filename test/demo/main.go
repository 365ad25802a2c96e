// Command demo shows nodeward at work against a real API server on loopback.
package main

import (
	"fmt"
	"os"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

func main() {
	os.Exit(rig.Main(demo))
}

func demo(t rig.T) int {
	const node, other = "worker-1", "worker-2"
	binary := rig.Nodeward(t, false)

	fmt.Println("1. Start etcd and kube-apiserver, and install the chart")
	release := rig.StartCluster(t, rig.Options{}).Install(t, "")
	release.CreateNode(t, node, nil)
	release.CreateNode(t, other, nil)
	fmt.Printf("   Kubernetes %s, Nodes %s and %s\n", rig.Must(release.Discovery().ServerVersion())(t).GitVersion, node, other)
	showLabels := func() { fmt.Printf("   labels of %s: %v\n", node, release.Node(t, node).Labels) }

	fmt.Println("\n2. Run `nodeward serve` with the token of a pod on", node)
	sidecar := release.NewSidecar(t, binary, node).Start(t)
	fmt.Println("  ", sidecar.Status(t).GetProof().GetDetail())

	fmt.Println("\n3. Stage a volume through gRPC, as any CSI driver can")
	require.NoError(t, rig.Stage(t.Context(), sidecar.Conn, "ml-imagenet", map[string]string{"runtime_namespace": "ml", "runtime_name": "imagenet"}))
	showLabels()

	fmt.Println("\n4. Set a label through the generated kubeconfig, as Fluid does")
	require.NoError(t, sidecar.Patch(t, rig.Set("fluid.io/f-ml-coco")))
	showLabels()

	fmt.Println("\n5. Take the token past nodeward, straight to the API server")
	thief := rig.Client(t, release.WithToken(string(rig.Must(os.ReadFile(sidecar.TokenFile))(t))))
	for _, attempt := range []struct{ what, node, patch string }{
		{"label another Node", other, `{"metadata":{"labels":{"fluid.io/f-ml-coco":"true"}}}`},
		{"pose as a control plane", node, `{"metadata":{"labels":{"node-role.kubernetes.io/control-plane":""}}}`},
		{"cordon the Node", node, `{"spec":{"unschedulable":true}}`},
		{"lift the quota", node, `{"metadata":{"annotations":{"nodeward.io/max-labels":"999999"}}}`},
	} {
		_, err := thief.CoreV1().Nodes().Patch(t.Context(), attempt.node, types.MergePatchType, []byte(attempt.patch), metav1.PatchOptions{})
		denial, denied := policy.DenialOf(err)
		require.True(t, denied, "%s: %v", attempt.what, err)
		fmt.Printf("   %-24s denied: %s\n", attempt.what, denial.Message)
	}

	fmt.Println("\n6. Unstage the volume, and clean up")
	require.NoError(t, rig.Unstage(t.Context(), sidecar.Conn, "ml-imagenet"))
	showLabels()
	return 0
}
