//go:build linux

package mounts

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestCSISanityWithTheDelegateInPlace(t *testing.T) {
	s := defaultRelease.Serve(t, binary, nil)
	_, source := startFUSE(t)
	dir := rig.Tmpfs(t, rig.TempDir(t), "")
	config := sanity.NewTestConfig()
	config.Address = filepath.Join(dir, "csi.sock")
	config.TargetPath = filepath.Join(dir, "target")
	config.StagingPath = filepath.Join(dir, "staging")
	config.TestVolumeParameters = map[string]string{
		"mount_pod_node_selector_key": "fluid.io/f-sanity",
		"fluid_path":                  source,
	}
	plugin := rig.Start(t, filepath.Join(dir, "driver.log"), exec.Command(driver, "plugin",
		"--nodeid", s.Node, "--endpoint", config.Address, "--nodeward-socket", s.Socket()))
	plugin.AwaitUp(t, "the driver", func() error {
		_, err := os.Stat(config.Address)
		return err
	})

	defer sanity.GinkgoTest(&config).Finalize()
	gomega.RegisterFailHandler(ginkgo.Fail)
	suite, reporter := ginkgo.GinkgoConfiguration()
	suite.FocusStrings = []string{"Node Service", "Identity Service"}
	reporter.Succinct = true
	reporter.NoColor = true
	require.True(t, ginkgo.RunSpecs(t, "csi-sanity", suite, reporter))

	require.GreaterOrEqual(t, s.Metric(t, `nodeward_writes_total{result="success"}`), 2.0)
	require.Empty(t, cluster.Node(t, s.Node).Labels)
}
