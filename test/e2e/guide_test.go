//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// migration is a way to move Fluid to one of nodeward's modes, and back again.
type migration struct {
	mode string
	// forward lists the marks of the manual's steps that point Fluid at nodeward.
	forward []string
	// rollback lists the marks of the manual's steps that undo the migration.
	rollback []string
}

// guideTest is a site with a reader that no step of the guides may interrupt.
type guideTest struct {
	*site
	longRunning reader
}

// TestGuide runs the commands of docs/fluid.md, docs/modes.md and docs/rollback.md while a pod reads from a volume.
// It migrates Fluid to each mode and back. It starts from both of the credentials that Fluid can use without nodeward:
// the kubelet's kubeconfig, and an RBAC permission of Fluid's own.
func TestGuide(t *testing.T) {
	s := site{}.start(t)
	s.installDriver(t, "--set csi.kubelet.kubeConfigFile="+s.kubeletKubeconfig)
	g := guideTest{site: s, longRunning: s.newReader(t, s.newDataset(t)).requireReading(t)}
	g.followManual(t, "prepare")

	step(t, "from the kubelet's kubeconfig to daemonset", func(t *testing.T) {
		g.migrateAndRollBack(t, migration{
			mode:     "daemonset",
			forward:  []string{"fluid-daemonset"},
			rollback: []string{"fluid-back", "uninstall"},
		})
	})
	step(t, "from the kubelet's kubeconfig to policyOnly", func(t *testing.T) {
		g.migrateAndRollBack(t, migration{
			mode:     "policyOnly",
			forward:  []string{"fluid-policyOnly"},
			rollback: []string{"grant-on", "fluid-back", "upgrade", "uninstall", "delete-policy"},
		})
	})

	g.installDriver(t, withOwnPermission)
	step(t, "from Fluid's own RBAC permission to sidecar", func(t *testing.T) {
		g.migrateAndRollBack(t, migration{
			mode:     "sidecar",
			forward:  []string{"fluid-sidecar"},
			rollback: []string{"fluid-back"},
		})
	})
	g.upgradeToPolicyOnly(t)
	g.followManual(t, "uninstall", "delete-policy")

	step(t, "from one mode to another", g.changeModes)
	step(t, "an install from install.yaml, without Helm", g.installWithoutHelm)
}

func (g guideTest) migrateAndRollBack(t *testing.T, m migration) {
	g.fluidRevision = strings.TrimSpace(g.run(t, "helm history fluid | tail -n 1 | cut -f 1"))
	g.writeChartAndValues(t, m.mode)
	g.followManual(t, "install", "fluid-today")
	g.followManual(t, m.forward...)
	g.followManual(t, "verify")
	g.requireVolumesWork(t, g.longRunning)

	g.followManual(t, m.rollback...)
	g.requireVolumesWork(t, g.longRunning)
}

func (g guideTest) upgradeToPolicyOnly(t *testing.T) {
	g.writeChartAndValues(t, "policyOnly")
	g.followManual(t, "upgrade")
}

// changeModes goes from daemonset to sidecar by way of policyOnly, and then to policyOnly again.
func (g guideTest) changeModes(t *testing.T) {
	g.writeChartAndValues(t, "daemonset")
	g.followManual(t, "install", "grant-on", "fluid-daemonset", "upgrade", "verify", "diagnose")
	g.requireVolumesWork(t, g.longRunning)

	g.followManual(t, "fluid-policyOnly")
	g.upgradeToPolicyOnly(t)
	g.writeChartAndValues(t, "sidecar")
	g.followManual(t, "grant-on", "fluid-sidecar", "upgrade", "verify")
	g.requireVolumesWork(t, g.longRunning)

	// If an operator upgrades Fluid and forgets the post-renderer, the plugin must go back to the kubelet's kubeconfig.
	// So Fluid's values must no longer point to the kubeconfig of the daemonset mode, which nothing serves any more.
	require.NotContains(t, g.run(t, "helm get values fluid"), "/run/nodeward")
	g.run(t, `helm upgrade fluid "$FLUID_CHART" --reuse-values`)
	g.awaitDriver(t)
	g.requireVolumesWork(t, g.longRunning)

	g.followManual(t, "fluid-policyOnly")
	g.upgradeToPolicyOnly(t)
	g.followManual(t, "verify")
	g.requireVolumesWork(t, g.longRunning)
	g.followManual(t, "uninstall", "delete-policy")
}

func (g guideTest) installWithoutHelm(t *testing.T) {
	g.followManual(t, "without-helm", "fluid-daemonset", "verify")
	g.requireVolumesWork(t, g.longRunning)

	// Fluid now depends on nodeward, so an uninstall is not safe.
	_, err := g.shell("nodeward check --pre-uninstall")
	require.Error(t, err)
}
