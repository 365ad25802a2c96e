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

// Each directory of testdata is what a release wrote, and every later one must open it whole.
// In state-format-1, 4f296ae wrote the credential and staged/, and 9b7eacc the other files.
func TestOpensTheStateOfEveryRelease(t *testing.T) {
	t.Parallel()
	const staged = "fluid.io/f-ml-data"
	witnessed, restored, removed := rig.Dataset("witnessed"), rig.Dataset("restored"), rig.Dataset("removed")
	stock.CreatePV(t, rig.PV{Name: witnessed.Volume(), Attributes: rig.KeyAttribute(witnessed.Key())})
	for _, dir := range rig.Must(filepath.Glob("testdata/state-*"))(t) {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			// While nodeward was down, one label was lost, and another's PV was deleted.
			s, kubelet := stock.NewSidecar(t, binary, stock.NewTrackedNode(t, nil)), rig.NewKubeletDir(t)
			// Every release has set its labels under this field manager.
			labelAs(t, "nodeward", s.Node, rig.Set(staged, restored.Key(), removed.Key()))
			s.Flags = []string{"--kubelet-dir", string(kubelet)}
			rig.Tmpfs(t, kubelet.CSIPath("pod", witnessed.Volume()), "")
			mount := rig.Tmpfs(t, kubelet.CSIPath("pod", restored.Volume()), "")
			require.NoError(t, os.CopyFS(s.StateDir, os.DirFS(dir)))
			stock.Annotate(t, s.Node, "nodeward.io/max-labels", "3")
			before := stock.Node(t, s.Node).ResourceVersion
			// The unanswered removal was for the version that the Node had then.
			rig.Run(t, "sh", "-c", `sed -i -E 's/"(resourceVersion|removalAt)":"[0-9]+"/"\1":"'"$1"'"/' "$2"/*.json`, "sh", before, s.StateDir)

			s.LoadKubeconfig(t)
			stored := s.GeneratedConfig
			// The port is another than it was; the CA and the token must be the same.
			s.Start(t)
			stored.Host = s.GeneratedConfig.Host
			s.Generated = rig.Client(t, stored)
			stock.AwaitEvent(t, s.Node, "LabelNotRestored", witnessed.Key())
			s.Restart(t)
			require.NoError(t, s.Patch(t, rig.Set(removed.Key())))
			require.NotEqual(t, before, stock.Node(t, s.Node).ResourceVersion, "that removal could still apply")

			require.NoError(t, rig.Unstage(t.Context(), s.Conn, "recorded-volume"))
			stock.AwaitEvent(t, s.Node, "LabelRestored", witnessed.Key())
			require.Equal(t, rig.Labels(witnessed.Key(), restored.Key(), removed.Key()), stock.Node(t, s.Node).Labels)
			rig.Unmount(t, mount)
			stock.AwaitEvent(t, s.Node, "LabelWithdrawn", restored.Key())
			require.Empty(t, stock.Events(t, s.Node, "StateDamaged"))
			require.Equal(t, "credential.json kubeconfig labels.json nodeward.sock", strings.Join(strings.Fields(rig.Run(t, "ls", s.StateDir)), " "))
		})
	}
}

func TestAStateDirectoryThatCannotBeWrittenRaisesOneAlarmAndStopsNoStage(t *testing.T) {
	t.Parallel()
	for name, jam := range map[string]func(t *testing.T, dir string) (undo func()){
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
			s := stock.NewSidecar(t, binary, stock.NewNode(t, nil))
			rig.Tmpfs(t, s.StateDir, "size=256k")
			undo := jam(t, s.Start(t).StateDir)
			require.NoError(t, rig.Stage(t.Context(), s.Conn, "volume", rig.KeyAttribute(key)))
			require.NoError(t, s.Patch(t, rig.Set("fluid.io/f-b")))
			_, err := s.Get("/readyz")
			require.ErrorContains(t, err, "must have free space and be writable")
			stock.AwaitEvent(t, s.Node, "StateUnwritable", "must have free space and be writable")
			rig.RequireSeries(t, s.Scrape(t), s.Scrape(t), rig.Firing("NodewardNotReady"))

			undo()
			s.AwaitReady(t)
			require.Len(t, stock.Events(t, s.Node, "StateUnwritable"), 1)
			// The volume has no PV, so only the record that was saved late can tell its label.
			s.Restart(t)
			require.NoError(t, rig.Unstage(t.Context(), s.Conn, "volume"))
			require.NotContains(t, stock.Node(t, s.Node).Labels, key)
		})
	}
}

func TestAReadOnlyStateDirectoryIsNamedAtStart(t *testing.T) {
	t.Parallel()
	s := stock.NewSidecar(t, binary, stock.NewNode(t, nil))
	rig.Tmpfs(t, s.StateDir, "")
	s.Start(t).Stop(syscall.SIGKILL)
	remount(t, s.StateDir, unix.MS_RDONLY)
	_, err := rig.Output(s.Command(t))
	require.ErrorContains(t, err, "read-only file system. The state directory must have free space and be writable")
	require.NotContains(t, err.Error(), "move it away")
}

// remount waits for a moment in which no file is open for writing.
func remount(t *testing.T, dir string, flags uintptr) {
	rig.Await(t, "the remount", func() error { return unix.Mount("", dir, "", unix.MS_REMOUNT|flags, "") })
}
