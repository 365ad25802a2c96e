package check

import (
	"bytes"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
	"github.com/nodeward/nodeward/manifests"
)

// The tests in this package cover only what the checks decide from given facts. What an API server decides, such as
// the answer to a dry run, is tested against a real one in test/integration.

// expectation describes a finding by its status, and by a part of its message or fix.
type expectation struct {
	status Status
	text   string
}

func passes(text string) expectation  { return expectation{status: Pass, text: text} }
func informs(text string) expectation { return expectation{status: Info, text: text} }
func warns(text string) expectation   { return expectation{status: Warn, text: text} }
func fails(text string) expectation   { return expectation{status: Fail, text: text} }

func expect(findings ...expectation) []expectation { return findings }

func requireFindings(t *testing.T, want []expectation, got []Finding) {
	t.Helper()
	require.Len(t, got, len(want))
	for i, finding := range got {
		require.Contains(t, finding.Message+" "+finding.Fix, want[i].text)
		require.Equal(t, want[i].status, finding.Status, finding.Message)
		require.Equal(t, finding.isProblem(), finding.Fix != "", "exactly the warnings and failures must have a fix")
	}
}

// scenario says how a cluster differs from a healthy one. The healthy cluster has the chart with its default values,
// and one Node, node-a, on which nodeward and the CSI plugin run.
type scenario struct {
	// objects are further manifests, such as agents and their roles.
	objects string
	// release changes the installed release before the service accounts are judged.
	release func(*installed.Release)
	// facts changes the finished facts.
	facts func(*facts)

	want []expectation
}

func runScenarios(t *testing.T, judge func(facts) []Finding, scenarios map[string]scenario) {
	t.Helper()
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) { requireFindings(t, s.want, judge(s.build(t))) })
	}
}

func (s scenario) build(t *testing.T) facts {
	t.Helper()
	install, err := fs.ReadFile(manifests.FS(), "install.yaml")
	require.NoError(t, err)
	input, err := snapshot.NewManifests("")
	require.NoError(t, err)
	require.NoError(t, input.Add("test", strings.NewReader(string(install)+s.objects)))

	f := facts{options: Options{DaemonSet: fluid.DaemonSet}, nodes: []cluster.Node{linuxNode("node-a")}}
	f.cluster.Snapshot, err = input.Snapshot()
	require.NoError(t, err)
	if s.release != nil {
		s.release(&f.cluster.Releases[0])
	}
	f.release = f.cluster.Releases[0]
	f.verdict, err = verdict.Judge(f.cluster.Snapshot, verdict.GateOfReleases(f.cluster.Snapshot, time.Now()))
	require.NoError(t, err)

	own, err := PlannedDaemonSet(bytes.NewReader(install))
	require.NoError(t, err)
	f.fleet = healthyFleet(own, f.release)
	if s.facts != nil {
		s.facts(&f)
	}
	return f
}

func healthyFleet(own appsv1.DaemonSet, release installed.Release) fleet.Fleet {
	sidecars := fleet.Describe(own, release)
	sidecars.Pods = []fleet.Pod{{Node: "node-a", Account: release.OwnAccount(), Sidecar: &fleet.Sidecar{Ready: true}}}

	plugins := &fleet.DaemonSet{Setup: fluid.Setup{Source: fluid.GeneratedKubeconfig, NeedsNodeward: true}}
	plugins.Namespace = release.DriverAccount.Namespace
	plugins.Name = "plugin"
	plugins.Spec.Template.Spec.ServiceAccountName = release.DriverAccount.Name
	plugins.Pods = []fleet.Pod{{Node: "node-a", Account: release.DriverAccount, Setup: plugins.Setup}}
	return fleet.Fleet{Own: []*fleet.DaemonSet{sidecars}, Plugins: []*fleet.DaemonSet{plugins}}
}

func linuxNode(name string) cluster.Node {
	return cluster.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func inMode(mode string) func(*installed.Release) {
	return func(r *installed.Release) { r.Mode = mode }
}

func withoutRBAC(f *facts) { f.cluster.RolesErr = snapshot.ErrNoRBAC }

// ownAccount returns the service account of nodeward's DaemonSet in install.yaml.
func ownAccount() serviceaccount.Account {
	return serviceaccount.Account{Namespace: "nodeward-system", Name: "nodeward"}
}

// driverAccount returns the CSI driver's service account in the chart's default values.
func driverAccount() serviceaccount.Account {
	return serviceaccount.Account{Namespace: "fluid-system", Name: "fluid-csi"}
}

func agentAccount(name string) serviceaccount.Account {
	return serviceaccount.Account{Namespace: "agents", Name: name}
}

// setAction lists the service account with the action. A release that audits anything also has an auditing policy.
func setAction(r *installed.Release, who serviceaccount.Account, action string) {
	r.Actions[who.Username()] = action
	if action == installed.Audit {
		r.Auditing = &installed.Policy{Name: "nodeward-audit", Bound: true}
	}
}

// listAgent adds the service account to the entry of `agents` with the given name.
func listAgent(r *installed.Release, entry string, who serviceaccount.Account, action string) {
	setAction(r, who, action)
	r.Entries[who.Username()] = installed.Entry{Name: entry, Profile: chart.OwnNode}
}

// workload returns the manifest of a DaemonSet or a Deployment that is named after its service account.
func workload(kind string, who serviceaccount.Account) string {
	return fmt.Sprintf(`
---
apiVersion: apps/v1
kind: %[1]s
metadata: {namespace: %[2]s, name: %[3]s}
spec:
  template:
    spec:
      serviceAccountName: %[3]s
      containers: [{name: main, image: example.com/agent}]
`, kind, who.Namespace, who.Name)
}

func daemonSet(who serviceaccount.Account) string { return workload("DaemonSet", who) }

// grant returns a ClusterRole and its binding, both named NAME-VERB, for a resource of the core API group.
func grant(who serviceaccount.Account, verb, resource string) string {
	return fmt.Sprintf(`
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[2]s-%[3]s}
rules: [{apiGroups: [""], verbs: [%[3]s], resources: [%[4]s]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[2]s-%[3]s}
roleRef: {kind: ClusterRole, name: %[2]s-%[3]s}
subjects: [{kind: ServiceAccount, namespace: %[1]s, name: %[2]s}]
`, who.Namespace, who.Name, verb, resource)
}
