//go:build e2e

package e2e

import (
	"net/http"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// These are Helm flags for installDriver.
const (
	// withNodewardKubeconfig makes the plugin use the kubeconfig that nodeward's DaemonSet writes on each node.
	withNodewardKubeconfig = "--values manifests/fluid-values.yaml"
	// withInjectedSidecar adds nodeward's container to the plugin's pods.
	withInjectedSidecar = `--post-renderer nodeward --post-renderer-args inject ` +
		`--post-renderer-args --image="$IMAGE_REPOSITORY:$IMAGE_TAG"`
	// withOwnPermission gives the plugin an RBAC permission to patch Nodes, in place of the kubelet's kubeconfig.
	withOwnPermission = "--set csi.useNodeAuthorization=false"
)

const startupTaint = "nodeward.io/driver-not-ready"

func TestDaemonSetMode(t *testing.T) {
	s := site{kubeletFlags: []string{"--register-with-taints", startupTaint + ":NoSchedule"}}.start(t)

	var longRunning reader
	step(t, "the startup taint stays until the driver has registered", func(t *testing.T) {
		s.upgradeNodeward(t, "startupTaint.key="+startupTaint, "restrictions.confineKubelets=true")
		s.awaitNodewardRollout(t)
		s.awaitOutput(t, "kubectl logs -n nodeward-system daemonset/nodeward", "taint stays.*has not registered")
		isNodewardTaint := func(taint corev1.Taint) bool { return strings.HasPrefix(taint.Key, "nodeward.io/") }
		require.True(t, slices.ContainsFunc(s.Node(t, nodeName).Spec.Taints, isNodewardTaint))

		s.installDriver(t, withNodewardKubeconfig)
		longRunning = s.newReader(t, s.newDataset(t)).requireReading(t)
		require.Empty(t, s.Node(t, nodeName).Spec.Taints)
		s.requireAuditedPatch(t, "system:serviceaccount:nodeward-system:nodeward")
	})
	step(t, "the sidecar cannot read other pods' files, even with group 0", s.testPodFilesAreUnreadable)
	step(t, "a pod over the label limit waits with the reason, and starts when the limit is raised", s.testLabelLimit)
	step(t, "a label that is removed under a running pod is restored, and a second pod mounts", s.testLabelRepair)

	s.testDisruptions(t, longRunning, nodewardDaemonSet())

	step(t, "check finds a plugin that is older than its credential", s.testOutdatedPlugin)
	if !usesRealFluid() {
		step(t, "a driver that uses gRPC", s.testGRPCDriver)
	}
}

func (s *site) testPodFilesAreUnreadable(t *testing.T) {
	s.createSidecarLookalike(t, "peek", `
		id -g
		grep -c 'sealed.*kubernetes.io~csi' /proc/self/mountinfo
		ls /sealed/kubelet/pods
		ls /bin/sh
		true`)
	s.run(t, "kubectl wait -n nodeward-system pod/peek --for=jsonpath={.status.phase}=Succeeded --timeout=2m")
	log := s.run(t, "kubectl logs -n nodeward-system peek")

	// The log may mix standard output and standard error in any order.
	require.ElementsMatch(t, []string{
		"0", // The container's group is 0.
		"1", // The container's mount table shows the reader's volume.
		"ls: /sealed/kubelet/pods: Permission denied",
		"ls: /bin/sh: No such file or directory",
	}, strings.Split(strings.TrimSpace(log), "\n"))
}

// createSidecarLookalike creates a pod from the template of nodeward's DaemonSet, but with group 0 and with a script
// in place of the sidecar. nodeward's image has no shell, so the pod mounts busybox from the node.
func (s *site) createSidecarLookalike(t *testing.T, name, script string) {
	installed := rig.Must(s.AppsV1().DaemonSets("nodeward-system").Get(t.Context(), "nodeward", metav1.GetOptions{}))(t)
	busybox := &corev1.HostPathVolumeSource{Path: rig.Must(exec.LookPath("busybox"))(t)}

	spec := installed.Spec.Template.Spec
	spec.InitContainers = nil
	spec.RestartPolicy = corev1.RestartPolicyNever
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "shell", VolumeSource: corev1.VolumeSource{HostPath: busybox}})

	container := &spec.Containers[0]
	container.Command = []string{"/busybox", "sh", "-c", script}
	container.Args = nil
	container.Ports = nil
	container.LivenessProbe = nil
	container.ReadinessProbe = nil
	container.SecurityContext.RunAsGroup = new(int64(0))
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "shell", MountPath: "/busybox"})

	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	rig.Must(s.CoreV1().Pods("nodeward-system").Create(t.Context(), pod, metav1.CreateOptions{}))(t)
}

