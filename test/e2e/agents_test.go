//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// agentCRDsVariable is the environment variable that has the path of a directory with the CRDs of Calico, NFD and
// TopoLVM.
const agentCRDsVariable = "NODEWARD_AGENT_CRDS"

// noAgentBinaries is the reason for skipping a test that needs a real agent.
const noAgentBinaries = "CONTRIBUTING.md lists the variables that take the agents' binaries"

// TestRealAgentsWorkUnderThePolicy runs each real agent whose binary the environment gives, with its profile enforced.
func TestRealAgentsWorkUnderThePolicy(t *testing.T) {
	binaries := agentBinaries()
	if len(binaries) == 0 {
		t.Skip(noAgentBinaries)
	}
	s := site{}.start(t)
	s.Install(t, "driver: {enabled: false}\n"+rig.AllAgents(t, "enforce"))
	otherNode := s.NewNode(t, nil)
	s.prepareForAgents(t)

	for name := range binaries {
		t.Run(name, func(t *testing.T) {
			agent := realAgents()[name]
			require.Error(t, agent.checkEffect(t, s), "the agent's changes exist before the agent has run")

			// The service account gets every RBAC permission, so that only the policy restricts it.
			s.CreateAccount(t, agent.account)
			s.Kubectl(t, "", "create", "clusterrolebinding", name,
				"--clusterrole=cluster-admin", "--user="+agent.account.Username())
			s.deployAgent(t, name, agent.account, agentsImage, agent.command)
			rig.Await(t, "the agent to make its changes", func() error {
				if err := agent.checkEffect(t, s); err != nil {
					return s.withAgentLog(err, agent.account.Namespace, name)
				}
				return nil
			})
			s.requireNothingWasForbidden(t, agent.account)

			thief := s.stealToken(t, agent.account.Namespace, "daemonset/"+name)
			denial, _ := policy.DenialOf(rig.PatchLabels(t, thief, otherNode, rig.Set("a"), metav1.PatchOptions{}))
			require.Equal(t, policy.OwnNode, denial.Rule)
		})
	}
}

// cloudNodePatch has what a cloud provider, a node pool and the controller manager would have set on a Node.
const cloudNodePatch = `
metadata:
  labels:
    node.kubernetes.io/instance-type: m5.large
    topology.kubernetes.io/region: us-east-1
    topology.kubernetes.io/zone: us-east-1a
spec:
  providerID: aws:///us-east-1a/i-0123456789abcdef0
  podCIDR: 10.244.0.0/24
  taints:
    - key: ebs.csi.aws.com/agent-not-ready
      effect: NoSchedule
    - key: example.com/other
      effect: NoSchedule
`

// ebsRegistrationPatch has what the kubelet would add to its CSINode once the EBS plugin has registered.
const ebsRegistrationPatch = `
spec:
  drivers:
    - name: ebs.csi.aws.com
      nodeID: i-0123456789abcdef0
      allocatable:
        count: 25
`

const logicalVolume = `
apiVersion: topolvm.io/v1
kind: LogicalVolume
metadata:
  name: volume
spec:
  name: volume
  size: 1Gi
  nodeName: {{.node}}
`

// prepareForAgents creates the state that the agents would find in a real cluster.
func (s *site) prepareForAgents(t *testing.T) {
	s.PatchNode(t, nodeName, toJSON(t, cloudNodePatch))
	s.Kubectl(t, "", "patch", "csinode", nodeName, "--type=merge", "--patch", toJSON(t, ebsRegistrationPatch))

	// The test of Calico needs this field. See calicoNode.
	const swapPatch = `{"status":{"nodeInfo":{"swap":{"capacity":1024}}}}`
	s.Kubectl(t, "", "patch", "node", nodeName, "--subresource=status", "--type=merge", "--patch", swapPatch)
	require.NotNil(t, s.Node(t, nodeName).Status.NodeInfo.Swap)

	if dir := os.Getenv(agentCRDsVariable); dir != "" {
		s.installCRDs(t, dir)
		s.createObjects(t, render(t, logicalVolume, map[string]string{"node": nodeName}))
	}
}

