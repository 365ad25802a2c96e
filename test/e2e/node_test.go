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
	// nodeName is the name of the first node, which every site has.
	nodeName = "worker"
	// secondNode is the name of the node that addSecondNode adds.
	secondNode = "worker-2"
	// mountRoot is the directory on a node below which the FUSE daemons mount. Fluid's feature FuseRecovery works
	// only if this path is one level deep.
	mountRoot = "/mnt"
)

// site is a cluster with one real node, together with the shell of the operator who manages it.
// Call site{}.start(t) to get one with the default settings.
type site struct {
	// A test may set these four fields before it calls start.

	// address is the first node's IP address. The default is 10.77.0.2.
	address netip.Addr
	// kubeletDir is the kubelet's root directory. The default is /var/lib/kubelet.
	kubeletDir string
	// kubeletFlags are additional flags for the first node's kubelet.
	kubeletFlags []string
	// driverNamespace is the namespace of the CSI driver. The default is fluid-system.
	driverNamespace string

	*rig.Cluster
	// owner is the test that started the site. A node that a subtest reboots keeps running until this test ends.
	owner *testing.T

	// nodeProcess is the process that runs the first node.
	nodeProcess *rig.Process
	// nodeDir has the files that the first node would keep on its disk.
	nodeDir string
	// kubeletKubeconfig is the path of the first kubelet's kubeconfig. It differs from the default of the driver's
	// chart.
	kubeletKubeconfig string

	// workDir is the shell's working directory. It stands in for the root of the repository, and receives the files
	// that the manual's commands write.
	workDir string
	// preamble runs before each script in the shell. It sets the variables that an operator would have set earlier.
	preamble string
	// fluidRevision is the value of FLUID_REVISION in the shell: the Helm revision that a rollback returns to.
	fluidRevision string
}

// start starts the control plane and the first node, and waits until the node is ready.
func (s site) start(t *testing.T) *site {
	s.address = cmp.Or(s.address, netip.MustParseAddr("10.77.0.2"))
	s.kubeletDir = cmp.Or(s.kubeletDir, "/var/lib/kubelet")
	s.driverNamespace = cmp.Or(s.driverNamespace, "fluid-system")

	s.owner = t
	s.Cluster = rig.StartCluster(t, rig.Options{AtServiceIP: true})
	s.nodeDir = rig.TempDir(t)
	s.prepareShell(t)

	s.kubeletKubeconfig = rig.WriteKubeconfig(t, s.AsKubelet(t, nodeName))
	caFile := filepath.Join(s.nodeDir, "ca.crt")
	rig.Replace(t, caFile, s.Admin.CAData)
	s.startControlPlaneComponent(t, "kube-controller-manager", "--root-ca-file", caFile, "--pvclaimbinder-sync-period=1s")
	s.startControlPlaneComponent(t, "kube-scheduler")

	t.Cleanup(func() { s.removeNodeAddress(t) })
	s.boot(t)
	s.CreateNamespace(t, s.driverNamespace)
	t.Cleanup(func() {
		if t.Failed() {
			s.logPodsAndWarnings(t)
		}
	})
	return &s
}

func (s *site) startControlPlaneComponent(t *testing.T, program string, flags ...string) {
	flags = append(flags, "--kubeconfig", s.AdminKubeconfig, "--leader-elect=false", "--secure-port=0")
	rig.Start(t, filepath.Join(s.Dir, program+".log"), exec.Command(rig.Tool(t, program), flags...))
}

// logPodsAndWarnings helps to explain a failure. It leaves out two warnings that are normal in this cluster.
func (s *site) logPodsAndWarnings(t *testing.T) {
	t.Log(s.run(t, `kubectl get pods -A
		kubectl get events -A --field-selector type=Warning,reason!=MissingClusterDNS,reason!=FailedScheduling`))
}

// addNodeAddress gives the first node's address to the sandbox's bridge, since that node uses the sandbox's network.
func (s *site) addNodeAddress(t *testing.T) {
	args := []string{"address", "add", s.nodeCIDR(), "dev", "cni0"}
	if s.address.Is6() {
		// Without duplicate address detection, the address can be used at once.
		args = append(args, "nodad")
	}
	rig.Run(t, "ip", args...)
}

func (s *site) removeNodeAddress(t *testing.T) {
	rig.Run(t, "ip", "address", "del", s.nodeCIDR(), "dev", "cni0")
}

// nodeCIDR returns the first node's address in a form such as 10.77.0.2/32.
func (s *site) nodeCIDR() string {
	return netip.PrefixFrom(s.address, s.address.BitLen()).String()
}

