//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// driverChart returns the path of the real Fluid's chart if the environment gives one, or else the test driver's.
func driverChart() string {
	return cmp.Or(fluidFromEnvironment().chart, "test/driver/chart")
}

// installDriver installs or upgrades the CSI driver with these additional Helm flags, and waits for its rollout.
// The driver is the real Fluid if the environment gives one, or else the test driver.
func (s *site) installDriver(t *testing.T, flags string) {
	values := []string{
		"namespace=" + s.driverNamespace,
		"runtime.mountRoot=" + mountRoot,
		"csi.kubelet.rootDir=" + s.kubeletDir,
	}
	if usesRealFluid() {
		values = append(values, realFluidValues()...)
	}
	s.run(t, `helm upgrade --install fluid "$FLUID_CHART" --reset-values --set `+strings.Join(values, ",")+" "+flags)

	// Fluid's entrypoint ignores SIGTERM, so the default grace period would add half a minute to every rollout.
	const shortGracePeriod = `{"spec":{"template":{"spec":{"terminationGracePeriodSeconds":2}}}}`
	s.Kubectl(t, "", "patch", "daemonset", "csi-nodeplugin-fluid", "-n", s.driverNamespace, "-p", shortGracePeriod)
	s.awaitDriver(t)
}

// realFluidValues returns the Helm values that make Fluid use the local image, and that turn its controllers off.
// A test that needs the controllers turns them on again with its own flags.
func realFluidValues() []string {
	values := []string{
		"dataset.replicas=0",
		"webhook.enabled=false",
		"fluidapp.enabled=false",
		"crdUpgrade.enabled=false",
	}
	for _, container := range []string{"csi.plugins", "csi.registrar", "dataset.controller", "runtime.thin.controller"} {
		values = append(values,
			container+".imagePrefix=localhost",
			container+".imageName=fluid",
			container+".imageTag=e2e",
		)
	}
	return values
}

func (s *site) awaitDriver(t *testing.T) {
	s.Kubectl(t, "", "rollout", "status", "daemonset/csi-nodeplugin-fluid", "-n", s.driverNamespace, "--timeout=3m")
}

// newDataset creates a PersistentVolume, its claim, and a FUSE DaemonSet that serves the volume.
func (s *site) newDataset(t *testing.T) rig.Dataset {
	dataset := rig.Dataset(rig.Name("data"))
	s.CreateDataset(t, dataset, mountRoot)
	if usesRealFluid() {
		s.CreateRuntime(t, dataset)
	}
	s.deployFUSE(t, dataset)
	return dataset
}

const fuseDaemonSet = `
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{.dataset}}-fuse
spec:
  selector:
    matchLabels:
      fuse: {{.dataset}}
  template:
    metadata:
      labels:
        fuse: {{.dataset}}
    spec:
      nodeSelector:
        {{.label}}: "true"
      containers:
        - name: fuse
          image: {{.image}}
          command: [driver, fuse, {{.mountRoot}}/{{.dataset}}/mount]
          securityContext:
            privileged: true
          volumeMounts:
            - name: mounts
              mountPath: {{.mountRoot}}
              mountPropagation: Bidirectional
      volumes:
        - name: mounts
          hostPath:
            path: {{.mountRoot}}
            type: DirectoryOrCreate
`

// deployFUSE creates a DaemonSet that serves the dataset on each Node that has the dataset's label.
func (s *site) deployFUSE(t *testing.T, dataset rig.Dataset) {
	s.createObjects(t, render(t, fuseDaemonSet, map[string]string{
		"dataset":   string(dataset),
		"label":     dataset.Key(),
		"image":     driverImage,
		"mountRoot": mountRoot,
	}))
}

// reader is a pod that keeps reading a file from a dataset, and prints the line "hello" for each read.
type reader struct {
	*site
	name    string
	node    string
	dataset rig.Dataset
}

// These are the commands that a reader can repeat.
const (
	// readOrFail makes the pod fail permanently at the first failed read, so that no outage goes unnoticed.
	readOrFail = "cat /data/hello"
	// readAndIgnoreErrors keeps the pod running even after its mount has stopped working.
	readAndIgnoreErrors = "cat /data/hello || true"
)