// testLabelLimit expects that the Node already has one dataset's label.
func (s *site) testLabelLimit(t *testing.T) {
	s.Annotate(t, nodeName, policy.MaxLabelsAnnotation, "1")
	waiting := s.newReader(t, s.newDataset(t))
	waiting.awaitPodEvent(t, "nodeward.io/max-labels on this Node is 1")
	waiting.awaitPodEvent(t, "cleanPolicy OnDemand")
	require.Equal(t, corev1.PodPending, waiting.pod(t).Status.Phase)

	s.Annotate(t, nodeName, policy.MaxLabelsAnnotation, "2")
	waiting.requireReading(t).deleteAndAwaitUnstage(t)
	s.run(t, "kubectl annotate node worker nodeward.io/max-labels-")
}

func (s *site) testLabelRepair(t *testing.T) {
	// The first pod must keep running when its mount breaks. If it failed, the kubelet would unstage the volume and
	// stage it again for the second pod, which would set the label without any repair.
	dataset := s.newDataset(t)
	first := s.newReaderOn(t, nodeName, dataset, readAndIgnoreErrors).requireReading(t)
	firstUID := string(first.pod(t).UID)
	oldFUSEPod := strings.TrimSpace(s.run(t, "kubectl get pods -l fuse="+string(dataset)+" -o name"))

	s.Label(t, nodeName, rig.Remove(dataset.Key()))
	s.AwaitLabel(t, nodeName, dataset.Key())
	s.AwaitEvent(t, nodeName, "LabelLost", firstUID)
	_, suggestedCommand, _ := strings.Cut(s.Events(t, nodeName, "LabelLost")[0], "To find the pods, run: ")
	require.Equal(t, []string{"default", first.name, firstUID}, strings.Fields(s.run(t, suggestedCommand)))

	// The DaemonSet controller has usually deleted the FUSE pod by now. Deleting it here makes sure that the second
	// pod needs a new FUSE pod, which starts only because the label is back.
	s.run(t, "kubectl delete --ignore-not-found "+oldFUSEPod)
	s.run(t, "kubectl rollout status --timeout=3m daemonset/"+string(dataset)+"-fuse")
	second := s.newReader(t, dataset).requireReading(t)
	first.delete(t)
	second.deleteAndAwaitUnstage(t)
}

// testOutdatedPlugin changes the port in the generated kubeconfig, which the plugin reads only when it starts.
func (s *site) testOutdatedPlugin(t *testing.T) {
	s.upgradeNodeward(t, "ports.kubeconfig=9751")
	s.awaitNodewardRollout(t)
	out, err := s.shell("nodeward check")
	require.Error(t, err)
	require.Contains(t, out, "older than their credential")

	s.run(t, "kubectl delete pods -n fluid-system -l app=csi-nodeplugin-fluid")
	s.requireNewVolumeWorks(t)
	s.awaitCheck(t)
}

func (s *site) testGRPCDriver(t *testing.T) {
	s.installDriver(t, "--set grpc=true")
	s.requireNewVolumeWorks(t)

	// The kubelet does not unstage a volume whose staging has failed with a final error. The label must go anyway.
	broken := rig.Dataset(rig.Name("broken"))
	s.CreateVolume(t, broken, broken, map[string]string{
		"mount_pod_node_selector_key": broken.Key(),
		"stage_error":                 "no such bucket",
	})
	stuck := s.newReader(t, broken)
	stuck.awaitPodEvent(t, "no such bucket")
	stuck.deleteAndAwaitUnstage(t)
	s.awaitCheck(t)
}

