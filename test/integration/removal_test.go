package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// CI runs this on both Helms.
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
	for _, want := range []string{refusal, "kube-system/kured (agents.kured)", "tools/tuner", "kube-system/multus", "(unlisted)", "set to audit"} {
		require.ErrorContains(t, err, want)
	}
	// This is how a pipeline that renders the chart for Argo CD can make the same check.
	_, err = helm("template --dry-run=server", "{}")
	require.ErrorContains(t, err, refusal)

	for name, change := range map[string][2]string{
		"a null entry":                 {kured, "kured: null"},
		"another agent under that key": {"profile: kured", "profile: flannel"},
		"no action for unlisted":       {"unlisted: {action: enforce}", "unlisted: {except: [a/b]}"},
	} {
		_, err := tryChange(change[0], change[1])
		require.ErrorContains(t, err, refusal, name)
	}
	rig.Must(tryChange("enforce", "audit"))(t)
	rig.Must(tryChange("kured: {", "reboots: {"))(t)
	rig.Must(upgrade("auditOnly: true", "--dry-run=server"))(t)

	t.Run("a service account can be renamed, but not by losing its override", func(t *testing.T) {
		renamed := strings.Replace(enforced, "profile: kured", "profile: kured, serviceAccount: {name: new}", 1)
		require.Contains(t, rig.Must(upgrade(renamed))(t), "remove their RBAC permissions:\n  kube-system/kured (agents.kured)")
		_, err := upgrade(enforced)
		require.ErrorContains(t, err, "kube-system/new")
	})

	t.Run("the rollback guide is refused before it withholds a permission", func(t *testing.T) {
		script := "helm get values nodeward -n nodeward-system -o yaml >values.yaml; cp -R chart earlier\n"
		require.ErrorContains(t, s.follow(t, script+rig.ManualStep(t, "roll-back"), "REVISION=1"), refusal)
		require.Contains(t, s.Kubectl(t, "", "get", "clusterrole", "nodeward", "-o", "yaml"), "- nodes")
	})

	t.Run("a new install meets the policy that an uninstall has left", func(t *testing.T) {
		rig.Must(s.Helm("uninstall", "nodeward", "-n", "nodeward-system"))(t)
		_, err := upgrade("driver: {enabled: false}")
		require.ErrorContains(t, err, refusal)
	})

	audited := strings.NewReplacer("enforce", "audit", "profile: kured", "profile: kured, serviceAccount: {name: new}").Replace(enforced)
	rig.Must(upgrade(audited))(t)
	rig.Must(upgrade("{}"))(t)

	rig.Must(upgrade("{mode: policyOnly, driver: {serviceAccount: {namespace: storage}}}"))(t)
	_, err = upgrade("mode: policyOnly")
	require.ErrorContains(t, err, "storage/fluid-csi (driver.serviceAccount)")
}

func TestCheckAndScanNameWhatTheValuesWouldBreak(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	const values = "restrictions: {pools: [{nodeSelector: {pool: ml}, maxLabels: 1}]}\nunlisted: {action: enforce, except: [%s]}\n"
	s.Upgrade(t, fmt.Sprintf(values, ""))
	require.NotContains(t, s.await(t, "", "sidecars"), "Talos")

	for name, rule := range map[string]string{"controller": "nodes], verbs: [patch", "scraper": "nodes/proxy], verbs: [get"} {
		who := rig.Account{Namespace: s.Name, Name: name}
		s.Kubectl(t, grantTo(who, `{apiGroups: [""], resources: [`+rule+`]}`)+workload("Deployment", name, who, "x"), "create", "-f", "-")
	}
	await(t, s.Admin, "PATCH /api/v1/nodes/"+s.node+"/status", "{status: {nodeInfo: {osImage: Talos (v1.11.0)}}}", "")

	said := s.await(t, "", "sidecars")
	require.Regexp(t, "warn pools .*These Nodes run Talos: "+s.node+". Set such a label when the Node registers", said)
	var notes strings.Builder
	scan := s.Command(binary, "scan", "-o", "values")
	scan.Stderr = &notes
	require.NotContains(t, string(rig.Must(scan.Output())(t)), "controller", "only the user adds an exemption")
	for _, name := range []string{"controller", "scraper"} {
		require.Regexp(t, "warn unlisted .*add this line to unlisted.except.*: `- nodeward/"+name, said)
		require.Contains(t, notes.String(), "add this line to unlisted.except: - nodeward/"+name)
	}

	s.Upgrade(t, fmt.Sprintf(values, "nodeward/controller, nodeward/scraper"))
	require.Contains(t, s.await(t, "", "sidecars"), "pass unlisted")
}
