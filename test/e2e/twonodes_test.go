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

// A pod with this command outlives its mount.
const readOrWait = "cat /data/hello || true"

func (s *site) labelled(t *testing.T, d rig.Dataset) (nodes []string) {
	return strings.Fields(s.Kubectl(t, "", "get", "nodes", "--selector", d.Key(), "--output", "jsonpath={.items[*].metadata.name}"))
}

func TestTwoNodes(t *testing.T) {
	fluid := fluidFromEnvironment()
	if fluid.chart != "" && fluid.datasetController == "" {
		t.Skip("with the real Fluid, this test needs its controllers too")
	}
	s := site{}.start(t)
	s.addSecondNode(t)
	s.run(t, upgrade+awaitOwn)
	var datasets runtimes = byHand{s}
	if fluid.chart == "" {
		s.installDriver(t, withValues)
	} else {
		datasets = thinRuntimes{s}
		s.installDriver(t, withValues+" --set dataset.replicas=1,runtime.thin.enabled=true,csi.featureGates=FuseRecovery=true")
	}
	create := func(t *testing.T, cleanPolicy string) rig.Dataset {
		d := rig.Dataset(rig.Name("data"))
		datasets.create(t, d, fuseSpec{cleanPolicy: cleanPolicy})
		return d
	}

	// The canary's label is lost and restored, which shows that repair has had its chance.
	canary := s.newPod(t, secondNode, create(t, "OnDemand"), readOrWait).requireReading(t)
	requireCleanedUp := func(t *testing.T, d rig.Dataset) {
		s.Label(t, secondNode, rig.Remove(canary.dataset.Key()))
		s.AwaitLabel(t, secondNode, canary.dataset.Key())
		require.Empty(t, s.labelled(t, d))
		require.NotContains(t, strings.Join(s.Events(t, secondNode, "LabelLost"), "\n"), d.Key())
	}

	step(t, "OnDemand: each node has the label while it has a pod", func(t *testing.T) {
		d := create(t, "OnDemand")
		first := s.newReader(t, d).requireReading(t)
		require.Equal(t, []string{nodeName}, s.labelled(t, d))
		second := s.newPod(t, secondNode, d, "cat /data/hello").requireReading(t)
		first.leave(t)
		require.Equal(t, []string{secondNode}, s.labelled(t, d))
		second.requireReading(t).leave(t)
		s.awaitCheck(t)
	})

	step(t, "OnRuntimeDeleted: an idle label stays until its runtime goes", func(t *testing.T) {
		d := create(t, "OnRuntimeDeleted")
		r := s.newReader(t, d).requireReading(t)
		// The kubelet keeps this file from the stage to the unstage.
		record := filepath.Join(s.nodeDir, "kubelet/plugins/kubernetes.io/csi", rig.FluidDriver, fmt.Sprintf("%x", sha256.Sum256([]byte(d.Volume()))), "vol_data.json")
		require.FileExists(t, record)
		r.delete(t)
		rig.Until(t, "the unstage", func() bool { _, err := os.Stat(record); return err != nil })
		require.Equal(t, []string{nodeName}, s.labelled(t, d))
		datasets.delete(t, d)
		require.Empty(t, s.labelled(t, d))
	})

	step(t, "a runtime deleted under a pod of a reference dataset", func(t *testing.T) {
		source, reference := create(t, "OnRuntimeDeleted"), rig.Dataset(rig.Name("reference"))
		datasets.refer(t, reference, source)
		r := s.newPod(t, secondNode, reference, readOrWait).requireReading(t)
		require.Equal(t, []string{secondNode}, s.labelled(t, source))
		datasets.delete(t, source)
		requireCleanedUp(t, source)
		r.delete(t)
	})

	step(t, "a runtime deleted under a pod that was deleted by force", func(t *testing.T) {
		d := create(t, "OnRuntimeDeleted")
		r := s.newPod(t, secondNode, d, readOrWait).requireReading(t)
		s.Kubectl(t, "", "delete", "pod", r.name, "--force")
		datasets.delete(t, d)
		requireCleanedUp(t, d)
	})

	step(t, "a restored label goes with its volume", func(t *testing.T) {
		d := create(t, "OnRuntimeDeleted")
		r := s.newReader(t, d).requireReading(t)
		s.Label(t, nodeName, rig.Remove(d.Key()))
		s.AwaitEvent(t, nodeName, "LabelRestored", d.Key())
		r.delete(t)
		s.Kubectl(t, "", "delete", "pv", d.Volume(), "--wait=false")
		s.AwaitEvent(t, nodeName, "LabelWithdrawn", d.Key())
		require.Empty(t, s.labelled(t, d))
	})

	if fluid.chart != "" {
		step(t, "FuseRecovery heals a running pod once its label is back", func(t *testing.T) {
			d := create(t, "OnDemand")
			r := s.newPod(t, nodeName, d, readOrWait).requireReading(t)
			fusePod := strings.TrimSpace(s.run(t, "kubectl get pods -l role=thin-fuse,release="+string(d)+" -o name"))
			s.Label(t, nodeName, rig.Remove(d.Key()))
			s.AwaitEvent(t, nodeName, "LabelRestored", d.Key())
			// The daemon is usually lost by now. Make sure, so that the next read needs a new one.
			s.run(t, "kubectl delete --ignore-not-found "+fusePod)
			r.requireReading(t).leave(t)
		})
	}

	step(t, "a runtime's nodeSelector keeps pods from the nodes that refuse its label", func(t *testing.T) {
		s.Label(t, nodeName, rig.Changes{"pool": new("ml")})
		s.Annotate(t, secondNode, policy.AllowedLabelsAnnotation, canary.dataset.Key())
		// replicas prefer the node that refuses, so only the volume can keep them away.
		replicas := func(pool string) (name string) {
			d := rig.Dataset(rig.Name("data"))
			datasets.create(t, d, fuseSpec{"OnDemand", pool})
			s.Kubectl(t, fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  replicas: 2
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      terminationGracePeriodSeconds: 1
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [%s]}]}}
      containers: [{name: main, image: %s, volumeMounts: [{name: data, mountPath: /data}]}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: %[1]s}}]
