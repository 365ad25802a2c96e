//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

const agentsImage = "localhost/agents:e2e"

// agent is a real program, under the name of its profile. Its container has no
// privileges and none of the node's namespaces, since their defaults reboot the
// host, change its network or call the cloud's metadata address.
type agent struct {
	// variable holds the path of a static binary.
	variable string
	account  rig.Account
	// command runs in a shell, with the Node's name in NODE_NAME.
	command string
	done    func(get, *corev1.Node) bool
}

// get returns what `kubectl get` prints.
type get func(args string) string

// definitionsVariable names a directory with the CRDs of Calico, NFD and TopoLVM, for those agents.
const definitionsVariable = "NODEWARD_AGENT_CRDS"

func agents() map[string]agent {
	has := func(node *corev1.Node, condition corev1.NodeConditionType, status corev1.ConditionStatus) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == condition && c.Status == status })
	}
	return map[string]agent{
		"aws-ebs-csi-driver": {
			"NODEWARD_AGENT_EBS", rig.Account{Namespace: "kube-system", Name: "ebs-csi-node-sa"},
			`AWS_EC2_METADATA_DISABLED=true CSI_NODE_NAME=$NODE_NAME exec aws-ebs-csi-driver node --metadata-sources=kubernetes --endpoint=unix:/tmp/csi.sock`,
			func(_ get, node *corev1.Node) bool {
				return !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "ebs.csi.aws.com/agent-not-ready" })
			},
		},
		"node-problem-detector": {
			"NODEWARD_AGENT_NPD", rig.Account{Namespace: "kube-system", Name: "node-problem-detector"},
			`touch /tmp/log; echo '{"plugin": "filelog", "logPath": "/tmp/log", "source": "test", "pluginConfig": {"timestamp": "^.{15}", "message": ".*", "timestampFormat": "Jan _2 15:04:05"},
			  "conditions": [{"type": "KernelDeadlock", "reason": "KernelHasNoDeadlock", "message": "none"}]}' >/tmp/monitor.json
			exec node-problem-detector --config.system-log-monitor=/tmp/monitor.json --port=0 --prometheus-port=0`,
			func(_ get, node *corev1.Node) bool { return has(node, "KernelDeadlock", corev1.ConditionFalse) },
		},
		"flannel": {
			"NODEWARD_AGENT_FLANNEL", rig.Account{Namespace: "kube-flannel", Name: "flannel"},
			`echo '{"Network": "10.244.0.0/16", "Backend": {"Type": "alloc"}}' >/tmp/net.json
			exec flannel --kube-subnet-mgr --net-config-path=/tmp/net.json --subnet-file=/tmp/subnet.env --iface=eth0 --iptables-forward-rules=false`,
			func(_ get, node *corev1.Node) bool {
				return node.Annotations["flannel.alpha.coreos.com/public-ip"] != "" && has(node, corev1.NodeNetworkUnavailable, corev1.ConditionFalse)
			},
		},
		"kured": {
			"NODEWARD_AGENT_KURED", rig.Account{Namespace: "kube-system", Name: "kured"},
			`touch /tmp/reboot; exec kured --node-id=$NODE_NAME --reboot-command=/bin/true --reboot-delay=24h --reboot-sentinel=/tmp/reboot \
			  --period=2s --annotate-nodes --drain-pod-selector=drain=nothing --metrics-host=127.0.0.1`,
			func(get get, node *corev1.Node) bool {
				return node.Spec.Unschedulable && node.Annotations["weave.works/kured-reboot-in-progress"] != "" &&
					strings.Contains(get("daemonset kured -n kube-system -o yaml"), "kured-node-lock")
			},
		},
		// Only its start-up, which changes no link or route. A release before v3.32 drops the swap.
		"calico-node": {
			"NODEWARD_AGENT_CALICO", rig.Account{Namespace: "kube-system", Name: "calico-node"},
			`mkdir -p /var/lib/calico; DATASTORE_TYPE=kubernetes NODENAME=$NODE_NAME IP=192.0.2.1/24 CALICO_NETWORKING_BACKEND=vxlan NO_DEFAULT_POOLS=true \
			  CALICO_DISABLE_FILE_LOGGING=true calico-node -startup; exec sleep 1000000`,
			func(_ get, node *corev1.Node) bool {
				return node.Annotations["projectcalico.org/IPv4Address"] != "" && node.Status.NodeInfo.Swap == nil &&
					slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Reason == "CalicoIsUp" })
			},
		},
		"nfd-worker": {
			"NODEWARD_AGENT_NFD", rig.Account{Namespace: "node-feature-discovery", Name: "node-feature-discovery-worker"},
			`exec nfd-worker -feature-sources=fake -label-sources=fake -config=`,
			func(get get, _ *corev1.Node) bool {
				return strings.Contains(get("nodefeatures -A -o name"), "/"+nodeName)
			},
		},
		// In place of the host's lvm, it gets one that knows no volume group. So it reports that the volume has failed.
		"topolvm": {
			"NODEWARD_AGENT_TOPOLVM", rig.Account{Namespace: "topolvm-system", Name: "topolvm-node"},
			`echo '{"report": []}' >/tmp/report; echo 'lvm-command-prefix: [/bin/sh, -c, cat /tmp/report]' >/tmp/lvmd.yaml
			exec topolvm --embed-lvmd --config=/tmp/lvmd.yaml --csi-socket=/tmp/csi.sock --metrics-bind-address=0`,
			func(get get, node *corev1.Node) bool {
				return slices.Contains(node.Finalizers, "topolvm.io/node") && get("logicalvolume volume -o jsonpath={.status.message}") != ""
			},
		},
	}
}

