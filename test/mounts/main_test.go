//go:build linux

// Package mounts tests what needs real mounts as well as a real API server.
package mounts

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// TestMain sets these once.
var (
	// binary is the path of nodeward, and driver is the path of the test driver.
	binary, driver string
	cluster        *rig.Cluster
	// defaultRelease is the chart with its default values. No test may change it.
	defaultRelease *rig.Release
)

func TestMain(m *testing.M) {
	os.Exit(rig.MainWithMounts(func(t rig.T) int {
		binary = rig.Nodeward(t, true)
		driver = rig.Build(t, "./test/driver", false)
		cluster = rig.StartCluster(t, rig.Options{})
		defaultRelease = cluster.Install(t, "")
		return m.Run()
	}))
}

// startFUSE starts a FUSE daemon, and returns its process and its mount point.
func startFUSE(t *testing.T) (*rig.Process, string) {
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("this test needs FUSE:", err)
	}
	require.NoError(t, err)
	require.NoError(t, device.Close())
	dir := rig.Tmpfs(t, rig.TempDir(t), "")
	path := filepath.Join(dir, "mount")
	daemon := rig.Start(t, filepath.Join(dir, "fuse.log"), exec.Command(driver, "fuse", path))
	daemon.AwaitUp(t, "the FUSE mount", func() error {
		_, err := os.ReadFile(filepath.Join(path, "hello"))
		return err
	})
	return daemon, path
}

// node stands for a node: it has a sidecar, the kubelet's directory that the sidecar watches, and one staged dataset.
type node struct {
	*rig.Sidecar
	rig.KubeletDir
	// fuseDaemon serves the dataset at the path fuseMount.
	fuseDaemon *rig.Process
	fuseMount  string
	// pv is the name of the dataset's PV, and label is the Node label that the dataset needs.
	pv, label string
}

func newNode(t *testing.T, release *rig.Release) *node {
	dataset := rig.Dataset(rig.Name("data"))
	n := &node{
		Sidecar:    release.NewSidecar(t, binary, cluster.NewTrackedNode(t, nil)),
		KubeletDir: rig.NewKubeletDir(t),
		pv:         dataset.Volume(),
		label:      dataset.Key(),
	}
	n.fuseDaemon, n.fuseMount = startFUSE(t)
	n.Flags = []string{"--kubelet-dir", string(n.KubeletDir) + "/"}
	release.CreatePV(t, rig.PV{Name: n.pv, Attributes: dataset.Attributes("/runtime-mnt")})
	require.NoError(t, rig.Stage(t.Context(), n.Start(t).Conn, n.pv, rig.KeyAttribute(n.label)))
	return n
}

// publish mounts the dataset for a pod, and returns the path of that mount.
func (n *node) publish(t *testing.T, pod string) string {
	return rig.Bind(t, n.fuseMount, n.CSIPath(pod, n.pv))
}

// requireUsage waits until the sidecar's status has the label. The label must then have this usage and these pods.
func (n *node) requireUsage(t *testing.T, key string, usage nodewardv1.Label_Usage, pods ...string) {
	t.Helper()
	var label *nodewardv1.Label
	rig.Await(t, "the sidecar to see "+key, func() error {
		labels := n.Status(t).GetLabels()
		i := slices.IndexFunc(labels, func(l *nodewardv1.Label) bool { return l.GetKey() == key })
		if i < 0 {
			return fmt.Errorf("the status has the labels %v", labels)
		}
		label = labels[i]
		return nil
	})
	require.Equal(t, usage.String(), label.GetUsage().String())
	require.Equal(t, pods, label.GetPodUids())
}

const (
	inUse   = nodewardv1.Label_USAGE_IN_USE
	idle    = nodewardv1.Label_USAGE_IDLE
	unknown = nodewardv1.Label_USAGE_UNKNOWN
)
