//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// twoNodesTest is a site with two nodes, on which nodeward runs in the mode daemonset.
type twoNodesTest struct {
	*site
	runtimes runtimes
	// canary is a dataset that stays mounted on the second node. See requireLabelIsNotRestored.
	canary rig.Dataset
}

// TestTwoNodes follows the labels of datasets from the creation of their runtimes to their deletion.
func TestTwoNodes(t *testing.T) {
	if usesRealFluid() && fluidFromEnvironment().datasetController == "" {
		t.Skip("with the real Fluid, this test needs its controllers too")
	}
	s := twoNodesTest{site: site{}.start(t)}
	s.addSecondNode(t)
	s.upgradeNodeward(t)
	s.awaitNodewardRollout(t)
	if usesRealFluid() {
		const withControllers = " --set dataset.replicas=1,runtime.thin.enabled=true,csi.featureGates=FuseRecovery=true"
		s.installDriver(t, withNodewardKubeconfig+withControllers)
		s.runtimes = thinRuntimes{s.site}
	} else {
		s.installDriver(t, withNodewardKubeconfig)
		s.runtimes = simulatedRuntimes{s.site}
	}
	s.canary = s.newRuntime(t, fuseSpec{cleanPolicy: "OnDemand"})
	s.newReaderOn(t, secondNode, s.canary, readAndIgnoreErrors).requireReading(t)

	step(t, "OnDemand: each Node has the label while it has a pod", s.testOnDemand)
	step(t, "OnRuntimeDeleted: an unused label stays until its runtime is deleted", s.testOnRuntimeDeleted)
	step(t, "a runtime is deleted while a pod uses a reference to its dataset", s.testDeletionUnderReference)
	step(t, "a runtime is deleted after its pod was deleted by force", s.testDeletionAfterForcedPodDeletion)
	step(t, "a restored label is removed when its volume is deleted", s.testRestoredLabelIsWithdrawn)
	if usesRealFluid() {
		step(t, "FuseRecovery repairs a running pod's mount once its label is back", s.testFuseRecovery)
	}
	step(t, "a runtime's nodeSelector keeps pods off the Nodes that do not allow its label", s.testNodeSelector)
	step(t, "one node's token cannot label the other Node", s.testStolenToken)
}

func (s twoNodesTest) testOnDemand(t *testing.T) {
	dataset := s.newRuntime(t, fuseSpec{cleanPolicy: "OnDemand"})
	first := s.newReader(t, dataset).requireReading(t)
	require.Equal(t, []string{nodeName}, s.nodesWithLabelOf(t, dataset))

	second := s.newReaderOn(t, secondNode, dataset, readOrFail).requireReading(t)
	first.deleteAndAwaitUnstage(t)
	require.Equal(t, []string{secondNode}, s.nodesWithLabelOf(t, dataset))

	second.requireReading(t).deleteAndAwaitUnstage(t)
	s.awaitCheck(t)
}

func (s twoNodesTest) testOnRuntimeDeleted(t *testing.T) {
	dataset := s.newRuntime(t, fuseSpec{cleanPolicy: "OnRuntimeDeleted"})
	r := s.newReader(t, dataset).requireReading(t)
	stagingRecord := s.stagingRecordOf(dataset)
	require.FileExists(t, stagingRecord)

	r.delete(t)
	rig.Await(t, "the volume to be unstaged", func() error {
		if _, err := os.Stat(stagingRecord); err == nil {
			return fmt.Errorf("the kubelet's file %s still exists", stagingRecord)
		}
		return nil
	})
	require.Equal(t, []string{nodeName}, s.nodesWithLabelOf(t, dataset))

	s.runtimes.delete(t, dataset)
	require.Empty(t, s.nodesWithLabelOf(t, dataset))
}

// stagingRecordOf returns the path of a file that the first node's kubelet keeps for as long as the volume is staged.
func (s twoNodesTest) stagingRecordOf(dataset rig.Dataset) string {
	handleHash := fmt.Sprintf("%x", sha256.Sum256([]byte(dataset.Volume())))
	return filepath.Join(s.nodeDir, "kubelet/plugins/kubernetes.io/csi", rig.FluidDriver, handleHash, "vol_data.json")
}