// boot starts the first node, and waits until it is ready.
func (s *site) boot(t *testing.T) {
	s.addNodeAddress(t)
	command := exec.Command("unshare", "--pid", "--mount", "--fork", "--kill-child", "--mount-proc",
		"./node", s.nodeDir, s.kubeletDir, s.address.String(),
		rig.Tool(t, "kubelet"), "--kubeconfig", s.kubeletKubeconfig, "--hostname-override", nodeName)
	command.Args = append(command.Args, s.kubeletFlags...)
	s.nodeProcess = rig.Start(s.owner, filepath.Join(s.Dir, "node.log"), command)
	s.powerOffAtEnd(s.nodeProcess)
	s.awaitNodeReady(t, s.nodeProcess, nodeName, s.address)
}

// addSecondNode starts another node, in a network namespace of its own. Call it before any pod has started.
// Otherwise the new kubelet would mistake that pod's cgroups for its own.
func (s *site) addSecondNode(t *testing.T) {
	address := netip.MustParseAddr("10.77.0.50")
	dir := rig.TempDir(t)
	rig.Replace(t, filepath.Join(dir, "ca.crt"), s.Admin.CAData)
	kubeconfig := rig.WriteKubeconfig(t, s.AsKubelet(t, secondNode))
	sandboxNetwork := rig.Must(os.Open("/proc/self/ns/net"))(t)
	defer sandboxNetwork.Close()

	command := exec.Command("unshare",
		"--net", "--uts", "--ipc", "--pid", "--mount", "--fork", "--kill-child", "--mount-proc",
		"./node", dir, s.kubeletDir, address.String(),
		rig.Tool(t, "kubelet"), "--kubeconfig", kubeconfig, "--hostname-override", secondNode)
	command.Env = append(os.Environ(), "SECOND_NODE=true")
	// The script gets this as file descriptor 3, and uses it to connect the node to the sandbox's bridge.
	command.ExtraFiles = []*os.File{sandboxNetwork}
	process := rig.Start(t, filepath.Join(s.Dir, "second-node.log"), command)
	s.powerOffAtEnd(process)
	s.awaitNodeReady(t, process, secondNode, address)
}

// awaitNodeReady also waits for the address, because a Node still shows its old status just after a reboot.
func (s *site) awaitNodeReady(t *testing.T, process *rig.Process, name string, address netip.Addr) {
	wantAddress := corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address.String()}
	process.AwaitUp(t, name+" to be ready", func() error {
		node, err := s.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !slices.Contains(node.Status.Addresses, wantAddress) {
			return fmt.Errorf("the Node lacks the address %s, and has %v", address, node.Status.Addresses)
		}
		return checkCondition(node, corev1.NodeReady, corev1.ConditionTrue)
	})
}

// checkCondition returns an error unless the Node has the condition with that status.
func checkCondition(node *corev1.Node, conditionType corev1.NodeConditionType, status corev1.ConditionStatus) error {
	for _, condition := range node.Status.Conditions {
		if condition.Type == conditionType && condition.Status == status {
			return nil
		}
	}
	return fmt.Errorf("the Node lacks the condition %s=%s, and has %v", conditionType, status, node.Status.Conditions)
}

// initPID returns the PID of a node's init process, which is the only child of unshare.
func initPID(t *testing.T, unshare *rig.Process) string {
	pid := fmt.Sprint(unshare.Process.Pid)
	children := rig.Must(os.ReadFile(filepath.Join("/proc", pid, "task", pid, "children")))(t)
	return strings.TrimSpace(string(children))
}

// powerOff kills a node's init process. The kernel then ends the node's other processes, and unshare exits last.
func powerOff(t *testing.T, unshare *rig.Process) {
	if unshare.Exited() {
		return
	}
	rig.Run(t, "kill", "-KILL", initPID(t, unshare))
	unshare.Stop(syscall.Signal(0)) // Signal 0 has no effect, so this call only waits for the exit.
}

// powerOffAtEnd powers a node off when the test that started the site ends.
func (s *site) powerOffAtEnd(unshare *rig.Process) {
	s.owner.Cleanup(func() { powerOff(s.owner, unshare) })
}

// reboot simulates a power failure of the first node. The node comes back with an empty /run and a new IP address.
func (s *site) reboot(t *testing.T) {
	powerOff(t, s.nodeProcess)
	s.removeNodeAddress(t)
	s.address = s.address.Next()
	s.boot(t)
}
