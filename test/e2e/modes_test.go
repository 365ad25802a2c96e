//go:build e2e

package e2e

import (
	"fmt"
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

const (
	upgrade     = "helm upgrade --install nodeward manifests/chart -n nodeward-system --create-namespace --reuse-values "
	awaitOwn    = "; kubectl rollout status daemonset/nodeward -n nodeward-system --timeout=3m"
	withSidecar = `--post-renderer nodeward --post-renderer-args inject --post-renderer-args --image="$IMAGE_REPOSITORY:$IMAGE_TAG"`
	withValues  = "--values manifests/fluid-values.yaml"
)

// step runs a part of a story, which ends at the first that fails.
func step(t *testing.T, name string, body func(*testing.T)) {
	if !t.Run(name, body) {
		t.FailNow()
	}
}

// awaitCheck allows for the time that the kubelet takes to report a pod's state.
func (s *site) awaitCheck(t *testing.T) {
	t.Helper()
	rig.Await(t, "nodeward check", func() error {
		out, err := s.shell("nodeward check")
		if err != nil || strings.Contains(out, "WARN") {
			return fmt.Errorf("%s%w", out, err)
		}
		return nil
	})
}

func (s *site) requireAuditedWrite(t *testing.T, username string) {
	require.True(t, slices.ContainsFunc(s.Audit(t, nodeName), func(e rig.AuditEvent) bool {
		return e.Verb == "patch" && e.ObjectRef.Name == nodeName && e.ResponseStatus.Code == http.StatusOK && !strings.Contains(e.RequestURI, "dryRun") &&
			e.User.Username == username && strings.HasPrefix(e.UserAgent, "nodeward/"+imageVersion)
	}), "the audit log has no write by nodeward as %s with this node's claim", username)
}

// survive keeps a pod reading through all that may happen to the sidecar, which
// the kubectl arguments in container select.
func (s *site) survive(t *testing.T, r reader, container, awaitRollout string) {
	status := "kubectl exec " + container + " -c nodeward -- nodeward status"
	step(t, "status shows the label in use", func(t *testing.T) {
		require.Regexp(t, r.dataset.Key()+"=true +in use +"+string(r.pod(t).UID), s.run(t, status))
		s.awaitCheck(t)
		s.run(t, "helm test nodeward -n nodeward-system")
	})
	step(t, "a sidecar restart", func(t *testing.T) {
		s.run(t, `kill -KILL $(grep -lxzF serve /proc/[0-9]*/cmdline 2>/dev/null | cut -d/ -f3 | while read -r p; do [ "$(cat /proc/$p/comm 2>/dev/null)" != nodeward ] || echo "$p"; done)`)
		s.requireMounts(t)
		r.requireReading(t)
	})
	for _, change := range []struct{ name, command, quota string }{
		{"a chart upgrade", upgrade + "--set restrictions.maxLabels=77", "77"},
		{"a rollback", "helm rollback nodeward -n nodeward-system", "1000"},
	} {
		step(t, change.name, func(t *testing.T) {
			s.run(t, change.command+awaitRollout)
			rig.Await(t, "the new settings", func() error { _, err := s.shell(status + " | grep 'at most " + change.quota + "$'"); return err })
			s.requireMounts(t)
			r.requireReading(t)
		})
	}
	step(t, "a node restart with a new address", func(t *testing.T) {
		s.reboot(t)
		s.requireMounts(t)
		r.delete(t)
		s.awaitCheck(t)
	})
}

func TestDaemonSetMode(t *testing.T) {
	const taint = "nodeward.io/driver-not-ready"
	s := site{kubeletFlags: []string{"--register-with-taints", taint + ":NoSchedule"}}.start(t)
	var r reader

	step(t, "a tainted node opens only after the driver registers", func(t *testing.T) {
		s.run(t, upgrade+"--set startupTaint.key="+taint+",restrictions.confineKubelets=true"+awaitOwn)
		rig.Await(t, "the sidecar to try", func() error {
			_, err := s.shell("kubectl logs -n nodeward-system daemonset/nodeward | grep 'taint stays.*has not registered'")
			return err
		})
		require.True(t, slices.ContainsFunc(s.Node(t, nodeName).Spec.Taints, func(taint corev1.Taint) bool { return strings.HasPrefix(taint.Key, "nodeward.io/") }))
		s.installDriver(t, withValues)
		r = s.newReader(t, s.newDataset(t)).requireReading(t)
		require.Empty(t, s.Node(t, nodeName).Spec.Taints)
		s.requireAuditedWrite(t, "system:serviceaccount:nodeward-system:nodeward")
	})

	step(t, "the pods' files are out of reach, even with group 0", func(t *testing.T) {
		// The DaemonSet's own pod, with a shell lent to it.
		spec := rig.Must(s.AppsV1().DaemonSets("nodeward-system").Get(t.Context(), "nodeward", metav1.GetOptions{}))(t).Spec.Template.Spec
		c := &spec.Containers[0]
		c.Ports, c.LivenessProbe, c.ReadinessProbe, c.Args, c.SecurityContext.RunAsGroup = nil, nil, nil, nil, new(int64(0))
		c.Command = []string{"/busybox", "sh", "-c", "id -g; grep -c 'sealed.*kubernetes.io~csi' /proc/self/mountinfo; ls /sealed/kubelet/pods; ls /bin/sh; true"}
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "shell", MountPath: "/busybox"})
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "shell", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: rig.Must(exec.LookPath("busybox"))(t)}}})
		spec.InitContainers, spec.RestartPolicy = nil, corev1.RestartPolicyNever
		rig.Must(s.CoreV1().Pods("nodeward-system").Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "peek"}, Spec: spec}, metav1.CreateOptions{}))(t)
		out := s.run(t, "kubectl wait -n nodeward-system pod/peek --for=jsonpath={.status.phase}=Succeeded --timeout=2m >&2; kubectl logs -n nodeward-system peek")
		require.ElementsMatch(t, []string{"0", "1", "ls: /sealed/kubelet/pods: Permission denied", "ls: /bin/sh: No such file or directory"}, strings.Split(strings.TrimSpace(out), "\n"))
	})

	step(t, "a pod over the quota waits with the reason, and starts when it is raised", func(t *testing.T) {
		s.Annotate(t, nodeName, policy.MaxLabelsAnnotation, "1")
		waiting := s.newReader(t, s.newDataset(t))
		waiting.awaitEvent(t, "nodeward.io/max-labels on this Node is 1")
		waiting.awaitEvent(t, "cleanPolicy OnDemand")
		require.Equal(t, corev1.PodPending, waiting.pod(t).Status.Phase)
		s.Annotate(t, nodeName, policy.MaxLabelsAnnotation, "2")
		waiting.requireReading(t).leave(t)
		s.run(t, "kubectl annotate node worker nodeward.io/max-labels-")
	})

	step(t, "a label removed under a running pod comes back, and a second pod mounts", func(t *testing.T) {
		// It outlives its mount, or the kubelet would unstage and stage again, and no repair be needed.
		first := s.newPod(t, nodeName, s.newDataset(t), "cat /data/hello || true").requireReading(t)
		fusePod := "kubectl get pods -l fuse=" + string(first.dataset) + " -o name"
		doomed := strings.TrimSpace(s.run(t, fusePod))
		s.Label(t, nodeName, rig.Remove(first.dataset.Key()))
		s.AwaitLabel(t, nodeName, first.dataset.Key())
		s.AwaitEvent(t, nodeName, "LabelLost", string(first.pod(t).UID))
		_, command, _ := strings.Cut(s.Events(t, nodeName, "LabelLost")[0], "To find the pods, run: ")
		require.Equal(t, []string{"default", first.name, string(first.pod(t).UID)}, strings.Fields(s.run(t, command)))
		// The daemon is usually lost by now. Make sure, so that the second pod needs a new one.
		s.run(t, "kubectl delete --ignore-not-found "+doomed+"; kubectl rollout status --timeout=3m daemonset/"+string(first.dataset)+"-fuse")
		second := s.newReader(t, first.dataset).requireReading(t)
		first.delete(t)
		second.leave(t)
	})

	s.survive(t, r, "-n nodeward-system daemonset/nodeward", awaitOwn)

	step(t, "check finds a plugin that is older than its credential", func(t *testing.T) {
		s.run(t, upgrade+"--set ports.kubeconfig=9751"+awaitOwn)
		out, err := s.shell("nodeward check")
		require.Error(t, err)
		require.Contains(t, out, "older than their credential")
		s.run(t, "kubectl delete pods -n fluid-system -l app=csi-nodeplugin-fluid")
		s.requireMounts(t)
		s.awaitCheck(t)
	})

	if fluidFromEnvironment().chart == "" {
		step(t, "a driver that uses gRPC", func(t *testing.T) {
			s.installDriver(t, "--set grpc=true")
			s.requireMounts(t)

			// The kubelet sends no unstage after a final error.
			broken := rig.Dataset(rig.Name("broken"))
			s.CreateVolume(t, broken, broken, map[string]string{"mount_pod_node_selector_key": broken.Key(), "stage_error": "no such bucket"})
			stuck := s.newReader(t, broken)
			stuck.awaitEvent(t, "no such bucket")
			stuck.leave(t)
			s.awaitCheck(t)
		})
	}
}