// requireNothingWasForbidden checks in the audit log that no request of the service account was forbidden.
func (s *site) requireNothingWasForbidden(t *testing.T, account rig.Account) {
	for _, event := range s.AuditOf(t, account.Username()) {
		if event.User.Username == account.Username() {
			require.NotEqual(t, http.StatusForbidden, event.ResponseStatus.Code, event.RequestURI)
		}
	}
}

// agentDaemonSet gives its container no privileges and none of the node's namespaces. That is a safeguard: with their
// default settings, real agents reboot the host, change its network, or call the cloud's metadata address.
const agentDaemonSet = `
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{.name}}
  namespace: {{.namespace}}
  annotations:
    example.com/any: "1"
spec:
  selector:
    matchLabels:
      agent: {{.name}}
  template:
    metadata:
      labels:
        agent: {{.name}}
    spec:
      serviceAccountName: {{.serviceAccount}}
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: {{.image}}
          command: [sh, -ec, {{.quotedCommand}}]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
`

// deployAgent creates an unprivileged DaemonSet that runs the command in a shell, as that service account.
// Its pods have the label agent=NAME.
func (s *site) deployAgent(t *testing.T, name string, account rig.Account, image, command string) {
	s.createObjects(t, render(t, agentDaemonSet, map[string]string{
		"name":           name,
		"namespace":      account.Namespace,
		"serviceAccount": account.Name,
		"image":          image,
		"quotedCommand":  strconv.Quote(command),
	}))
}

// withAgentLog adds the end of the log of an agent's DaemonSet to an error, since the log usually has the cause.
func (s *site) withAgentLog(err error, namespace, name string) error {
	log, logErr := s.shell("kubectl logs --tail=20 daemonset/" + name + " --namespace " + namespace)
	return errors.Join(err, fmt.Errorf("the agent's log ends with:\n%s", log), logErr)
}

// stealToken returns a client that has the service account token of a running pod. The target is a pod's name, or a
// workload in a form such as daemonset/NAME.
func (s *site) stealToken(t *testing.T, namespace, target string) kubernetes.Interface {
	const tokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token"
	token := s.Kubectl(t, "", "exec", target, "--namespace", namespace, "--", "cat", tokenFile)
	return rig.Client(t, s.WithToken(strings.TrimSpace(token)))
}

// realAgent describes how to run a third-party agent, and how to see that it has done its work.
type realAgent struct {
	// binaryVariable is the environment variable that has the path of the agent's static binary.
	binaryVariable string
	account        rig.Account
	// command runs in a shell, with the Node's name in NODE_NAME. The binary has the name of the agent's profile.
	command string
	// checkEffect returns nil once the agent has made its changes. Until then, its error shows what it has found.
	checkEffect func(t *testing.T, s *site) error
}

// realAgents returns the agents by the names of their profiles.
func realAgents() map[string]realAgent {
	return map[string]realAgent{
		"aws-ebs-csi-driver":    ebsPlugin(),
		"node-problem-detector": nodeProblemDetector(),
		"flannel":               flannel(),
		"kured":                 kured(),
		"calico-node":           calicoNode(),
		"nfd-worker":            nfdWorker(),
		"topolvm":               topoLVM(),
	}
}

// agentBinaries returns the path of each agent's binary that the environment gives, by the name of its profile.
func agentBinaries() map[string]string {
	binaries := map[string]string{}
	for name, agent := range realAgents() {
		if path := os.Getenv(agent.binaryVariable); path != "" {
			binaries[name] = path
		}
	}
	return binaries
}