const readerPod = `
apiVersion: v1
kind: Pod
metadata:
  name: {{.name}}
spec:
  nodeSelector:
    kubernetes.io/hostname: {{.node}}
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - name: reader
      image: {{.image}}
      command: [sh, -ec, "while true; do {{.command}}; sleep 0.2; done"]
      volumeMounts:
        - name: data
          mountPath: /data
          mountPropagation: HostToContainer
  volumes:
    - name: data
      persistentVolumeClaim:
        claimName: {{.dataset}}
`

// newReader creates a reader on the first node. The reader fails at its first failed read.
func (s *site) newReader(t *testing.T, d rig.Dataset) reader {
	return s.newReaderOn(t, nodeName, d, readOrFail)
}

// newReaderOn creates a reader on that node. The reader repeats the command until the command fails.
func (s *site) newReaderOn(t *testing.T, node string, dataset rig.Dataset, command string) reader {
	r := reader{site: s, name: rig.Name("reader"), node: node, dataset: dataset}
	s.createObjects(t, render(t, readerPod, map[string]string{
		"name":    r.name,
		"node":    node,
		"image":   driverImage,
		"command": command,
		"dataset": string(dataset),
	}))
	return r
}

func (r reader) pod(t *testing.T) *corev1.Pod {
	return rig.Must(r.CoreV1().Pods("default").Get(t.Context(), r.name, metav1.GetOptions{}))(t)
}

// requireReading waits until the pod has read the file once more. With readOrFail, this also shows that no earlier
// read has failed.
func (r reader) requireReading(t *testing.T) reader {
	t.Helper()
	const notCounted = -1
	readsAtStart := notCounted
	rig.Await(t, r.name+" to read", func() error {
		require.NotEqual(t, corev1.PodFailed, r.pod(t).Status.Phase)
		log, err := r.CoreV1().Pods("default").GetLogs(r.name, &corev1.PodLogOptions{}).DoRaw(t.Context())
		if err != nil {
			return err
		}
		reads := strings.Count(string(log), "hello\n")
		if readsAtStart == notCounted {
			readsAtStart = reads
		}
		if reads == readsAtStart {
			return fmt.Errorf("the pod's log still shows %d reads", reads)
		}
		return nil
	})
	return r
}

// awaitPodEvent waits until the pod has an Event whose message contains the text.
func (r reader) awaitPodEvent(t *testing.T, text string) {
	t.Helper()
	ofPod := metav1.ListOptions{FieldSelector: "involvedObject.name=" + r.name}
	rig.Await(t, "an Event that contains "+text, func() error {
		var messages []string
		for _, event := range rig.Must(r.CoreV1().Events("default").List(t.Context(), ofPod))(t).Items {
			if strings.Contains(event.Message, text) {
				return nil
			}
			messages = append(messages, event.Message)
		}
		return fmt.Errorf("the Events of the pod %s are %q", r.name, messages)
	})
}

// delete deletes the pod, and waits until it is gone.
func (r reader) delete(t *testing.T) {
	pods := r.CoreV1().Pods("default")
	require.NoError(t, pods.Delete(t.Context(), r.name, metav1.DeleteOptions{}))
	rig.Await(t, r.name+" to be deleted", func() error {
		pod, err := pods.Get(t.Context(), r.name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return err
		}
		return fmt.Errorf("the pod still exists, in the phase %s", pod.Status.Phase)
	})
}

// deleteAndAwaitUnstage deletes the pod, which must be the last one that uses its volume on its node. It then waits
// until the dataset's label has been removed from the Node.
func (r reader) deleteAndAwaitUnstage(t *testing.T) {
	t.Helper()
	r.delete(t)
	label := r.dataset.Key()
	rig.Await(t, "the label "+label+" to be removed", func() error {
		if labels := r.Node(t, r.node).Labels; labels[label] != "" {
			return fmt.Errorf("the Node %s has the labels %v", r.node, labels)
		}
		return nil
	})
}

// requireNewVolumeWorks checks that a new volume can be staged, read and unstaged.
func (s *site) requireNewVolumeWorks(t *testing.T) {
	t.Helper()
	s.newReader(t, s.newDataset(t)).requireReading(t).deleteAndAwaitUnstage(t)
}

// requireVolumesWork checks that a new volume works, and that an existing reader has not been interrupted.
func (s *site) requireVolumesWork(t *testing.T, existing reader) {
	t.Helper()
	s.requireNewVolumeWorks(t)
	existing.requireReading(t)
}
