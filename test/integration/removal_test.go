package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestRemovingARestrictionTakesAnExplicitStep(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, "nodeward-system")
	const (
		kured    = "kured: {profile: kured, action: enforce}"
		tuner    = "tuner: {serviceAccount: {namespace: tools, name: tuner}, action: enforce}"
		multus   = "multus: {profile: multus, action: audit, objects: {action: enforce}}"
		enforced = "agents: {" + kured + ", " + tuner + ", " + multus + "}\nunlisted: {action: enforce}\n"
		refusal  = "would stop restricting"
	)
	helm := func(command, values string, flags ...string) (string, error) {
		args := []string{"nodeward", rig.Chart(t), "-n", "nodeward-system", "--values", writeFile(t, values)}
		return s.Helm(append(append(strings.Fields(command), args...), flags...)...)
	}
	upgrade := func(values string, flags ...string) (string, error) {
		return helm("upgrade --install --reset-values", values, flags...)
	}
	tryChange := func(from, to string) (string, error) {
		return upgrade(strings.ReplaceAll(enforced, from, to), "--dry-run=server")
	}
	rig.Must(upgrade("{}"))(t)
	rig.Must(upgrade(enforced))(t)

	_, err := upgrade("{}")
	for _, want := range []string{
		refusal, "kube-system/kured (agents.kured)", "tools/tuner", "kube-system/multus", "(unlisted)", "set to audit",
	} {
		require.ErrorContains(t, err, want)
	}
	// This is how a pipeline that renders the chart for Argo CD can make the same check.
	_, err = helm("template --dry-run=server", "{}")
	require.ErrorContains(t, err, refusal)

	for name, change := range map[string]struct{ from, to string }{
		"a null entry":                 {from: kured, to: "kured: null"},
		"another agent under that key": {from: "profile: kured", to: "profile: flannel"},
		"no action for unlisted":       {from: "unlisted: {action: enforce}", to: "unlisted: {except: [a/b]}"},
	} {
		_, err := tryChange(change.from, change.to)
		require.ErrorContains(t, err, refusal, name)
	}
	rig.Must(tryChange("enforce", "audit"))(t)
	rig.Must(tryChange("kured: {", "reboots: {"))(t)
	rig.Must(upgrade("auditOnly: true", "--dry-run=server"))(t)

	// A service account can be renamed, but not by removing its name so that the profile's default applies.
	renamed := strings.Replace(enforced, "profile: kured", "profile: kured, serviceAccount: {name: new}", 1)
	notes := rig.Must(upgrade(renamed))(t)
	require.Contains(t, notes, "remove their RBAC permissions:\n  kube-system/kured (agents.kured)")
	_, err = upgrade(enforced)
	require.ErrorContains(t, err, "kube-system/new")

	t.Run("the rollback guide is refused before it withholds a permission", func(t *testing.T) {
		require.ErrorContains(t, s.runScript(t, prepareRollback+rig.ManualStep(t, "roll-back"), "REVISION=1"), refusal)
		require.Contains(t, s.Kubectl(t, "", "get", "clusterrole", "nodeward", "-o", "yaml"), "- nodes")
	})

	t.Run("a new install respects the policy that an uninstall has left", func(t *testing.T) {
		rig.Must(s.Helm("uninstall", "nodeward", "-n", "nodeward-system"))(t)
		_, err := upgrade("driver: {enabled: false}")
		require.ErrorContains(t, err, refusal)
	})

	rig.Must(upgrade(strings.ReplaceAll(renamed, "enforce", "audit")))(t)
	rig.Must(upgrade("{}"))(t)

	rig.Must(upgrade("{mode: policyOnly, driver: {serviceAccount: {namespace: storage}}}"))(t)
	_, err = upgrade("mode: policyOnly")
	require.ErrorContains(t, err, "storage/fluid-csi (driver.serviceAccount)")
}

func TestCheckAndScanReportWhatTheValuesWouldBreak(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	const values = `
restrictions:
  pools: [{nodeSelector: {pool: ml}, maxLabels: 1}]
unlisted: {action: enforce, except: [%s]}
`
	s.Upgrade(t, fmt.Sprintf(values, ""))
	require.NotContains(t, s.awaitCheck(t, "", "sidecars"), "Talos")

	for name, rule := range map[string]string{"controller": patchNodes, "scraper": getNodesProxy} {
		who := s.accountNamed(name)
		s.create(t, accountWith(who, rule), workload("Deployment", name, who, "x"))
	}
	awaitSuccess(t, s.Admin, "PATCH /api/v1/nodes/"+s.node+"/status", "status: {nodeInfo: {osImage: Talos (v1.11.0)}}")

	findings := s.awaitCheck(t, "", "sidecars")
	require.Regexp(t, "warn pools .*These Nodes run Talos: "+s.node+". Set such a label when the Node registers", findings)
	var notes strings.Builder
	scan := s.Command(binary, "scan", "-o", "values")
	scan.Stderr = &notes
	require.NotContains(t, string(rig.Must(scan.Output())(t)), "controller", "only the user adds an exemption")
	for _, name := range []string{"controller", "scraper"} {
		require.Regexp(t, "warn unlisted .*add this line to unlisted.except.*: `- nodeward/"+name, findings)
		require.Contains(t, notes.String(), "add this line to unlisted.except: - nodeward/"+name)
	}

	s.Upgrade(t, fmt.Sprintf(values, "nodeward/controller, nodeward/scraper"))
	require.Contains(t, s.awaitCheck(t, "", "sidecars"), "pass unlisted")
}