// agentBinaries returns the paths that the environment gives, by the agent's name.
func agentBinaries() map[string]string {
	binaries := map[string]string{}
	for name, a := range agents() {
		if path := os.Getenv(a.variable); path != "" {
			binaries[name] = path
		}
	}
	return binaries
}

func (s *site) deployAgent(t *testing.T, name string, account rig.Account, image, command string) {
	s.Kubectl(t, fmt.Sprintf(`
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: %[1]s, namespace: %[2]s, annotations: {example.com/any: "1"}}
spec:
  selector: {matchLabels: {agent: %[1]s}}
  template:
    metadata: {labels: {agent: %[1]s}}
    spec:
      serviceAccountName: %[3]s
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: %[4]s
          command: [sh, -ec, %[5]q]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`, name, account.Namespace, account.Name, image, command), "create", "-f", "-")
}

// stealToken returns a client with the token of a pod, or of a workload's first.
func (s *site) stealToken(t *testing.T, namespace, pod string) kubernetes.Interface {
	token := s.Kubectl(t, "", "exec", pod, "--namespace", namespace, "--", "cat", "/var/run/secrets/kubernetes.io/serviceaccount/token")
	return rig.Client(t, s.WithToken(strings.TrimSpace(token)))
}

func TestRealAgentsWorkUnderThePolicy(t *testing.T) {
	binaries := agentBinaries()
	if len(binaries) == 0 {
		t.Skip("CONTRIBUTING.md names the variables that take the agents' binaries")
	}
	s := site{}.start(t)
	s.Install(t, "driver: {enabled: false}\n"+rig.AllAgents(t, "enforce"))
	other := s.NewNode(t, nil)
	// What a cloud, a node pool and a controller would have set.
	s.PatchNode(t, nodeName, `{
		"metadata": {"labels": {"node.kubernetes.io/instance-type": "m5.large", "topology.kubernetes.io/region": "us-east-1", "topology.kubernetes.io/zone": "us-east-1a"}},
		"spec": {"providerID": "aws:///us-east-1a/i-0123456789abcdef0", "podCIDR": "10.244.0.0/24",
			"taints": [{"key": "ebs.csi.aws.com/agent-not-ready", "effect": "NoSchedule"}, {"key": "example.com/other", "effect": "NoSchedule"}]}}`)
	s.Kubectl(t, "", "patch", "csinode", nodeName, "--type=merge", "--patch", `{"spec":{"drivers":[{"name":"ebs.csi.aws.com","nodeID":"i-0123456789abcdef0","allocatable":{"count":25}}]}}`)

	s.Kubectl(t, "", "patch", "node", nodeName, "--subresource=status", "--type=merge", "--patch", `{"status":{"nodeInfo":{"swap":{"capacity":1024}}}}`)
	require.NotNil(t, s.Node(t, nodeName).Status.NodeInfo.Swap)
	if dir := os.Getenv(definitionsVariable); dir != "" {
		s.Kubectl(t, "", "create", "-f", dir)
		s.Kubectl(t, "", "wait", "--for=condition=Established", "--all", "crd")
		s.Kubectl(t, "---\n{apiVersion: topolvm.io/v1, kind: LogicalVolume, metadata: {name: volume}, spec: {name: volume, size: 1Gi, nodeName: "+nodeName+"}}", "create", "-f", "-")
	}

	for name := range binaries {
		t.Run(name, func(t *testing.T) {
			a := agents()[name]
			done := func() bool {
				return a.done(func(args string) string { return s.run(t, "kubectl get "+args) }, s.Node(t, nodeName))
			}
			require.False(t, done())
			// Every right, so that only the policy limits it.
			s.CreateAccount(t, a.account)
			s.Kubectl(t, "", "create", "clusterrolebinding", name, "--clusterrole=cluster-admin", "--user="+a.account.Username())
			s.deployAgent(t, name, a.account, agentsImage, a.command)
			rig.Await(t, "the agent's write", func() error {
				if done() {
					return nil
				}
				log, err := s.shell("kubectl logs --tail=20 daemonset/" + name + " --namespace " + a.account.Namespace)
				return fmt.Errorf("its log ends (%w):\n%s", err, log)
			})
			for _, event := range s.AuditOf(t, a.account.Username()) {
				if event.User.Username == a.account.Username() {
					require.NotEqual(t, http.StatusForbidden, event.ResponseStatus.Code, event.RequestURI)
				}
			}

			denial, _ := policy.DenialOf(rig.PatchLabels(t, s.stealToken(t, a.account.Namespace, "daemonset/"+name), other, rig.Set("a"), metav1.PatchOptions{}))
			require.Equal(t, policy.OwnNode, denial.Rule)
		})
	}
}
