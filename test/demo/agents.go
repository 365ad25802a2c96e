package main

import (
	"fmt"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func secondAgent(t rig.T, cluster *rig.Cluster) {
	fmt.Println(
		"\n6. Remove a startup taint as the AWS EBS CSI plugin does. RBAC lets its service account patch every Node")
	account := rig.Account{Namespace: "kube-system", Name: "ebs-csi-node-sa"}
	cluster.CreateAccount(t, account)
	cluster.Grant(t, account, []string{"nodes"}, "patch")
	ebs := rig.Client(t, cluster.WithToken(cluster.Token(t, account, node)))

	const taints = `[{"key":"ebs.csi.aws.com/agent-not-ready","effect":"NoSchedule"}]`
	cluster.PatchNode(t, node, `{"spec":{"taints":`+taints+`}}`)
	fmt.Printf("   Taints of %s before: %s\n", node, cluster.Node(t, node).Spec.Taints[0].ToString())
	removal := `[{"op":"test","path":"/spec/taints","value":` + taints +
		`},{"op":"replace","path":"/spec/taints","value":null}]`
	after := rig.Must(ebs.CoreV1().Nodes().Patch(t.Context(), node, types.JSONPatchType, []byte(removal),
		metav1.PatchOptions{}))(t)
	fmt.Printf("   Taints of %s after: %v\n", node, after.Spec.Taints)

	fmt.Println("\n7. Steal the EBS plugin's token and try other changes. The policy denies each one")
	deny(t, ebs, "taint another Node", other, `{"spec":{"taints":[{"key":"evict","effect":"NoExecute"}]}}`)
	deny(t, ebs, "set one of Fluid's labels", node, `{"metadata":{"labels":{"fluid.io/f-hr-payroll":"true"}}}`)
}

func otherObjects(t rig.T, cluster *rig.Cluster) {
	fmt.Println("\n8. Change LogicalVolumes with TopoLVM's token from " + node +
		". RBAC lets its service account do anything")
	account := rig.Account{Namespace: "topolvm-system", Name: "topolvm-node"}
	cluster.CreateAccount(t, account)
	cluster.Kubectl(t, "", "create", "clusterrolebinding", "topolvm", "--clusterrole=cluster-admin",
		"--user="+account.Username())
	const resource = "logicalvolumes.topolvm.io"
	const volumes = "/apis/topolvm.io/v1/namespaces/default/logicalvolumes"
	cluster.Define(t, resource)
	for _, name := range []string{node, other} {
		volume := fmt.Appendf(nil,
			`{"apiVersion":"topolvm.io/v1","kind":%q,"metadata":{"name":%q},"spec":{"nodeName":%[2]q}}`,
			rig.KindOf(resource), name)
		require.NoError(t, cluster.CoreV1().RESTClient().Post().AbsPath(volumes).Body(volume).Do(t.Context()).Error())
	}
	topolvm := rig.Client(t, cluster.WithToken(cluster.Token(t, account, node))).CoreV1().RESTClient()
	update := topolvm.Patch(types.MergePatchType).AbsPath(volumes, node, "status").
		Body([]byte(`{"status":{"volumeID":"a"}}`))
	require.NoError(t, update.Do(t.Context()).Error())
	fmt.Printf("   %-28s allowed\n", "update its own node's volume")
	showDenial(t, "delete another node's volume", topolvm.Delete().AbsPath(volumes, other).Do(t.Context()).Error())
}

func unlistedAgent(t rig.T, cluster *rig.Cluster) {
	fmt.Println("\n9. Use the token of a new DaemonSet, whose service account is not listed in the chart's values")
	account := rig.Account{Namespace: "tools", Name: "newcomer"}
	cluster.CreateAccount(t, account)
	cluster.Grant(t, account, []string{"nodes"}, "patch")
	newcomer := rig.Client(t, cluster.WithToken(cluster.Token(t, account, node)))
	require.NoError(t, rig.PatchLabels(t, newcomer, node, rig.Set("example.com/tuned"), rig.DryRun()))
	fmt.Printf("   %-28s allowed\n", "label its own Node")
	deny(t, newcomer, "label another Node", other, `{"metadata":{"labels":{"example.com/tuned":"true"}}}`)
}
