//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// These variables have the paths of the real programs.
const (
	fluentBitVariable = "NODEWARD_AGENT_FLUENT_BIT"
	gfdVariable       = "NODEWARD_AGENT_GFD"
)

// agentToFix is a real agent, with the RBAC rules that its chart gives it. Its container has no privileges.
type agentToFix struct {
	*site
	name string
	// image is what the scan recognizes the agent by. The pods run agentsImage instead.
	image, rules, command string
}

func (a agentToFix) manifests() string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: %[1]s, namespace: agents}
spec:
  selector: {matchLabels: {agent: %[1]s}}
  template:
    metadata: {labels: {agent: %[1]s, team: blue}}
    spec:
      serviceAccountName: %[1]s
      containers:
        - name: agent
          image: %[2]s
          command: [sh, -ec, %[4]q]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules: [%[3]s]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: agents}]
`, a.name, a.image, a.rules, a.command)
}

// deployFixed applies all that the scan prints for the agent, and starts the agent only then.
func (a agentToFix) deployFixed(t *testing.T) {
	a.CreateAccount(t, rig.Account{Namespace: "agents", Name: a.name})
	rig.Replace(t, filepath.Join(a.workDir, "agent.yaml"), []byte(a.manifests()))
	_, err := a.shell("nodeward scan -f agent.yaml")
	require.Error(t, err)

	a.run(t, `mkdir fixed; cp agent.yaml fixed
		{ echo 'resources: [agent.yaml]'; nodeward scan -f agent.yaml -o patch; } >fixed/kustomization.yaml
		{ echo 'driver: {enabled: false}'; nodeward scan -f agent.yaml -o values; } |
			sed 's/action: audit/action: enforce/' >values.yaml`)
	a.follow(t, "chart", "apply")
	a.run(t, "kubectl kustomize fixed | sed 's|"+a.image+"|"+agentsImage+"|' | kubectl create -f -")
	require.Regexp(t, "node +agents/"+a.name, a.run(t, "nodeward scan"))
}

func (a agentToFix) awaitOutput(t *testing.T, script, text string) {
	rig.Await(t, text, func() error {
		if output, _ := a.shell(script); strings.Contains(output, text) {
			return nil
		}
		log, err := a.shell("kubectl logs --tail=20 --namespace agents daemonset/" + a.name)
		return fmt.Errorf("the agent's log ends (%w):\n%s", err, log)
	})
}

func startForAgent(t *testing.T, variable string) *site {
	if os.Getenv(variable) == "" {
		t.Skip("CONTRIBUTING.md names the variables that take the agents' binaries")
	}
	return site{}.start(t)
}

func TestFluentBitStillGetsPodsFromItsKubeletAfterItsFix(t *testing.T) {
	a := agentToFix{
		site:  startForAgent(t, fluentBitVariable),
		name:  "fluent-bit",
		image: "example.com/fluent/fluent-bit:5",
		rules: `{apiGroups: [""], resources: [namespaces, pods, nodes, nodes/metrics, nodes/proxy], verbs: [get, list, watch]}`,
		// The tag is the name that the log file of its own container would have.
		command: `exec fluent-bit -i dummy -t "kube.var.log.containers.${POD_NAME}_agents_agent-$(printf %064d 0).log" \
			-F kubernetes -m '*' -p Use_Kubelet=On -p Kubelet_Host=$NODE_IP -p tls.verify=Off -p kube_meta_cache_ttl=1 \
			-o stdout -m '*'`,
	}
	a.deployFixed(t)
	const log = "kubectl logs --tail=5 --namespace agents daemonset/fluent-bit"
	a.awaitOutput(t, log, `"team"=>"blue"`)

	// The labels did come through the permission that the patch has granted.
	a.Kubectl(t, "", "patch", "clusterrole", a.name, "--type=json", "--patch",
		`[{"op": "replace", "path": "/rules/0/resources", "value": ["namespaces", "pods", "nodes"]}]`)
	rig.Until(t, "records without the pod's labels", func() bool { return !strings.Contains(a.run(t, log), "blue") })
}

func TestGPUFeatureDiscoveryStillPublishesItsNodeAfterItsFix(t *testing.T) {
	a := agentToFix{
		site:  startForAgent(t, gfdVariable),
		name:  "gfd",
		image: "example.com/nvidia/k8s-device-plugin:1",
		rules: `{apiGroups: [nfd.k8s-sigs.io], resources: [nodefeatures], verbs: [get, list, watch, create, update]},
  {apiGroups: [""], resources: [pods, nodes], verbs: [get]}`,
		command: `NAMESPACE=agents exec gfd --use-node-feature-api --fail-on-init-error=false`,
	}
	a.Kubectl(t, "", "create", "-f", os.Getenv(definitionsVariable))
	a.Kubectl(t, "", "wait", "--for=condition=Established", "--all", "crd")
	a.deployFixed(t)
	a.awaitOutput(t, "kubectl get nodefeatures --namespace agents -o yaml", "nvidia.com/gfd.timestamp")

	_, err := a.shell(`token=$(kubectl exec --namespace agents daemonset/gfd -- cat /var/run/secrets/kubernetes.io/serviceaccount/token)
		server=$(kubectl config view -o 'jsonpath={.clusters[0].cluster.server}')
		kubectl get nodefeatures --namespace agents -o yaml | sed 's|node-name: .*|node-name: other|' |
			kubectl --kubeconfig /dev/null --server "$server" --insecure-skip-tls-verify --token "$token" replace --validate=false -f -`)
	require.ErrorContains(t, err, "nodeward/own-node")
}