// ebsPlugin removes its startup taint.
func ebsPlugin() realAgent {
	return realAgent{
		binaryVariable: "NODEWARD_AGENT_EBS",
		account:        rig.Account{Namespace: "kube-system", Name: "ebs-csi-node-sa"},
		command: `AWS_EC2_METADATA_DISABLED=true CSI_NODE_NAME=$NODE_NAME \
			exec aws-ebs-csi-driver node --metadata-sources=kubernetes --endpoint=unix:/tmp/csi.sock`,
		checkEffect: func(t *testing.T, s *site) error {
			isStartupTaint := func(taint corev1.Taint) bool { return taint.Key == "ebs.csi.aws.com/agent-not-ready" }
			if taints := s.Node(t, nodeName).Spec.Taints; slices.ContainsFunc(taints, isStartupTaint) {
				return fmt.Errorf("the Node still has the plugin's startup taint: %v", taints)
			}
			return nil
		},
	}
}

// nodeProblemDetector watches an empty log, and reports a condition that says that nothing is wrong.
func nodeProblemDetector() realAgent {
	return realAgent{
		binaryVariable: "NODEWARD_AGENT_NPD",
		account:        rig.Account{Namespace: "kube-system", Name: "node-problem-detector"},
		command: `touch /tmp/log
			echo '{
				"plugin": "filelog",
				"logPath": "/tmp/log",
				"source": "test",
				"pluginConfig": {"timestamp": "^.{15}", "message": ".*", "timestampFormat": "Jan _2 15:04:05"},
				"conditions": [{"type": "KernelDeadlock", "reason": "KernelHasNoDeadlock", "message": "none"}]
			}' >/tmp/monitor.json
			exec node-problem-detector --config.system-log-monitor=/tmp/monitor.json --port=0 --prometheus-port=0`,
		checkEffect: func(t *testing.T, s *site) error {
			return checkCondition(s.Node(t, nodeName), "KernelDeadlock", corev1.ConditionFalse)
		},
	}
}

// flannel annotates its Node and reports that the network is available. Its backend alloc creates no network device.
func flannel() realAgent {
	return realAgent{
		binaryVariable: "NODEWARD_AGENT_FLANNEL",
		account:        rig.Account{Namespace: "kube-flannel", Name: "flannel"},
		command: `echo '{"Network": "10.244.0.0/16", "Backend": {"Type": "alloc"}}' >/tmp/net.json
			exec flannel --kube-subnet-mgr --net-config-path=/tmp/net.json --subnet-file=/tmp/subnet.env \
				--iface=eth0 --iptables-forward-rules=false`,
		checkEffect: func(t *testing.T, s *site) error {
			node := s.Node(t, nodeName)
			return errors.Join(
				checkAnnotation(node, "flannel.alpha.coreos.com/public-ip"),
				checkCondition(node, corev1.NodeNetworkUnavailable, corev1.ConditionFalse),
			)
		},
	}
}

// kured takes its lock, and cordons and annotates its Node. With these flags it evicts no pod and never reboots.
func kured() realAgent {
	return realAgent{
		binaryVariable: "NODEWARD_AGENT_KURED",
		account:        rig.Account{Namespace: "kube-system", Name: "kured"},
		command: `touch /tmp/reboot
			exec kured --node-id=$NODE_NAME --reboot-command=/bin/true --reboot-delay=24h --reboot-sentinel=/tmp/reboot \
				--period=2s --annotate-nodes --drain-pod-selector=drain=nothing --metrics-host=127.0.0.1`,
		checkEffect: func(t *testing.T, s *site) error {
			node := s.Node(t, nodeName)
			if !node.Spec.Unschedulable {
				return errors.New("the Node is still schedulable")
			}
			if err := checkAnnotation(node, "weave.works/kured-reboot-in-progress"); err != nil {
				return err
			}
			manifest := s.run(t, "kubectl get daemonset kured -n kube-system -o yaml")
			if !strings.Contains(manifest, "kured-node-lock") {
				return fmt.Errorf("kured's DaemonSet lacks the lock annotation:\n%s", manifest)
			}
			return nil
		},
	}
}

