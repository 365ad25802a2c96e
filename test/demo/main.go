// Command demo shows what nodeward allows and denies, against a real API server that it starts on the loopback address.
package main

import (
	"fmt"
	"os"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

const (
	node   = "worker-1"
	other  = "worker-2"
	values = `
agents:
  ebs: {profile: aws-ebs-csi-driver, action: enforce}
  lvm: {profile: topolvm, action: enforce}
unlisted: {action: enforce}`
)

func main() {
	os.Exit(rig.Main(demo))
}

func demo(t rig.T) int {
	binary := rig.Nodeward(t, false)

	fmt.Println("1. Start etcd and kube-apiserver, and install nodeward's chart with its admission policies")
	release := rig.StartCluster(t, rig.Options{}).Install(t, values)
	release.CreateNode(t, node, nil)
	release.CreateNode(t, other, nil)
	fmt.Printf("   The cluster runs Kubernetes %s and has the Nodes %s and %s.\n",
		rig.Must(release.Discovery().ServerVersion())(t).GitVersion, node, other)
	showLabels := func() { fmt.Printf("   Labels of %s: %v\n", node, release.Node(t, node).Labels) }

	fmt.Println("\n2. Start the sidecar (`nodeward serve`) with the service account token of a pod on", node)
	sidecar := release.NewSidecar(t, binary, node).Start(t)
	fmt.Println("   The sidecar's policy self-test passed:", sidecar.Status(t).GetProof().GetDetail())

	fmt.Println(
		"\n3. Stage a volume through the sidecar's gRPC socket, as any CSI driver can. The sidecar labels its Node")
	require.NoError(t, rig.Stage(t.Context(), sidecar.Conn, "ml-imagenet",
		map[string]string{"runtime_namespace": "ml", "runtime_name": "imagenet"}))
	showLabels()

	fmt.Println("\n4. Set a label through the kubeconfig that the sidecar generated, as Fluid's CSI plugin does")
	require.NoError(t, sidecar.Patch(t, rig.Set("fluid.io/f-ml-coco")))
	showLabels()

	fmt.Println(
		"\n5. Steal the sidecar's token and send requests straight to the API server. The policy denies each one")
	thief := rig.Client(t, release.WithToken(string(rig.Must(os.ReadFile(sidecar.TokenFile))(t))))
	deny(t, thief, "label another Node", other, `{"metadata":{"labels":{"fluid.io/f-ml-coco":"true"}}}`)
	deny(t, thief, "pose as a control plane", node,
		`{"metadata":{"labels":{"node-role.kubernetes.io/control-plane":""}}}`)
	deny(t, thief, "cordon the Node", node, `{"spec":{"unschedulable":true}}`)
	deny(t, thief, "raise the label limit", node, `{"metadata":{"annotations":{"nodeward.io/max-labels":"999999"}}}`)

	secondAgent(t, release.Cluster)
	otherObjects(t, release.Cluster)
	unlistedAgent(t, release.Cluster)

	fmt.Println("\n10. Unstage the volume from step 3. The sidecar removes that volume's label")
	require.NoError(t, rig.Unstage(t.Context(), sidecar.Conn, "ml-imagenet"))
	showLabels()
	return 0
}

// deny sends a patch that the policy must deny, and prints the denial.
func deny(t rig.T, client kubernetes.Interface, what, target, patch string) {
	_, err := client.CoreV1().Nodes().Patch(t.Context(), target, types.MergePatchType, []byte(patch),
		metav1.PatchOptions{})
	showDenial(t, what, err)
}

func showDenial(t rig.T, what string, err error) {
	denial, denied := policy.DenialOf(err)
	require.True(t, denied, "%s: %v", what, err)
	fmt.Printf("   %-28s denied by nodeward/%s: %s\n", what, denial.Rule, denial.Message)
}
