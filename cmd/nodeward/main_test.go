package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExitCodes(t *testing.T) {
	for args, want := range map[string]int{
		"--version":                   0,
		"version":                     0,
		"serf":                        exitUsage,
		"serve --logging-format xml":  exitUsage,
		"inject":                      exitUsage,
		"check --pre --pre-uninstall": exitUsage,
		"prepare --state-dir /absent": exitFailure,
	} {
		require.Equal(t, want, run(strings.Fields(args)), args)
	}
}

// Outside a pod, serve fails whatever its flags, so these must fail for their own cause.
func TestServeNamesTheFlagAtFault(t *testing.T) {
	for args, want := range map[string]string{
		"serve --listen nonsense":        "--listen takes HOST:PORT",
		"serve --listen :9741":           "has no specific address",
		"serve --settings /nonexistent":  "read the settings",
		"serve --settings " + os.DevNull: "the file is empty",
	} {
		root := newRoot()
		root.SetArgs(strings.Fields(args))
		require.ErrorContains(t, root.ExecuteContext(t.Context()), want, args)
		require.Equal(t, exitFailure, run(strings.Fields(args)), args)
	}
}

func TestLogFileFlagsAreHiddenAndStillTaken(t *testing.T) {
	flags := newServe().Flags()
	require.NotContains(t, flags.FlagUsages(), "log_")
	require.NotContains(t, flags.FlagUsages(), "stderr")
	require.Contains(t, flags.FlagUsages(), "--v ")
	require.NoError(t, flags.Parse([]string{"--log_file_max_size=1800", "--logtostderr"}))
}

func TestPrepareLeavesADirectoryInOtherUseAlone(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kubelet.key"), nil, 0o600))
	require.ErrorContains(t, handOver(dir, os.Getuid()+1, os.Getgid()), "contains kubelet.key")
	require.NoError(t, handOver(dir, os.Getuid(), os.Getgid()))
}

func TestImportsStayLight(t *testing.T) {
	imports := func(pkg string) string {
		out, err := exec.Command("go", "list", "-deps", pkg).Output()
		require.NoError(t, err)
		return string(out)
	}
	require.NotContains(t, imports("../../csi/delegate"), "k8s.io/")
	require.NotContains(t, imports("../../csi"), "nodeward/sidecar")
}
