// Package check tells an operator whether a cluster is safe. It changes
// nothing: every write that it tries is a dry run.
package check

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// Stage says which question is asked.
type Stage int

// The stages.
const (
	Installed Stage = iota
	// PolicyOnly asks whether the policies hold, whatever the driver's side does.
	PolicyOnly
	PreInstall
	PreUninstall
)

// Options say what to check.
type Options struct {
	Stage Stage
	installed.Choice
	// DaemonSet is the name of the CSI DaemonSet.
	DaemonSet string
	// Planned is the DaemonSet whose pod is tried before an install.
	Planned appsv1.DaemonSet
	// Wait is for how long to repeat the checks while one fails.
	Wait time.Duration
}

type check struct {
	name string
	run  func(facts, context.Context) ([]Finding, error)
	// ofDriver checks are left out of a release that has no driver. Those with once are about the cluster, and follow the last release.
	ofDriver, once bool
}

func checks(stage Stage) []check {
	installation := check{name: "installation", run: facts.installation}
	workloads := check{name: "workloads", run: facts.workloads}
	nodeClaim := check{name: "node-claim", run: facts.nodeClaim}
	nodeWriters := check{name: "node-writers", run: facts.nodeWriters}
	agents := []check{{name: "agents", run: facts.agents}, {name: "objects", run: facts.objects}, {name: "unlisted", run: facts.unlisted}}
	policies := []check{
		{name: "policy-rules", run: facts.policyRules},
		{name: "policy-accounts", run: facts.policyAccounts, ofDriver: true},
		{name: "policy-scope", run: facts.policyScope},
		{name: "kubelet-policy", run: facts.kubeletPolicy},
	}
	switch stage {
	case PreInstall:
		return []check{workloads, nodeClaim, {name: "permissions", run: facts.permissions}, {name: "pod", run: facts.podDryRun}, nodeWriters}
	case PreUninstall:
		return []check{installation, workloads, {name: "dependents", run: facts.dependents}, {name: "leftover-rights", run: facts.leftoverRights}}
	case PolicyOnly:
		return slices.Concat([]check{installation}, policies, agents)
	default:
		return slices.Concat([]check{installation, workloads, nodeClaim}, policies, []check{
			{name: "pools", run: facts.pools, ofDriver: true},
			{name: "rbac", run: facts.driverRights, ofDriver: true},
			{name: "sidecars", run: facts.sidecars, ofDriver: true},
			{name: "kubelet-key", run: facts.kubeletKey, ofDriver: true},
			{name: "plugin-kubeconfig", run: facts.pluginKubeconfig, ofDriver: true},
			{name: "plugin-age", run: facts.pluginAge, ofDriver: true},
			{name: "plugin-proxy", run: facts.pluginProxy, ofDriver: true},
			{name: "mounts", run: facts.mounts, ofDriver: true},
		}, agents, []check{nodeWriters, {name: "reach", run: facts.reach, once: true}})
	}
}

// Run runs the checks of the stage until none fails or the wait is over, and returns the last report.
func Run(ctx context.Context, client cluster.Client, options Options) Report {
	for over := time.After(options.Wait); ; {
		report := runOnce(ctx, client, options)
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
	report := Report{OK: true, Summary: "Failed."}
	if !report.add("version", "", []Finding{serverVersion(ctx, client)}, nil) {
		return report
	}
	all := gather(ctx, client, options, &report)
	for i, f := range all {
		for _, c := range checks(options.Stage) {
			if (!c.ofDriver || !f.release.NoDriver) && (!c.once || i == len(all)-1) {
				client.Progress("checking " + c.name)
				findings, err := c.run(f, ctx)
				report.add(c.name, f.release.Name, findings, err)
			}
		}
	}
	if options.Wait > 0 && (options.Stage == Installed || options.Stage == PolicyOnly) {
		requireDenials(ctx, all, &report)
	}
	if report.OK {
		report.Summary = covers(options.Stage, all, report.Findings)
	}
	return report
}

// requireDenials is for whoever waits, and grants rights next: a dry run must have shown each policy in force.
func requireDenials(ctx context.Context, all []facts, report *Report) {
	for i, f := range report.Findings {
		// No grant goes to kubelets.
		if f.LeftOut && len(all) > 0 && all[0].Stage == PolicyOnly && f.Check != "kubelet-policy" {
			report.Findings[i].Status, report.OK = Fail, false
		}
	}
	for _, f := range all {
		if report.OK {
			report.add("in-force", f.release.Name, []Finding{f.denial(ctx)}, nil)
		}
	}
}
