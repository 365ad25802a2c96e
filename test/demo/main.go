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
	// ownNode is the node to which every token in the demo is bound.
	ownNode   = "worker-1"
	otherNode = "worker-2"

	volumeID = "ml-imagenet"
)

const chartValues = `
agents:
  ebs:
    profile: aws-ebs-csi-driver
    action: enforce
  lvm:
    profile: topolvm
    action: enforce
unlisted:
  action: enforce
`

func main() {
	os.Exit(rig.Main(run))
}

// demo has one method for each step. A step that does not go as it says ends the program with an error.
type demo struct {
	t       rig.T
	cluster *rig.Cluster
	release *rig.Release
	sidecar *rig.Sidecar
}

func run(t rig.T) int {
	binary := rig.Nodeward(t, false)
	d := &demo{t: t}

	d.startCluster()
	d.startSidecar(binary)
	d.stageVolume()
	d.setLabelThroughKubeconfig()
	d.misuseSidecarToken()

	ebsPlugin := d.removeStartupTaint()
	d.misuseEBSToken(ebsPlugin)
	d.changeLogicalVolumes()
	d.useUnlistedToken()

	d.unstageVolume()
	return 0
}

func (d *demo) startCluster() {
	fmt.Println("1. Start etcd and kube-apiserver, and install nodeward's chart with its admission policies")
	d.cluster = rig.StartCluster(d.t, rig.Options{})
	d.release = d.cluster.Install(d.t, chartValues)
	d.cluster.CreateNode(d.t, ownNode, nil)
	d.cluster.CreateNode(d.t, otherNode, nil)
	version := rig.Must(d.cluster.Discovery().ServerVersion())(d.t).GitVersion
	fmt.Printf("   The cluster runs Kubernetes %s and has the Nodes %s and %s.\n", version, ownNode, otherNode)
}

func (d *demo) startSidecar(binary string) {
	printHeading("2. Start the sidecar (`nodeward serve`) with the service account token of a pod on " + ownNode)
	d.sidecar = d.release.NewSidecar(d.t, binary, ownNode).Start(d.t)
	fmt.Println("   The sidecar's policy self-test passed:", d.sidecar.Status(d.t).GetProof().GetDetail())
}

func (d *demo) stageVolume() {
	printHeading("3. Stage a volume through the sidecar's gRPC socket, as any CSI driver can. The sidecar labels its Node")
	attributes := map[string]string{"runtime_namespace": "ml", "runtime_name": "imagenet"}
	require.NoError(d.t, rig.Stage(d.t.Context(), d.sidecar.Conn, volumeID, attributes))
	d.printLabels()
}

func (d *demo) setLabelThroughKubeconfig() {
	printHeading("4. Set a label through the kubeconfig that the sidecar generated, as Fluid's CSI plugin does")
	require.NoError(d.t, d.sidecar.Patch(d.t, rig.Set("fluid.io/f-ml-coco")))
	d.printLabels()
}

func (d *demo) misuseSidecarToken() {
	printHeading("5. Steal the sidecar's token and send requests straight to the API server. The policy denies each one")
	token := rig.Must(os.ReadFile(d.sidecar.TokenFile))(d.t)
	thief := rig.Client(d.t, d.cluster.WithToken(string(token)))
	d.printDenial("label another Node",
		d.patchNode(thief, otherNode, `{"metadata":{"labels":{"fluid.io/f-ml-coco":"true"}}}`))
	d.printDenial("pose as a control plane",
		d.patchNode(thief, ownNode, `{"metadata":{"labels":{"node-role.kubernetes.io/control-plane":""}}}`))
	d.printDenial("cordon the Node",
		d.patchNode(thief, ownNode, `{"spec":{"unschedulable":true}}`))
	d.printDenial("raise the label limit",
		d.patchNode(thief, ownNode, `{"metadata":{"annotations":{"nodeward.io/max-labels":"999999"}}}`))
}

func (d *demo) unstageVolume() {
	printHeading("10. Unstage the volume from step 3. The sidecar removes that volume's label")
	require.NoError(d.t, rig.Unstage(d.t.Context(), d.sidecar.Conn, volumeID))
	d.printLabels()
}

// patchNode sends a JSON merge patch.
func (d *demo) patchNode(client kubernetes.Interface, node, patch string) error {
	nodes := client.CoreV1().Nodes()
	_, err := nodes.Patch(d.t.Context(), node, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

func printHeading(heading string) {
	fmt.Println("\n" + heading)
}

func (d *demo) printLabels() {
	fmt.Printf("   Labels of %s: %v\n", ownNode, d.cluster.Node(d.t, ownNode).Labels)
}

// printDenial prints why nodeward's policy denied a request. It ends the demo if err is not such a denial.
func (d *demo) printDenial(request string, err error) {
	denial, isDenial := policy.DenialOf(err)
	require.True(d.t, isDenial, "%s: %v", request, err)
	printOutcome(request, fmt.Sprintf("denied by nodeward/%s: %s", denial.Rule, denial.Message))
}

func printOutcome(request, outcome string) {
	fmt.Printf("   %-28s %s\n", request, outcome)
}
