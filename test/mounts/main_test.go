//go:build linux

// Package mounts tests what needs real mounts as well as a real API server.
package mounts

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// Set once by TestMain.
var (
	binary, driver string
	stock          *rig.Release
)

func TestMain(m *testing.M) {
	os.Exit(rig.MainWithMounts(func(t rig.T) int {
		binary, driver = rig.Nodeward(t, true), rig.Build(t, "./test/driver", false)
		stock = rig.StartCluster(t, rig.Options{}).Install(t, "")
		return m.Run()
	}))
}

// startFUSE returns a daemon and the path that it serves.
func startFUSE(t *testing.T) (*rig.Process, string) {
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("this test needs FUSE:", err)
	}
	require.NoError(t, device.Close())
	dir := rig.Tmpfs(t, rig.TempDir(t), "")
	path := filepath.Join(dir, "mount")
	daemon := rig.Start(t, filepath.Join(dir, "fuse.log"), exec.Command(driver, "fuse", path))
	daemon.AwaitUp(t, "the FUSE mount", func() error { _, err := os.ReadFile(filepath.Join(path, "hello")); return err })
	return daemon, path
}

// node is a sidecar that follows a kubelet directory, and a dataset that is staged there.
type node struct {
	*rig.Sidecar
	rig.KubeletDir
	daemon  *rig.Process
	source  string
	pv, key string
}

func newNode(t *testing.T, release *rig.Release) *node {
	dataset := rig.Dataset(rig.Name("data"))
	n := &node{Sidecar: release.NewSidecar(t, binary, stock.NewTrackedNode(t, nil)), KubeletDir: rig.NewKubeletDir(t), pv: dataset.Volume(), key: dataset.Key()}
	n.daemon, n.source = startFUSE(t)
	n.Flags = []string{"--kubelet-dir", string(n.KubeletDir) + "/"}
	release.CreatePV(t, rig.PV{Name: n.pv, Attributes: dataset.Attributes("/runtime-mnt")})
	require.NoError(t, rig.Stage(t.Context(), n.Start(t).Conn, n.pv, rig.KeyAttribute(n.key)))
	return n
}

// publish mounts the dataset for a pod.
func (n *node) publish(t *testing.T, pod string) string {
	return rig.Bind(t, n.source, n.CSIPath(pod, n.pv))
}

func (n *node) requireUsage(t *testing.T, key string, usage nodewardv1.Label_Usage, pods ...string) {
	t.Helper()
	var label *nodewardv1.Label
	rig.Until(t, "the sidecar to see "+key, func() bool {
		for _, label = range n.Status(t).GetLabels() {
			if label.GetKey() == key {
				return true
			}
		}
		return false
	})
	require.Equal(t, usage.String(), label.GetUsage().String())
	require.Equal(t, pods, label.GetPodUids())
}

const (
	inUse   = nodewardv1.Label_USAGE_IN_USE
	idle    = nodewardv1.Label_USAGE_IDLE
	unknown = nodewardv1.Label_USAGE_UNKNOWN
)
