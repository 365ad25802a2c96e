package check

import (
	"testing"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

func TestCheckInstallation(t *testing.T) {
	runScenarios(t, checkInstallation, map[string]scenario{
		"healthy": {want: expect(passes("It is in daemonset mode."))},
		"no driver": {
			release: func(r *installed.Release) { r.NoDriver = true },
			want:    expect(passes("It serves no CSI driver.")),
		},
		"auditOnly": {
			release: func(r *installed.Release) { r.AuditOnly = true },
			want:    expect(passes("is installed"), warns("auditOnly=false")),
		},
		"a newer command": {
			facts: func(f *facts) { f.cluster.Chart.AppVersion = "v99.0.0" },
			want:  expect(passes("is installed"), informs("this command has version v99.0.0")),
		},
	})
}

func TestCheckWorkloads(t *testing.T) {
	runScenarios(t, checkWorkloads, map[string]scenario{
		"healthy": {want: expect(passes("1 Linux Node. The CSI plugin runs as the DaemonSet fluid-system/plugin."))},
		"no plugin": {
			facts: func(f *facts) { f.fleet.Plugins = nil },
			want:  expect(warns("csi-nodeplugin-fluid was not found")),
		},
		"no driver": {
			release: func(r *installed.Release) { r.NoDriver = true },
			want:    expect(passes("serves no CSI driver")),
		},
	})
}
