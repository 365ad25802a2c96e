//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// These environment variables have the paths of the real programs.
const (
	fluentBitVariable = "NODEWARD_AGENT_FLUENT_BIT"
	gfdVariable       = "NODEWARD_AGENT_GFD"
)

// agentToFix is a real agent whose chart gives it RBAC permissions that fail the scan.
type agentToFix struct {
	*site
	name string
	// image is the name by which the scan recognizes the agent. The pods run agentsImage instead.
	image string
	// rules is a YAML list of the rules that the agent's chart puts in its ClusterRole.
	rules string
	// command runs in a shell, in a container without privileges.
	command string
}

const agentWithRole = `
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{.name}}
  namespace: agents
spec:
  selector:
    matchLabels:
      agent: {{.name}}
  template:
    metadata:
      labels:
        agent: {{.name}}
        team: blue
    spec:
      serviceAccountName: {{.name}}
      containers:
        - name: agent
          image: {{.image}}
          command: [sh, -ec, {{.quotedCommand}}]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NODE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{.name}}
rules:{{.rules}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{.name}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{.name}}
subjects:
  - kind: ServiceAccount
    name: {{.name}}
    namespace: agents
`

// writeFixes is a script that saves the fixes that the scan prints for agent.yaml. The patches become a kustomization
// in the directory `fixed`. The values for nodeward's chart go to values.yaml, with enforce in place of audit.
const writeFixes = `
mkdir fixed
cp agent.yaml fixed
{
	echo 'resources: [agent.yaml]'
	nodeward scan -f agent.yaml -o patch
} >fixed/kustomization.yaml
{
	echo 'driver: {enabled: false}'
	nodeward scan -f agent.yaml -o values
} | sed 's/action: audit/action: enforce/' >values.yaml`

// deployFixed applies every fix that the scan prints for the agent, and only then starts the agent.
func (a agentToFix) deployFixed(t *testing.T) {
	a.CreateAccount(t, rig.Account{Namespace: "agents", Name: a.name})
	manifest := render(t, agentWithRole, map[string]string{
		"name":          a.name,
		"image":         a.image,
		"rules":         a.rules,
		"quotedCommand": strconv.Quote(a.command),
	})
	rig.Replace(t, filepath.Join(a.workDir, "agent.yaml"), []byte(manifest))
	_, err := a.shell("nodeward scan -f agent.yaml")
	require.Error(t, err, "the scan must fail before the fixes")

	a.run(t, writeFixes)
	a.followManual(t, "chart", "apply")
	a.run(t, "kubectl kustomize fixed | sed 's|"+a.image+"|"+agentsImage+"|' | kubectl create -f -")
	require.Regexp(t, "node +agents/"+a.name, a.run(t, "nodeward scan"))
}

// awaitText repeats a script until its output contains the text. A failure also shows the end of the agent's log.
func (a agentToFix) awaitText(t *testing.T, script, text string) {
	rig.Await(t, "output that contains "+text, func() error {
		output, err := a.shell(script)
		if strings.Contains(output, text) {
			return nil
		}
		lastSeen := errors.Join(fmt.Errorf("`%s` printed:\n%s", script, output), err)
		return a.withAgentLog(lastSeen, "agents", a.name)
	})
}

// startSiteForAgent skips the test unless the environment variable gives the agent's binary.
func startSiteForAgent(t *testing.T, binaryVariable string) *site {
	if os.Getenv(binaryVariable) == "" {
		t.Skip(noAgentBinaries)
	}
	return site{}.start(t)
}

func TestFluentBitStillGetsPodsFromItsKubeletAfterItsFix(t *testing.T) {
	a := agentToFix{
		site:  startSiteForAgent(t, fluentBitVariable),
		name:  "fluent-bit",
		image: "example.com/fluent/fluent-bit:5",
		rules: `
  - apiGroups: [""]
    resources: [namespaces, pods, nodes, nodes/metrics, nodes/proxy]
    verbs: [get, list, watch]`,
		// Fluent Bit finds a record's pod from the record's tag. This tag is the name that the log file of Fluent Bit's
		// own container would have, so each record gets the labels of Fluent Bit's own pod. Without Kube_URL,
		// it would wait for the cluster's DNS, which the sandbox lacks.
		command: `exec fluent-bit -i dummy -t "kube.var.log.containers.${POD_NAME}_agents_agent-$(printf %064d 0).log" \
			-F kubernetes -m '*' -p Use_Kubelet=On -p Kubelet_Host=$NODE_IP -p tls.verify=Off -p kube_meta_cache_ttl=1 \
			-p Kube_URL=https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT -o stdout -m '*'`,
	}
	a.deployFixed(t)
	const printLatestRecords = "kubectl logs --tail=5 --namespace agents daemonset/fluent-bit"
	a.awaitText(t, printLatestRecords, `"team"=>"blue"`)

	// The labels disappear without the permission that the fix has granted, which shows that they came through it.
	a.Kubectl(t, "", "patch", "clusterrole", a.name, "--type=json", "--patch",
		`[{"op": "replace", "path": "/rules/0/resources", "value": ["namespaces", "pods", "nodes"]}]`)
	rig.Await(t, "records without the pod's labels", func() error {
		if records := a.run(t, printLatestRecords); strings.Contains(records, "blue") {
			return fmt.Errorf("the latest records are:\n%s", records)
		}
		return nil
	})
}

// reassignNodeFeatures is a script that uses the token of gpu-feature-discovery's pod to relabel the agent's
// NodeFeatures as belonging to another node.
const reassignNodeFeatures = `
token=$(kubectl exec --namespace agents daemonset/gfd -- cat /var/run/secrets/kubernetes.io/serviceaccount/token)
server=$(kubectl config view -o 'jsonpath={.clusters[0].cluster.server}')
kubectl get nodefeatures --namespace agents -o yaml |
	sed 's|node-name: .*|node-name: other|' |
	kubectl --kubeconfig /dev/null --server "$server" --insecure-skip-tls-verify --token "$token" \
		replace --validate=false -f -`

func TestGPUFeatureDiscoveryStillPublishesItsNodeAfterItsFix(t *testing.T) {
	a := agentToFix{
		site:  startSiteForAgent(t, gfdVariable),
		name:  "gfd",
		image: "example.com/nvidia/k8s-device-plugin:1",
		rules: `
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeatures]
    verbs: [get, list, watch, create, update]
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [get]`,
		command: `NAMESPACE=agents exec gfd --use-node-feature-api --fail-on-init-error=false`,
	}
	a.installCRDs(t, os.Getenv(agentCRDsVariable))
	a.deployFixed(t)
	a.awaitText(t, "kubectl get nodefeatures --namespace agents -o yaml", "nvidia.com/gfd.timestamp")

	_, err := a.shell(reassignNodeFeatures)
	require.ErrorContains(t, err, "nodeward/own-node")
}