func TestSidecarMode(t *testing.T) {
	s := site{}.start(t)
	s.upgradeNodeward(t, "mode=sidecar")
	s.installDriver(t, withInjectedSidecar)
	longRunning := s.newReader(t, s.newDataset(t)).requireReading(t)
	s.requireAuditedPatch(t, "system:serviceaccount:fluid-system:fluid-csi")

	// The driver's containers still see the directories that they need, but not the kubelet's certificates.
	for _, container := range []string{"plugins", "node-driver-registrar"} {
		listing := s.run(t, s.driverDaemonSet().execCommand(container, "ls /var/lib/kubelet"))
		require.Contains(t, listing, "csi-plugins")
		require.NotContains(t, listing, "pki")
	}
	s.testDisruptions(t, longRunning, s.driverDaemonSet())
}

func TestPolicyOnlyMode(t *testing.T) {
	s := site{}.start(t)
	s.upgradeNodeward(t, "mode=policyOnly")
	s.installDriver(t, withOwnPermission)
	longRunning := s.newReader(t, s.newDataset(t)).requireReading(t)
	s.awaitCheck(t)
	s.run(t, "helm test nodeward -n nodeward-system")

	s.upgradeNodeward(t, "restrictions.maxLabels=77")
	s.run(t, "helm rollback nodeward -n nodeward-system")
	s.run(t, "helm uninstall nodeward -n nodeward-system")
	longRunning.requireReading(t)

	s.reboot(t)
	s.requireNewVolumeWorks(t)
	s.awaitCheck(t)
}

// TestUnusualCluster uses a node with an IPv6 address and a different kubelet directory. The driver runs in a
// different namespace, and on the host's network.
func TestUnusualCluster(t *testing.T) {
	s := site{
		address:         netip.MustParseAddr("fd77::2"),
		kubeletDir:      "/var/lib/k0s/kubelet",
		driverNamespace: "storage",
	}.start(t)
	const onHostNetwork = " --set csi.config.hostNetwork=true"

	s.upgradeNodeward(t,
		"kubeletDir=/var/lib/k0s/kubelet/",
		"driver.serviceAccount.namespace=storage",
		"priorityClass.quota=true")
	s.awaitNodewardRollout(t)
	s.installDriver(t, withNodewardKubeconfig+onHostNetwork)
	longRunning := s.newReader(t, s.newDataset(t)).requireReading(t)
	require.Contains(t, s.run(t, nodewardDaemonSet().statusCommand()), "in use")
	listeningAddresses := s.run(t, `ss -Hltn 'sport >= 9741 and sport <= 9744' | awk '{print $4}' | sort`)
	require.Equal(t, "[fd77::2]:9741\n[fd77::2]:9742\n", listeningAddresses)
	s.awaitCheck(t)

	s.upgradeNodeward(t, "mode=sidecar")
	s.installDriver(t, withInjectedSidecar+onHostNetwork)
	s.requireNewVolumeWorks(t)
	require.Contains(t, s.run(t, s.driverDaemonSet().statusCommand()), "in use")
	s.awaitCheck(t)
	longRunning.requireReading(t).deleteAndAwaitUnstage(t)
}

// killSidecars is a script that kills each process of `nodeward serve`. It sees only the sandbox's processes.
const killSidecars = `
pids=$(
	grep -lxzF serve /proc/[0-9]*/cmdline 2>/dev/null | cut -d/ -f3 | while read -r pid; do
		if [ "$(cat /proc/$pid/comm 2>/dev/null)" = nodeward ]; then
			echo "$pid"
		fi
	done
)
kill -KILL $pids`