func TestSidecarMode(t *testing.T) {
	s := site{}.start(t)
	s.run(t, upgrade+"--set mode=sidecar")
	s.installDriver(t, withSidecar)
	r := s.newReader(t, s.newDataset(t)).requireReading(t)
	s.requireAuditedWrite(t, "system:serviceaccount:fluid-system:fluid-csi")
	for _, container := range []string{"plugins", "node-driver-registrar"} {
		listing := s.run(t, "kubectl exec -n fluid-system daemonset/csi-nodeplugin-fluid -c "+container+" -- ls /var/lib/kubelet")
		require.Contains(t, listing, "csi-plugins")
		require.NotContains(t, listing, "pki")
	}
	s.survive(t, r, "-n fluid-system daemonset/csi-nodeplugin-fluid", "")
}

func TestPolicyOnlyMode(t *testing.T) {
	s := site{}.start(t)
	s.run(t, upgrade+"--set mode=policyOnly")
	s.installDriver(t, "--set csi.useNodeAuthorization=false")
	r := s.newReader(t, s.newDataset(t)).requireReading(t)
	s.awaitCheck(t)
	s.run(t, "helm test nodeward -n nodeward-system")
	s.run(t, upgrade+"--set restrictions.maxLabels=77; helm rollback nodeward -n nodeward-system; helm uninstall nodeward -n nodeward-system")
	r.requireReading(t)
	s.reboot(t)
	s.requireMounts(t)
	s.awaitCheck(t)
}

