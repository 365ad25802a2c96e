package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// MainWithMounts is Main in a new mount namespace, so that no mount reaches the host. It runs the test binary again
// in that namespace. A user other than root also needs a user namespace. If the machine allows none, the tests are
// skipped, except in CI.
func MainWithMounts(body func(T) int) int {
	const inNamespaceVariable = "NODEWARD_OWN_MOUNTS"
	if os.Getenv(inNamespaceVariable) != "" {
		return Main(body)
	}
	child := exec.Command(os.Args[0], os.Args[1:]...)
	child.Env = append(os.Environ(), inNamespaceVariable+"=1")
	child.Stdout = os.Stdout
	child.Stderr = os.Stderr
	child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Pdeathsig: syscall.SIGTERM}
	if os.Geteuid() != 0 {
		child.SysProcAttr.Cloneflags = unix.CLONE_NEWUSER
		child.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		child.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	err := child.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		fmt.Println("SKIP: these tests mount, which takes root or user namespaces:", err)
		if os.Getenv("CI") != "" {
			return 1
		}
	}
	return 0
}

// Tmpfs mounts a new tmpfs at path. When the test ends, it is unmounted with all the mounts below it.
func Tmpfs(t T, path, options string) string {
	require.NoError(t, os.MkdirAll(path, 0o755))
	require.NoError(t, unix.Mount("tmpfs", path, "tmpfs", 0, options))
	t.Cleanup(func() { _ = unix.Unmount(path, unix.MNT_DETACH) }) // The test may have done so.
	return path
}

// Bind mounts source at target.
func Bind(t T, source, target string) string {
	require.NoError(t, os.MkdirAll(target, 0o755))
	require.NoError(t, unix.Mount(source, target, "", unix.MS_BIND, ""))
	return target
}

// Unmount removes the topmost mount at path, even if its FUSE daemon has died.
func Unmount(t T, path string) {
	require.NoError(t, unix.Unmount(path, unix.MNT_DETACH))
}

// KubeletDir is a directory with the layout of /var/lib/kubelet.
type KubeletDir string

// NewKubeletDir returns a KubeletDir in which nodeward's own pod has its token mounted.
// Its name has a space, which the mount table escapes.
func NewKubeletDir(t T) KubeletDir {
	dir := Tmpfs(t, filepath.Join(TempDir(t), "kubelet dir"), "")
	Tmpfs(t, filepath.Join(dir, "pods/own/volumes/kubernetes.io~projected/token"), "")
	return KubeletDir(dir)
}

// CSIPath is where the pod has the PV or inline volume of that name.
func (k KubeletDir) CSIPath(pod, volume string) string {
	return filepath.Join(string(k), "pods", pod, "volumes/kubernetes.io~csi", volume, "mount")
}

// SubPath is where the pod has a subPath of the volume of that name.
func (k KubeletDir) SubPath(pod, volume string) string {
	return filepath.Join(string(k), "pods", pod, "volume-subpaths", volume, "main/0")
}
