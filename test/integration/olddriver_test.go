package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// The build fails if the manual's code needs a dependency that testdata/olddriver/go.mod lacks.
func TestTheManualsCodeWorksInADriverWithOlderDependencies(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/olddriver")))
	rig.Replace(t, filepath.Join(dir, "nodeward.go"), []byte("package main\n"+rig.ManualStep(t, "without-delegate")))
	driver := rig.BuildIn(t, dir, "./", false)

	s := defaultRelease.NewSidecar(t, binary, cluster.NewNode(t, nil)).Start(t)
	call := func(verb, key string) error {
		_, err := rig.Output(exec.Command(driver, verb, s.Socket(), key))
		return err
	}
	require.ErrorContains(t, call("label", "example.com/other"), "PermissionDenied")
	require.NoError(t, call("label", ownedLabel))
	requireLabels(t, s.Node, ownedLabel)
	require.NoError(t, call("unlabel", ownedLabel))
	requireLabels(t, s.Node)
}
