package check

import (
	"context"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
)

// The names of the checks that code outside the table refers to.
const (
	installationCheck = "installation"
	workloadsCheck    = "workloads"
)

// allChecks returns every check, in the order in which the report shows them.
func allChecks() []check {
	everyStage := in(Installed, PolicyOnly, PreInstall, PreUninstall)
	return []check{
		{name: "version", stages: everyStage, run: checkVersion, phase: prerequisite},
		{name: installationCheck, stages: in(Installed, PolicyOnly, PreUninstall), run: pure(checkInstallation)},
		{name: workloadsCheck, stages: in(Installed, PreInstall, PreUninstall), run: pure(checkWorkloads)},
		{name: "node-claim", stages: in(Installed, PreInstall), run: checkNodeClaim},
		{name: "node-restriction", stages: in(Installed), run: checkNodeRestriction, isClusterWide: true},

		{name: "permissions", stages: in(PreInstall), run: checkPermissions},
		{name: "pod", stages: in(PreInstall), run: checkPod},

		{name: "dependents", stages: in(PreUninstall), run: pure(checkDependents)},
		{name: "leftover-rights", stages: in(PreUninstall), run: pure(checkLeftoverRights)},

		{name: "policy-rules", stages: in(Installed, PolicyOnly), run: checkPolicyRules},
		{name: "policy-accounts", stages: in(Installed, PolicyOnly), run: checkPolicyAccounts, needsDriver: true},
		{name: "policy-scope", stages: in(Installed, PolicyOnly), run: pure(checkPolicyScope)},
		// The chart grants nothing to kubelets, so a skipped test of their policy puts nothing at risk.
		{name: "kubelet-policy", stages: in(Installed, PolicyOnly), run: checkKubeletPolicy, mayBeSkipped: true},

		{name: "pools", stages: in(Installed), run: pure(checkPools), needsDriver: true},
		{name: "rbac", stages: in(Installed), run: pure(checkRBAC), needsDriver: true},
		{name: "sidecars", stages: in(Installed), run: pure(checkSidecars), needsDriver: true},
		{name: "kubelet-key", stages: in(Installed), run: pure(checkKubeletKey), needsDriver: true},
		{name: "plugin-kubeconfig", stages: in(Installed), run: pure(checkPluginKubeconfig), needsDriver: true},
		{name: "plugin-age", stages: in(Installed), run: checkPluginAge, needsDriver: true},
		{name: "plugin-proxy", stages: in(Installed), run: pure(checkPluginProxy), needsDriver: true},
		{name: "mounts", stages: in(Installed), run: pure(checkMounts), needsDriver: true},

		{name: "agents", stages: in(Installed, PolicyOnly), run: checkAgents},
		{name: "objects", stages: in(Installed, PolicyOnly), run: checkObjects},
		{name: "unlisted", stages: in(Installed, PolicyOnly), run: checkUnlisted},
		{name: "node-writers", stages: in(Installed, PreInstall), run: pure(checkNodeWriters)},
		{name: "accepted", stages: in(Installed), run: pure(checkAccepted)},
		{name: "reach", stages: in(Installed), run: pure(checkReach), isClusterWide: true},

		{name: "in-force", stages: in(Installed, PolicyOnly), run: checkInForce, phase: confirmation},
	}
}

// check is one row of the table.
type check struct {
	// name is what the report calls the check. Scripts depend on it.
	name   string
	stages []Stage
	run    checkFunc
	// phase is regular by default.
	phase phase
	// needsDriver is true if the check does not apply to a release without a CSI driver.
	needsDriver bool
	// isClusterWide is true if the result is the same for every release. The check then runs only for the last one.
	isClusterWide bool
	// mayBeSkipped matters only under --policy with --wait. A finding that says that a dry run or a read was
	// skipped is then a failure. If mayBeSkipped is true, a skipped part of this check remains a warning.
	mayBeSkipped bool
}

// phase says when a check runs.
type phase int

const (
	// A regular check runs after the facts have been gathered, whether or not other checks have failed.
	regular phase = iota
	// A prerequisite runs first, and its facts have only the options. If it fails, the run ends.
	prerequisite
	// A confirmation runs last, and only under --wait while nothing has failed. If it is skipped, it fails.
	confirmation
)

// checkFunc runs a check for one release. An error means that the check could not finish. The report then has the
// findings so far, followed by a finding for the error.
type checkFunc func(ctx context.Context, client cluster.Client, f facts) ([]Finding, error)

// pure adapts a check that needs only the facts, and sends no request.
func pure(judge func(facts) []Finding) checkFunc {
	return func(_ context.Context, _ cluster.Client, f facts) ([]Finding, error) { return judge(f), nil }
}

func in(stages ...Stage) []Stage { return stages }