func (s twoNodesTest) testDeletionUnderReference(t *testing.T) {
	source := s.newRuntime(t, fuseSpec{cleanPolicy: "OnRuntimeDeleted"})
	reference := rig.Dataset(rig.Name("reference"))
	s.runtimes.createReference(t, reference, source)
	r := s.newReaderOn(t, secondNode, reference, readAndIgnoreErrors).requireReading(t)
	require.Equal(t, []string{secondNode}, s.nodesWithLabelOf(t, source))

	s.runtimes.delete(t, source)
	s.requireLabelIsNotRestored(t, source)
	r.delete(t)
}

func (s twoNodesTest) testDeletionAfterForcedPodDeletion(t *testing.T) {
	dataset := s.newRuntime(t, fuseSpec{cleanPolicy: "OnRuntimeDeleted"})
	r := s.newReaderOn(t, secondNode, dataset, readAndIgnoreErrors).requireReading(t)
	s.Kubectl(t, "", "delete", "pod", r.name, "--force")
	s.runtimes.delete(t, dataset)
	s.requireLabelIsNotRestored(t, dataset)
}

// requireLabelIsNotRestored checks that the second node's sidecar has neither restored the label of a deleted dataset
// nor reported it as lost. A test cannot wait for something that does not happen. So it removes the canary's label too,
// and waits until that label is restored. By then the sidecar has had its chance to restore the other label.
func (s twoNodesTest) requireLabelIsNotRestored(t *testing.T, deleted rig.Dataset) {
	s.Label(t, secondNode, rig.Remove(s.canary.Key()))
	s.AwaitLabel(t, secondNode, s.canary.Key())
	require.Empty(t, s.nodesWithLabelOf(t, deleted))
	require.NotContains(t, strings.Join(s.Events(t, secondNode, "LabelLost"), "\n"), deleted.Key())
}

func (s twoNodesTest) testRestoredLabelIsWithdrawn(t *testing.T) {
	dataset := s.newRuntime(t, fuseSpec{cleanPolicy: "OnRuntimeDeleted"})
	r := s.newReader(t, dataset).requireReading(t)
	s.Label(t, nodeName, rig.Remove(dataset.Key()))
	s.AwaitEvent(t, nodeName, "LabelRestored", dataset.Key())

	r.delete(t)
	s.Kubectl(t, "", "delete", "pv", dataset.Volume(), "--wait=false")
	s.AwaitEvent(t, nodeName, "LabelWithdrawn", dataset.Key())
	require.Empty(t, s.nodesWithLabelOf(t, dataset))
}

func (s twoNodesTest) testFuseRecovery(t *testing.T) {
	dataset := s.newRuntime(t, fuseSpec{cleanPolicy: "OnDemand"})
	r := s.newReaderOn(t, nodeName, dataset, readAndIgnoreErrors).requireReading(t)
	oldFUSEPod := strings.TrimSpace(s.run(t, "kubectl get pods -l role=thin-fuse,release="+string(dataset)+" -o name"))
	s.Label(t, nodeName, rig.Remove(dataset.Key()))
	s.AwaitEvent(t, nodeName, "LabelRestored", dataset.Key())

	// The DaemonSet controller has usually deleted the FUSE pod by now. Deleting it here makes sure that the next
	// read needs a new FUSE pod.
	s.run(t, "kubectl delete --ignore-not-found "+oldFUSEPod)
	r.requireReading(t).deleteAndAwaitUnstage(t)
}

