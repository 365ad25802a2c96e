package main

import (
	"fmt"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// removeStartupTaint returns the client that it has used, which has the EBS plugin's token.
func (d *demo) removeStartupTaint() kubernetes.Interface {
	printHeading("6. Remove a startup taint as the AWS EBS CSI plugin does. " +
		"RBAC lets its service account patch every Node")
	ebsPlugin := d.newAgentThatMayPatchNodes(rig.Account{Namespace: "kube-system", Name: "ebs-csi-node-sa"})

	const taints = `[{"key":"ebs.csi.aws.com/agent-not-ready","effect":"NoSchedule"}]`
	d.cluster.PatchNode(d.t, ownNode, `{"spec":{"taints":`+taints+`}}`)
	fmt.Printf("   Taints of %s before: %s\n", ownNode, d.cluster.Node(d.t, ownNode).Spec.Taints[0].ToString())

	removal := []byte(`[
		{"op": "test", "path": "/spec/taints", "value": ` + taints + `},
		{"op": "replace", "path": "/spec/taints", "value": null}
	]`)
	nodes := ebsPlugin.CoreV1().Nodes()
	patched := rig.Must(nodes.Patch(d.t.Context(), ownNode, types.JSONPatchType, removal, metav1.PatchOptions{}))(d.t)
	fmt.Printf("   Taints of %s after: %v\n", ownNode, patched.Spec.Taints)
	return ebsPlugin
}

func (d *demo) misuseEBSToken(thief kubernetes.Interface) {
	printHeading("7. Steal the EBS plugin's token and try other changes. The policy denies each one")
	d.printDenial("taint another Node",
		d.patchNode(thief, otherNode, `{"spec":{"taints":[{"key":"evict","effect":"NoExecute"}]}}`))
	d.printDenial("set one of Fluid's labels",
		d.patchNode(thief, ownNode, `{"metadata":{"labels":{"fluid.io/f-hr-payroll":"true"}}}`))
}

const logicalVolumesPath = "/apis/topolvm.io/v1/namespaces/default/logicalvolumes"

func (d *demo) changeLogicalVolumes() {
	printHeading("8. Change LogicalVolumes with TopoLVM's token from " + ownNode + ". " +
		"RBAC lets its service account do anything")
	account := rig.Account{Namespace: "topolvm-system", Name: "topolvm-node"}
	d.cluster.CreateAccount(d.t, account)
	d.cluster.Kubectl(d.t, "", "create", "clusterrolebinding", "topolvm",
		"--clusterrole=cluster-admin", "--user="+account.Username())
	d.createLogicalVolumes()
	topolvm := d.clientOnOwnNode(account).CoreV1().RESTClient()

	updateOwnVolume := topolvm.Patch(types.MergePatchType).
		AbsPath(logicalVolumesPath, ownNode, "status").
		Body([]byte(`{"status":{"volumeID":"a"}}`))
	require.NoError(d.t, updateOwnVolume.Do(d.t.Context()).Error())
	printOutcome("update its own node's volume", "allowed")

	deleteOtherVolume := topolvm.Delete().AbsPath(logicalVolumesPath, otherNode)
	d.printDenial("delete another node's volume", deleteOtherVolume.Do(d.t.Context()).Error())
}

// createLogicalVolumes defines a stand-in for TopoLVM's custom resource, and creates one object for each node.
// Each object has the same name as its node.
func (d *demo) createLogicalVolumes() {
	const resource = "logicalvolumes.topolvm.io"
	d.cluster.Define(d.t, resource)
	for _, node := range []string{ownNode, otherNode} {
		volume := fmt.Appendf(nil, `{
			"apiVersion": "topolvm.io/v1",
			"kind": %q,
			"metadata": {"name": %q},
			"spec": {"nodeName": %q}
		}`, rig.KindOf(resource), node, node)
		create := d.cluster.CoreV1().RESTClient().Post().AbsPath(logicalVolumesPath).Body(volume)
		require.NoError(d.t, create.Do(d.t.Context()).Error())
	}
}

func (d *demo) useUnlistedToken() {
	printHeading("9. Use the token of a new DaemonSet, whose service account is not listed in the chart's values")
	newcomer := d.newAgentThatMayPatchNodes(rig.Account{Namespace: "tools", Name: "newcomer"})
	// A dry run keeps this label out of the labels that the last step prints.
	require.NoError(d.t, rig.PatchLabels(d.t, newcomer, ownNode, rig.Set("example.com/tuned"), rig.DryRun()))
	printOutcome("label its own Node", "allowed")
	d.printDenial("label another Node",
		d.patchNode(newcomer, otherNode, `{"metadata":{"labels":{"example.com/tuned":"true"}}}`))
}

// newAgentThatMayPatchNodes creates a service account that RBAC allows to patch every Node, and returns its client.
func (d *demo) newAgentThatMayPatchNodes(account rig.Account) kubernetes.Interface {
	d.cluster.CreateAccount(d.t, account)
	d.cluster.Grant(d.t, account, []string{"nodes"}, "patch")
	return d.clientOnOwnNode(account)
}

// clientOnOwnNode returns a client with the token that a pod of the service account would get on ownNode.
func (d *demo) clientOnOwnNode(account rig.Account) kubernetes.Interface {
	return rig.Client(d.t, d.cluster.WithToken(d.cluster.Token(d.t, account, ownNode)))
}