// IPv6, another kubelet directory, and the driver in another namespace on the host's network.
func TestUnusualCluster(t *testing.T) {
	s := site{address: netip.MustParseAddr("fd77::2"), kubeletDir: "/var/lib/k0s/kubelet", driverNamespace: "storage"}.start(t)
	const hostNetwork = " --set csi.config.hostNetwork=true"
	s.run(t, upgrade+"--set kubeletDir=/var/lib/k0s/kubelet/,driver.serviceAccount.namespace=storage,priorityClass.quota=true"+awaitOwn)
	s.installDriver(t, withValues+hostNetwork)
	r := s.newReader(t, s.newDataset(t)).requireReading(t)
	require.Contains(t, s.run(t, "kubectl exec -n nodeward-system daemonset/nodeward -c nodeward -- nodeward status"), "in use")
	require.Equal(t, "[fd77::2]:9741\n[fd77::2]:9742\n", s.run(t, `ss -Hltn 'sport >= 9741 and sport <= 9744' | awk '{print $4}' | sort`))
	s.awaitCheck(t)

	s.run(t, upgrade+"--set mode=sidecar")
	s.installDriver(t, withSidecar+hostNetwork)
	s.requireMounts(t)
	require.Contains(t, s.run(t, "kubectl exec -n storage daemonset/csi-nodeplugin-fluid -c nodeward -- nodeward status"), "in use")
	s.awaitCheck(t)
	r.requireReading(t).leave(t)
}
