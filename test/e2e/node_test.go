//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/test/internal/rig"
)

const (
	nodeName, secondNode = "worker", "worker-2"
	// Fluid's FuseRecovery needs a root that is one level deep.
	mountRoot = "/mnt"
)

// site is a cluster of one real node, until a test adds the second.
type site struct {
	*rig.Cluster
	owner *testing.T
	// address is the node's, kubeletDir its kubelet's, and driverNamespace the driver's.
	address                     netip.Addr
	kubeletDir, driverNamespace string
	kubeletFlags                []string

	// revision is the guide's FLUID_REVISION.
	revision string
	nodeDir  string
	// workDir stands for the repository's root, and takes the files that the manual's commands write.
	workDir string
	// preamble is what the operator has run in the shell before.
	preamble string
	// kubeletKubeconfig is nowhere that the driver's chart looks by default.
	kubeletKubeconfig string
	node              *rig.Process
}

func (s site) start(t *testing.T) *site {
	s.owner, s.Cluster, s.nodeDir = t, rig.StartCluster(t, rig.Options{AtServiceIP: true}), rig.TempDir(t)
	s.workDir = rig.TempDir(t)
	rig.Run(t, "ln", "-s", rig.Root(t, "manifests"), rig.Root(t, "test"), s.workDir)
	if strings.HasPrefix(s.run(t, "helm version --short"), "v4") {
		s.run(t, "nodeward chart ./chart")
		s.preamble = rig.ManualStep(t, "helm-4")
	}
	s.address = cmp.Or(s.address, netip.MustParseAddr("10.77.0.2"))
	s.kubeletDir, s.driverNamespace = cmp.Or(s.kubeletDir, "/var/lib/kubelet"), cmp.Or(s.driverNamespace, "fluid-system")
	s.kubeletKubeconfig = rig.WriteKubeconfig(t, s.AsKubelet(t, nodeName))
	ca := filepath.Join(s.nodeDir, "ca.crt")
	rig.Replace(t, ca, s.Admin.CAData)
	for program, flags := range map[string][]string{"kube-controller-manager": {"--root-ca-file", ca, "--pvclaimbinder-sync-period=1s"}, "kube-scheduler": nil} {
		flags = append(flags, "--kubeconfig", s.AdminKubeconfig, "--leader-elect=false", "--secure-port=0")
		rig.Start(t, filepath.Join(s.Dir, program+".log"), exec.Command(rig.Tool(t, program), flags...))
	}
	t.Cleanup(func() { rig.Run(t, "ip", "address", "del", s.prefix(), "dev", "cni0") })
	s.boot(t)
	s.CreateNamespace(t, s.driverNamespace)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.run(t, "kubectl get pods -A; kubectl get events -A --field-selector type=Warning,reason!=MissingClusterDNS,reason!=FailedScheduling"))
		}
	})
	return &s
}

func (s *site) prefix() string {
	return netip.PrefixFrom(s.address, s.address.BitLen()).String()
}

func (s *site) boot(t *testing.T) {
	add := []string{"address", "add", s.prefix(), "dev", "cni0"}
	if s.address.Is6() {
		add = append(add, "nodad")
	}
	rig.Run(t, "ip", add...)
	s.node = rig.Start(s.owner, filepath.Join(s.Dir, "node.log"), exec.Command("unshare", slices.Concat([]string{
		"--pid", "--mount", "--fork", "--kill-child", "--mount-proc", "./node", s.nodeDir, s.kubeletDir, s.address.String(),
		rig.Tool(t, "kubelet"), "--kubeconfig", s.kubeletKubeconfig, "--hostname-override", nodeName,
	}, s.kubeletFlags)...))
	s.awaitNode(t, s.node, nodeName, s.address)
}

// addSecondNode must come before any pod, whose cgroups the new kubelet would take for its own.
func (s *site) addSecondNode(t *testing.T) {
	dir, address := rig.TempDir(t), netip.MustParseAddr("10.77.0.50")
	rig.Replace(t, filepath.Join(dir, "ca.crt"), s.Admin.CAData)
	network := rig.Must(os.Open("/proc/self/ns/net"))(t)
	defer network.Close()
	command := exec.Command("unshare", "--net", "--uts", "--ipc", "--pid", "--mount", "--fork", "--kill-child", "--mount-proc", "./node", dir, s.kubeletDir, address.String(),
		rig.Tool(t, "kubelet"), "--kubeconfig", rig.WriteKubeconfig(t, s.AsKubelet(t, secondNode)), "--hostname-override", secondNode)
	command.Env, command.ExtraFiles = append(os.Environ(), "SECOND_NODE=true"), []*os.File{network}
	s.awaitNode(t, rig.Start(t, filepath.Join(s.Dir, "second-node.log"), command), secondNode, address)
}

func (s *site) awaitNode(t *testing.T, machine *rig.Process, name string, address netip.Addr) {
	s.owner.Cleanup(func() { powerOff(s.owner, machine) })
	machine.AwaitUp(t, name+" to be ready", func() error {
		node, err := s.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		if !ready || !slices.Contains(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address.String()}) {
			return fmt.Errorf("%v at %v", node.Status.Conditions, node.Status.Addresses)
		}
		return nil
	})
}

// firstProcess returns the pid of the process that unshare has started for a node.
func firstProcess(t *testing.T, machine *rig.Process) string {
	pid := fmt.Sprint(machine.Process.Pid)
	return strings.TrimSpace(string(rig.Must(os.ReadFile(filepath.Join("/proc", pid, "task", pid, "children")))(t)))
}

// powerOff kills the node's first process. unshare exits once the kernel has ended all the others.
func powerOff(t *testing.T, machine *rig.Process) {
	if !machine.Exited() {
		rig.Run(t, "kill", "-KILL", firstProcess(t, machine))
		machine.Stop(syscall.Signal(0))
	}
}

// reboot cuts the power, and brings the node back with an empty /run and the next address.
func (s *site) reboot(t *testing.T) {
	powerOff(t, s.node)
	rig.Run(t, "ip", "address", "del", s.prefix(), "dev", "cni0")
	s.address = s.address.Next()
	s.boot(t)
}