func (s twoNodesTest) testNodeSelector(t *testing.T) {
	// Only the first Node is in the pool, and the second Node allows no label other than the canary's.
	s.Label(t, nodeName, rig.Changes{"pool": new("ml")})
	s.Annotate(t, secondNode, policy.AllowedLabelsAnnotation, s.canary.Key())

	// Without a nodeSelector, a pod lands on the second node and cannot mount its volume.
	stuck := s.deployPreferringSecondNode(t, s.newRuntime(t, fuseSpec{cleanPolicy: "OnDemand"}))
	// Below the Node's name, the output must list the pod, with the reason on the same line or on an indented one.
	waitingPod := regexp.MustCompile(secondNode + `\n(.+\n)*.*pod default/` + stuck + `(.*\n    )*.*allowed-labels`)
	rig.Await(t, "`nodeward nodes` to show a waiting pod of "+stuck, func() error {
		if output := s.run(t, "nodeward nodes"); !waitingPod.MatchString(output) {
			return fmt.Errorf("`nodeward nodes` printed:\n%s", output)
		}
		return nil
	})

	// With a nodeSelector, both pods run on the first node.
	running := s.deployPreferringSecondNode(t, s.newRuntime(t, fuseSpec{cleanPolicy: "OnDemand", pool: "ml"}))
	s.Kubectl(t, "", "rollout", "status", "deployment/"+running, "--timeout=3m")
	nodesOfPods := s.Kubectl(t, "", "get", "pods", "--selector", "app="+running,
		"--output", "jsonpath={.items[*].spec.nodeName}")
	require.Equal(t, nodeName+" "+nodeName, nodesOfPods)
}

const deploymentWithPreferredNode = `
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{.dataset}}
spec:
  replicas: 2
  selector:
    matchLabels:
      app: {{.dataset}}
  template:
    metadata:
      labels:
        app: {{.dataset}}
    spec:
      terminationGracePeriodSeconds: 1
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchFields:
                  - key: metadata.name
                    operator: In
                    values: [{{.node}}]
      containers:
        - name: main
          image: {{.image}}
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: {{.dataset}}
`

// deployPreferringSecondNode creates a Deployment of two pods that use the dataset, and returns its name. The pods
// prefer the second node, so only the volume's node affinity can keep them away from there.
func (s twoNodesTest) deployPreferringSecondNode(t *testing.T, dataset rig.Dataset) string {
	s.createObjects(t, render(t, deploymentWithPreferredNode, map[string]string{
		"dataset": string(dataset),
		"node":    secondNode,
		"image":   driverImage,
	}))
	return string(dataset)
}

func (s twoNodesTest) testStolenToken(t *testing.T) {
	// nodeward's image has no shell, so the test reads the sidecar's token from the first node's file system.
	podUID := s.Kubectl(t, "", "get", "pods", "-n", "nodeward-system", "--field-selector", "spec.nodeName="+nodeName,
		"-o", "jsonpath={.items[0].metadata.uid}")
	podDir := filepath.Join("/proc", initPID(t, s.nodeProcess), "root", s.kubeletDir, "pods", podUID)
	tokenFiles := rig.Must(filepath.Glob(filepath.Join(podDir, "volumes/kubernetes.io~projected/*/token")))(t)
	require.Len(t, tokenFiles, 1)
	thief := rig.Client(t, s.WithToken(string(rig.Must(os.ReadFile(tokenFiles[0]))(t))))

	label := rig.Set("fluid.io/f-any")
	require.NoError(t, rig.PatchLabels(t, thief, nodeName, label, rig.DryRun()))
	denial, _ := policy.DenialOf(rig.PatchLabels(t, thief, secondNode, label, metav1.PatchOptions{}))
	require.Equal(t, policy.OwnNode, denial.Rule)
}

// newRuntime creates a dataset that has a runtime, and returns the dataset.
func (s twoNodesTest) newRuntime(t *testing.T, fuse fuseSpec) rig.Dataset {
	dataset := rig.Dataset(rig.Name("data"))
	s.runtimes.create(t, dataset, fuse)
	return dataset
}

// nodesWithLabelOf returns the names of the Nodes that have the dataset's label.
func (s twoNodesTest) nodesWithLabelOf(t *testing.T, dataset rig.Dataset) []string {
	const onlyNames = "jsonpath={.items[*].metadata.name}"
	return strings.Fields(s.Kubectl(t, "", "get", "nodes", "--selector", dataset.Key(), "--output", onlyNames))
}