// calicoNode runs only Calico's start-up, which changes no link or route. A release before v3.31 drops the field
// status.nodeInfo.swap when it updates its Node, and the policy must admit that. This test cannot use v3.31 or
// later. Those releases keep the field, and set the Node condition NetworkUnavailable only after the start-up.
func calicoNode() realAgent {
	return realAgent{
		binaryVariable: "NODEWARD_AGENT_CALICO",
		account:        rig.Account{Namespace: "kube-system", Name: "calico-node"},
		command: `mkdir -p /var/lib/calico
			DATASTORE_TYPE=kubernetes NODENAME=$NODE_NAME IP=192.0.2.1/24 CALICO_NETWORKING_BACKEND=vxlan \
				NO_DEFAULT_POOLS=true CALICO_DISABLE_FILE_LOGGING=true calico-node -startup
			exec sleep 1000000`,
		checkEffect: func(t *testing.T, s *site) error {
			node := s.Node(t, nodeName)
			if node.Status.NodeInfo.Swap != nil {
				return errors.New("the Node still has status.nodeInfo.swap")
			}
			saysCalicoIsUp := func(condition corev1.NodeCondition) bool { return condition.Reason == "CalicoIsUp" }
			if !slices.ContainsFunc(node.Status.Conditions, saysCalicoIsUp) {
				return fmt.Errorf("no condition of the Node has the reason CalicoIsUp: %v", node.Status.Conditions)
			}
			return checkAnnotation(node, "projectcalico.org/IPv4Address")
		},
	}
}

// nfdWorker creates a NodeFeature that is named after its node.
func nfdWorker() realAgent {
	return realAgent{
		binaryVariable: "NODEWARD_AGENT_NFD",
		account:        rig.Account{Namespace: "node-feature-discovery", Name: "node-feature-discovery-worker"},
		command:        `exec nfd-worker -feature-sources=fake -label-sources=fake -config=`,
		checkEffect: func(t *testing.T, s *site) error {
			if names := s.run(t, "kubectl get nodefeatures -A -o name"); !strings.Contains(names, "/"+nodeName) {
				return fmt.Errorf("no NodeFeature is named after the node: %q", strings.Fields(names))
			}
			return nil
		},
	}
}

// topoLVM adds a finalizer to its Node, and writes the status of its node's LogicalVolume. In place of the host's lvm,
// it runs a command that lists no volume group. So the status says that the volume could not be created.
func topoLVM() realAgent {
	return realAgent{
		binaryVariable: "NODEWARD_AGENT_TOPOLVM",
		account:        rig.Account{Namespace: "topolvm-system", Name: "topolvm-node"},
		command: `echo '{"report": []}' >/tmp/report
			echo 'lvm-command-prefix: [/bin/sh, -c, cat /tmp/report]' >/tmp/lvmd.yaml
			exec topolvm --embed-lvmd --config=/tmp/lvmd.yaml --csi-socket=/tmp/csi.sock --metrics-bind-address=0`,
		checkEffect: func(t *testing.T, s *site) error {
			if finalizers := s.Node(t, nodeName).Finalizers; !slices.Contains(finalizers, "topolvm.io/node") {
				return fmt.Errorf("the Node lacks TopoLVM's finalizer, and has %q", finalizers)
			}
			if s.run(t, "kubectl get logicalvolume volume -o jsonpath={.status.message}") == "" {
				return errors.New("the LogicalVolume's status.message is empty")
			}
			return nil
		},
	}
}

// checkAnnotation returns an error unless the Node has a value for the annotation.
func checkAnnotation(node *corev1.Node, key string) error {
	if node.Annotations[key] == "" {
		return fmt.Errorf("the Node lacks the annotation %s, and has %v", key, node.Annotations)
	}
	return nil
}
