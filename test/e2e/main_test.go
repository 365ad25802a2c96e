//go:build e2e

// Package e2e tests nodeward on real nodes, with kubelets, containerd, a scheduler and a controller manager.
//
// The test binary runs twice. The first run builds the images and programs. It then starts the second run through the
// script `sandbox`, which gives that run Linux namespaces of its own. The second run executes the tests. Each test
// starts a new cluster, called a site, whose nodes are booted by the script `node`.
package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// dirVariable is the environment variable that has the path of the directory with the images and programs.
// It is set only inside the sandbox.
const dirVariable = "NODEWARD_E2E_DIR"

func TestMain(m *testing.M) {
	isInSandbox := os.Getenv(dirVariable) != ""
	if isInSandbox {
		os.Exit(m.Run())
	}
	os.Exit(rig.Main(runAgainInSandbox))
}

// runAgainInSandbox prepares all that the tests need, runs this binary in the sandbox, and returns an exit code.
func runAgainInSandbox(t rig.T) int {
	if err := checkPrerequisites(); err != nil {
		fmt.Fprintln(os.Stderr, "The end-to-end test cannot run here:", err)
		return 1
	}
	// The sandbox has no route out, so everything is downloaded and built before it starts.
	dir := rig.TempDir(t)
	installPrograms(t, dir)
	buildImages(t, dir)

	sandbox := exec.CommandContext(t.Context(), "./sandbox", os.Args...)
	// SIGTERM lets the script remove its cgroups, which the default SIGKILL would not.
	sandbox.Cancel = func() error { return sandbox.Process.Signal(syscall.SIGTERM) }
	sandbox.Env = append(os.Environ(), dirVariable+"="+dir, "TMPDIR="+dir, "PATH="+dir+":"+os.Getenv("PATH"))
	sandbox.Stdout = os.Stdout
	sandbox.Stderr = os.Stderr
	if err := sandbox.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// installPrograms downloads the programs that the tests need. Those that must be on the PATH get a link in dir.
func installPrograms(t rig.T, dir string) {
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"} {
		rig.Tool(t, name)
	}
	onPath := map[string]string{
		"helm":     rig.Tool(t, "helm"),
		"kubectl":  rig.Tool(t, "kubectl"),
		"runc":     rig.Tool(t, "runc"),
		"nodeward": rig.Nodeward(t, false),
	}
	for name, path := range onPath {
		rig.Run(t, "ln", "-s", path, filepath.Join(dir, name))
	}
}

// checkPrerequisites returns an error that says what this machine lacks for the tests.
func checkPrerequisites() error {
	if os.Geteuid() != 0 {
		return errors.New("a kubelet needs root")
	}
	if _, err := os.Stat("/dev/fuse"); err != nil {
		return fmt.Errorf("the volumes need FUSE: %w", err)
	}
	const debianPackages = "containerd containernetworking-plugins buildah busybox-static iproute2"
	for _, program := range []string{"containerd", "ctr", "buildah", "busybox", "ip", "unshare", "nsenter", "findmnt"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w; on Debian, install %s", err, debianPackages)
		}
	}
	tryNamespaces := exec.Command("unshare", "--net", "--mount", "--pid", "--cgroup", "--fork", "true")
	if _, err := rig.Output(tryNamespaces); err != nil {
		return fmt.Errorf("it needs namespaces of its own: %w", err)
	}
	return nil
}

// step runs a subtest. If the subtest fails, step ends the whole test, because each step builds on the earlier ones.
func step(t *testing.T, name string, body func(*testing.T)) {
	if !t.Run(name, body) {
		t.FailNow()
	}
}
