//go:build linux

package mounts

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// Each directory of testdata has the state that a release wrote, and every later release must read all of it.
// In state-format-1, 4f296ae wrote the credential and staged/, and 9b7eacc the other files.
func TestOpensTheStateOfEveryRelease(t *testing.T) {
	t.Parallel()
	const staged = "fluid.io/f-ml-data"
	// The state files have records for these datasets. One was seen mounted, the sidecar had restored the label of
	// the second, and the removal of the third's label had got no answer.
	mounted := rig.Dataset("witnessed")
	restored := rig.Dataset("restored")
	removed := rig.Dataset("removed")
	cluster.CreatePV(t, rig.PV{Name: mounted.Volume(), Attributes: rig.KeyAttribute(mounted.Key())})
	for _, dir := range rig.Must(filepath.Glob("testdata/state-*"))(t) {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			// While nodeward was down, one label was lost, and another's PV was deleted.
			s := defaultRelease.NewSidecar(t, binary, cluster.NewTrackedNode(t, nil))
			kubelet := rig.NewKubeletDir(t)
			// Every release has set its labels under this field manager.
			labelAs(t, "nodeward", s.Node, rig.Set(staged, restored.Key(), removed.Key()))
			s.Flags = []string{"--kubelet-dir", string(kubelet)}
			rig.Tmpfs(t, kubelet.CSIPath("pod", mounted.Volume()), "")
			mount := rig.Tmpfs(t, kubelet.CSIPath("pod", restored.Volume()), "")
			require.NoError(t, os.CopyFS(s.StateDir, os.DirFS(dir)))
			cluster.Annotate(t, s.Node, "nodeward.io/max-labels", "3")
			before := cluster.Node(t, s.Node).ResourceVersion
			// The unanswered removal could still apply only if the records have the Node's current resourceVersion.
			const setVersion = `sed -i -E 's/"(resourceVersion|removalAt)":"[0-9]+"/"\1":"'"$1"'"/' "$2"/*.json`
			rig.Run(t, "sh", "-c", setVersion, "sh", before, s.StateDir)

			s.LoadKubeconfig(t)
			stored := s.GeneratedConfig
			// The sidecar listens on a new port, but the stored CA and token must still work.
			s.Start(t)
			stored.Host = s.GeneratedConfig.Host
			s.Generated = rig.Client(t, stored)
			cluster.AwaitEvent(t, s.Node, "LabelNotRestored", mounted.Key())
			s.Restart(t)
			require.NoError(t, s.Patch(t, rig.Set(removed.Key())))
			require.NotEqual(t, before, cluster.Node(t, s.Node).ResourceVersion, "that removal could still apply")

			require.NoError(t, rig.Unstage(t.Context(), s.Conn, "recorded-volume"))
			cluster.AwaitEvent(t, s.Node, "LabelRestored", mounted.Key())
			require.Equal(t, rig.Labels(mounted.Key(), restored.Key(), removed.Key()), cluster.Node(t, s.Node).Labels)
			rig.Unmount(t, mount)
			cluster.AwaitEvent(t, s.Node, "LabelWithdrawn", restored.Key())
			require.Empty(t, cluster.Events(t, s.Node, "StateDamaged"))
			files := strings.Fields(rig.Run(t, "ls", s.StateDir))
			require.Equal(t, []string{"credential.json", "kubeconfig", "labels.json", "nodeward.sock"}, files)
		})
	}
}

func TestAStateDirectoryThatCannotBeWrittenRaisesOneAlarmAndStopsNoStage(t *testing.T) {
	t.Parallel()
	for name, makeUnwritable := range map[string]func(t *testing.T, dir string) (undo func()){
		"full": func(t *testing.T, dir string) func() {
			filler := filepath.Join(dir, "filler")
			require.ErrorIs(t, os.WriteFile(filler, make([]byte, 1<<20), 0o600), syscall.ENOSPC)
			return func() { require.NoError(t, os.Remove(filler)) }
		},
		"read-only": func(t *testing.T, dir string) func() {
			remount(t, dir, unix.MS_RDONLY)
			return func() { remount(t, dir, 0) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			const key = "fluid.io/f-a"
			s := defaultRelease.NewSidecar(t, binary, cluster.NewNode(t, nil))
			rig.Tmpfs(t, s.StateDir, "size=256k")
			undo := makeUnwritable(t, s.Start(t).StateDir)
			require.NoError(t, rig.Stage(t.Context(), s.Conn, "volume", rig.KeyAttribute(key)))
			require.NoError(t, s.Patch(t, rig.Set("fluid.io/f-b")))
			_, err := s.Get("/readyz")
			require.ErrorContains(t, err, "must have free space and be writable")
			cluster.AwaitEvent(t, s.Node, "StateUnwritable", "must have free space and be writable")
			rig.RequireSeries(t, s.Scrape(t), s.Scrape(t), rig.Firing("NodewardNotReady"))

			undo()
			s.AwaitReady(t)
			require.Len(t, cluster.Events(t, s.Node, "StateUnwritable"), 1)
			// The volume has no PV, so only the record that was saved late can tell its label.
			s.Restart(t)
			require.NoError(t, rig.Unstage(t.Context(), s.Conn, "volume"))
			require.NotContains(t, cluster.Node(t, s.Node).Labels, key)
		})
	}
}

func TestAReadOnlyStateDirectoryIsReportedAtStart(t *testing.T) {
	t.Parallel()
	s := defaultRelease.NewSidecar(t, binary, cluster.NewNode(t, nil))
	rig.Tmpfs(t, s.StateDir, "")
	s.Start(t).Stop(syscall.SIGKILL)
	remount(t, s.StateDir, unix.MS_RDONLY)
	_, err := rig.Output(s.Command(t))
	require.ErrorContains(t, err, "read-only file system. The state directory must have free space and be writable")
	require.NotContains(t, err.Error(), "move it away")
}

// remount changes the flags of the mount. It retries, because that fails while a file is open for writing.
func remount(t *testing.T, dir string, flags uintptr) {
	rig.Await(t, "the remount", func() error { return unix.Mount("", dir, "", unix.MS_REMOUNT|flags, "") })
}