`, d, secondNode, driverImage), "create", "-f", "-")
			return string(d)
		}
		stuck := replicas("")
		rig.Until(t, "`nodeward nodes` to show a waiting pod", func() bool {
			return regexp.MustCompile(secondNode + `\n(.+\n)*.*pod default/` + stuck + `(.*\n    )*.*allowed-labels`).MatchString(s.run(t, "nodeward nodes"))
		})
		placed := replicas("ml")
		s.Kubectl(t, "", "rollout", "status", "deployment/"+placed, "--timeout=3m")
		require.Equal(t, nodeName+" "+nodeName, s.Kubectl(t, "", "get", "pods", "--selector", "app="+placed, "--output", "jsonpath={.items[*].spec.nodeName}"))
	})

	step(t, "one node's token is refused on the other", func(t *testing.T) {
		pod := s.Kubectl(t, "", "get", "pods", "-n", "nodeward-system", "--field-selector", "spec.nodeName="+nodeName, "-o", "jsonpath={.items[0].metadata.uid}")
		files := rig.Must(filepath.Glob(filepath.Join("/proc", firstProcess(t, s.node), "root", s.kubeletDir, "pods", pod, "volumes/kubernetes.io~projected/*/token")))(t)
		require.Len(t, files, 1)
		thief := rig.Client(t, s.WithToken(string(rig.Must(os.ReadFile(files[0]))(t))))
		require.NoError(t, rig.PatchLabels(t, thief, nodeName, rig.Set("fluid.io/f-any"), rig.DryRun()))
		denial, _ := policy.DenialOf(rig.PatchLabels(t, thief, secondNode, rig.Set("fluid.io/f-any"), metav1.PatchOptions{}))
		require.Equal(t, policy.OwnNode, denial.Rule)
	})
}
