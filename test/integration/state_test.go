package integration

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestKubeconfigIsWrittenWithTheAPIServerDown(t *testing.T) {
	t.Parallel()
	s := defaultRelease.NewSidecar(t, binary, cluster.NewNode(t, nil))
	reachable := s.Upstream.Host
	s.Upstream.Host = "https://127.0.0.1:" + rig.FreePort(t)
	s.Launch(t)
	err := s.Patch(t, rig.Set(ownedLabel))
	require.True(t, apierrors.IsServiceUnavailable(err), err)
	require.ErrorContains(t, err, "connection refused")

	s.Upstream.Host = reachable
	s.Restart(t)
	require.NoError(t, s.Patch(t, rig.Set(ownedLabel)))
}

func TestKubeconfigOutlivesRestartsUntouched(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	require.NoError(t, s.Patch(t, rig.Set(ownedLabel)))
	first := rig.Must(os.Stat(s.Kubeconfig()))(t)
	require.Equal(t, fs.FileMode(0o600), first.Mode().Perm())
	require.Equal(t, fs.FileMode(0o660), rig.Must(os.Stat(s.Socket()))(t).Mode().Perm())

	require.Zero(t, s.Stop(syscall.SIGTERM))
	requireLabels(t, s.Node, ownedLabel)
	s.Start(t)
	// Restart kills the process, which leaves a stale socket behind.
	s.Restart(t)

	last := rig.Must(os.Stat(s.Kubeconfig()))(t)
	require.True(t, os.SameFile(first, last))
	require.Equal(t, first.ModTime(), last.ModTime())
	require.NoError(t, s.Patch(t, rig.Remove(ownedLabel)))
	require.Empty(t, cluster.Events(t, s.Node, "CredentialReplaced"))
}

func TestDamagedStateFilesAreWrittenAgain(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	original := string(rig.Must(os.ReadFile(s.Kubeconfig()))(t))
	for name, damage := range map[string]func(){
		"missing":   func() { require.NoError(t, os.Remove(s.Kubeconfig())) },
		"truncated": func() { require.NoError(t, os.Truncate(s.Kubeconfig(), 10)) },
		"a directory in its place, found at start": func() {
			s.Stop(syscall.SIGKILL)
			require.NoError(t, os.Remove(s.Kubeconfig()))
			require.NoError(t, os.Mkdir(s.Kubeconfig(), 0o755))
			s.Start(t)
		},
		"every file": func() {
			for _, entry := range rig.Must(os.ReadDir(s.StateDir))(t) {
				require.NoError(t, os.RemoveAll(filepath.Join(s.StateDir, entry.Name())))
			}
		},
	} {
		damage()
		rig.AwaitValue(t, "the kubeconfig (case: "+name+")", original, func() string {
			data, _ := os.ReadFile(s.Kubeconfig()) // The file may still be missing.
			return string(data)
		})
		rig.Await(t, "the socket (case: "+name+")", func() error {
			_, err := s.Get("/healthz")
			return err
		})
	}
	rig.Await(t, "the credential", func() error {
		_, err := os.Stat(filepath.Join(s.StateDir, "credential.json"))
		return err
	})
	s.Restart(t)
	require.NoError(t, s.Patch(t, rig.Set(ownedLabel)))
}

func TestNewCredentialsAskForARestartOfThePlugin(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	cluster.AwaitEvent(t, s.Node, "CredentialIssued", "restart the CSI plugin")

	s.Stop(syscall.SIGKILL)
	require.NoError(t, os.Truncate(filepath.Join(s.StateDir, "credential.json"), 40))
	s.Start(t)
	const advice = "The CSI plugin reads the kubeconfig only when it starts, so restart the CSI plugin"
	cluster.AwaitEvent(t, s.Node, "CredentialReplaced", "has generated a new kubeconfig. "+advice)
	require.ErrorContains(t, s.Patch(t, rig.Set(ownedLabel)), "certificate")
	s.LoadKubeconfig(t)
	require.NoError(t, s.Patch(t, rig.Set(ownedLabel)))

	s.Listen = "127.0.0.1:" + rig.FreePort(t)
	s.Restart(t)
	cluster.AwaitEvent(t, s.Node, "CredentialReplaced", "to "+s.Listen+". "+advice)
}

func TestTheSidecarReportsWhatOnlyAPersonCanFix(t *testing.T) {
	t.Parallel()
	running := defaultRelease.Serve(t, binary, nil)
	second := defaultRelease.NewSidecar(t, binary, running.Node)
	ownStateDir := second.StateDir
	second.StateDir = running.StateDir
	require.Contains(t, refusalToStart(t, second), "another nodeward uses")
	require.NoError(t, running.Change(t.Context(), rig.Set(ownedLabel)))

	second.StateDir = ownStateDir
	precious := filepath.Join(second.Kubeconfig(), "precious")
	require.NoError(t, os.MkdirAll(precious, 0o755))
	require.Contains(t, refusalToStart(t, second), "no directory where nodeward expects a file")
	require.DirExists(t, precious)

	rig.Replace(t, second.Socket(), []byte("precious"))
	require.Contains(t, refusalToStart(t, second), "move it away")
	require.FileExists(t, second.Socket())
}