// testDisruptions checks that volumes keep working through a crash of the sidecar, an upgrade, a rollback and a reboot.
// The sidecar runs in the pods of sidecarOwner. Only the reboot may interrupt the reader, which is then deleted.
func (s *site) testDisruptions(t *testing.T, longRunning reader, sidecarOwner daemonSet) {
	awaitLabelLimit := func(t *testing.T, limit string) {
		// A change of nodeward's release replaces the pods of nodeward's own DaemonSet, but not those of the driver.
		if sidecarOwner == nodewardDaemonSet() {
			s.awaitNodewardRollout(t)
		}
		s.awaitOutput(t, sidecarOwner.statusCommand(), "(?m)at most "+limit+"$")
	}

	step(t, "status shows the label in use", func(t *testing.T) {
		usedByReader := longRunning.dataset.Key() + "=true +in use +" + string(longRunning.pod(t).UID)
		require.Regexp(t, usedByReader, s.run(t, sidecarOwner.statusCommand()))
		s.awaitCheck(t)
		s.run(t, "helm test nodeward -n nodeward-system")
	})
	step(t, "a sidecar restart", func(t *testing.T) {
		s.run(t, killSidecars)
		s.requireVolumesWork(t, longRunning)
	})
	step(t, "a chart upgrade", func(t *testing.T) {
		s.upgradeNodeward(t, "restrictions.maxLabels=77")
		awaitLabelLimit(t, "77")
		s.requireVolumesWork(t, longRunning)
	})
	step(t, "a rollback", func(t *testing.T) {
		s.run(t, "helm rollback nodeward -n nodeward-system")
		awaitLabelLimit(t, "1000")
		s.requireVolumesWork(t, longRunning)
	})
	step(t, "a node restart with a new address", func(t *testing.T) {
		s.reboot(t)
		s.requireNewVolumeWorks(t)
		longRunning.delete(t)
		s.awaitCheck(t)
	})
}

// upgradeNodeward installs nodeward's chart, or upgrades it and keeps its earlier values. Each value is KEY=VALUE.
func (s *site) upgradeNodeward(t *testing.T, values ...string) {
	t.Helper()
	script := "helm upgrade --install nodeward manifests/chart -n nodeward-system --create-namespace --reuse-values"
	for _, value := range values {
		script += " --set " + value
	}
	s.run(t, script)
}

func (s *site) awaitNodewardRollout(t *testing.T) {
	t.Helper()
	s.run(t, "kubectl rollout status daemonset/nodeward -n nodeward-system --timeout=3m")
}

// requireAuditedPatch checks in the audit log that the sidecar has patched the first Node as that user, with a token
// that is bound to that node.
func (s *site) requireAuditedPatch(t *testing.T, username string) {
	isSidecarsPatch := func(event rig.AuditEvent) bool {
		patchesNode := event.Verb == "patch" && event.ObjectRef.Name == nodeName
		wasStored := event.ResponseStatus.Code == http.StatusOK && !strings.Contains(event.RequestURI, "dryRun")
		isFromSidecar := event.User.Username == username && strings.HasPrefix(event.UserAgent, "nodeward/"+imageVersion)
		return patchesNode && wasStored && isFromSidecar
	}
	require.True(t, slices.ContainsFunc(s.Audit(t, nodeName), isSidecarsPatch),
		"the audit log has no patch that nodeward sent as %s with a token that is bound to this node", username)
}

// daemonSet identifies a DaemonSet in whose pods a test runs commands.
type daemonSet struct {
	namespace string
	name      string
}

// nodewardDaemonSet returns the DaemonSet that runs the sidecar in the mode daemonset.
func nodewardDaemonSet() daemonSet {
	return daemonSet{namespace: "nodeward-system", name: "nodeward"}
}

// driverDaemonSet returns the DaemonSet of the CSI plugin, which also runs the sidecar in the mode sidecar.
func (s *site) driverDaemonSet() daemonSet {
	return daemonSet{namespace: s.driverNamespace, name: "csi-nodeplugin-fluid"}
}

// execCommand returns a script that runs the command in that container of one of the DaemonSet's pods.
func (d daemonSet) execCommand(container, command string) string {
	return "kubectl exec -n " + d.namespace + " daemonset/" + d.name + " -c " + container + " -- " + command
}

// statusCommand returns a script that prints the status of the sidecar in one of the DaemonSet's pods.
func (d daemonSet) statusCommand() string {
	return d.execCommand("nodeward", "nodeward status")
}
