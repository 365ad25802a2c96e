// Package check implements `nodeward check`, which tells an operator whether an installation does what its values
// say. It changes nothing: every create, update, patch or delete of a stored object that it sends is a dry run.
package check

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// Stage selects the checks to run.
type Stage int

// The stages.
const (
	// Installed checks a whole installation.
	Installed Stage = iota
	// PolicyOnly checks that the policies are in force, and ignores the CSI driver's pods.
	PolicyOnly
	// PreInstall checks that the cluster is ready for an install.
	PreInstall
	// PreUninstall checks that an uninstall would break nothing and leave no permission unrestricted.
	PreUninstall
)

// Options say what to check.
type Options struct {
	Stage Stage
	installed.Choice
	// DaemonSet is the name of the CSI DaemonSet.
	DaemonSet string
	// Planned is the DaemonSet that an install would create. PreInstall tries its pod in a dry run.
	Planned appsv1.DaemonSet
	// Wait is how long to repeat the checks while any of them fails.
	Wait time.Duration
}

type check struct {
	name string
	run  func(facts, context.Context) ([]Finding, error)
	// needsDriver is true if the check does not apply to a release without a CSI driver.
	needsDriver bool
	// isClusterWide is true if the check runs only once, after those of the last release.
	isClusterWide bool
}

func checks(stage Stage) []check {
	installation := check{name: "installation", run: facts.installation}
	workloads := check{name: "workloads", run: facts.workloads}
	nodeClaim := check{name: "node-claim", run: facts.nodeClaim}
	nodeWriters := check{name: "node-writers", run: facts.nodeWriters}
	agents := []check{
		{name: "agents", run: facts.agents},
		{name: "objects", run: facts.objects},
		{name: "unlisted", run: facts.unlisted},
	}
	policies := []check{
		{name: "policy-rules", run: facts.policyRules},
		{name: "policy-accounts", run: facts.policyAccounts, needsDriver: true},
		{name: "policy-scope", run: facts.policyScope},
		{name: "kubelet-policy", run: facts.kubeletPolicy},
	}
	switch stage {
	case PreInstall:
		return []check{
			workloads,
			nodeClaim,
			{name: "permissions", run: facts.permissions},
			{name: "pod", run: facts.podDryRun},
			nodeWriters,
		}
	case PreUninstall:
		return []check{
			installation,
			workloads,
			{name: "dependents", run: facts.dependents},
			{name: "leftover-rights", run: facts.leftoverPermissions},
		}
	case PolicyOnly:
		return slices.Concat([]check{installation}, policies, agents)
	default:
		nodeRestriction := check{name: "node-restriction", run: facts.nodeRestriction, isClusterWide: true}
		return slices.Concat([]check{installation, workloads, nodeClaim, nodeRestriction}, policies, []check{
			{name: "pools", run: facts.pools, needsDriver: true},
			{name: "rbac", run: facts.driverPermissions, needsDriver: true},
			{name: "sidecars", run: facts.sidecars, needsDriver: true},
			{name: "kubelet-key", run: facts.kubeletKey, needsDriver: true},
			{name: "plugin-kubeconfig", run: facts.pluginKubeconfig, needsDriver: true},
			{name: "plugin-age", run: facts.pluginAge, needsDriver: true},
			{name: "plugin-proxy", run: facts.pluginProxy, needsDriver: true},
			{name: "mounts", run: facts.mounts, needsDriver: true},
		}, agents, []check{
			nodeWriters,
			{name: "accepted", run: facts.accepted},
			{name: "reach", run: facts.reach, isClusterWide: true},
		})
	}
}

// Run runs the checks of the stage until none fails or the wait is over, and returns the last report.
func Run(ctx context.Context, client cluster.Client, options Options) Report {
	for over := time.After(options.Wait); ; {
		report := runOnce(ctx, client, options).withSummary()
		if report.OK || options.Wait <= 0 {
			return report
		}
		client.Progress("waiting for the checks to pass")
		select {
		case <-over:
			return report
		case <-ctx.Done():
			return report
		case <-time.After(time.Second):
		}
	}
}

func runOnce(ctx context.Context, client cluster.Client, options Options) Report {
	report := Report{OK: true}
	if !report.add("version", "", []Finding{serverVersion(ctx, client)}, nil) {
		return report
	}
	all := gather(ctx, client, options, &report)
	for i, f := range all {
		for _, c := range checks(options.Stage) {
			if c.needsDriver && f.release.NoDriver {
				continue
			}
			if c.isClusterWide && i < len(all)-1 {
				continue
			}
			client.Progress("checking " + c.name)
			findings, err := c.run(f, ctx)
			report.add(c.name, f.release.Name, findings, err)
		}
	}
	if options.Wait > 0 && (options.Stage == Installed || options.Stage == PolicyOnly) {
		requireDenials(ctx, all, &report)
	}
	if report.OK {
		report.coverage = describeCoverage(options.Stage, all[0].verdict)
	}
	return report
}

// requireDenials makes --wait stricter. Whoever waits is about to grant RBAC permissions, so it is not enough that a
// policy exists: a denied dry run must have shown that the API server applies it.
func requireDenials(ctx context.Context, all []facts, report *Report) {
	for i, f := range report.Findings {
		// The chart grants nothing to kubelets, so a skipped test of their policy puts nothing at risk.
		if f.LeftOut && len(all) > 0 && all[0].Stage == PolicyOnly && f.Check != "kubelet-policy" {
			report.Findings[i].Status = Fail
			report.OK = false
		}
	}
	for _, f := range all {
		if report.OK {
			report.add("in-force", f.release.Name, []Finding{f.inForce(ctx)}, nil)
		}
	}
}
