// Package check implements `nodeward check`, which tells an operator whether an installation does what its values
// say. It changes nothing: every create, update, patch or delete of a stored object that it sends is a dry run.
//
// A run first reads the cluster into facts, in facts.go. It then runs the checks that table.go lists, and collects
// their findings in a Report. Most checks are pure functions of the facts. The others also ask the API server, mostly
// through the dryRunner in dryrun.go, because only a denied request shows that a policy is really in force.
//
// ARCHITECTURE.md has the steps for adding a check.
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
	// PolicyOnly checks that the policies are in force, and ignores the CSI driver's pods. It is the flag --policy, and
	// has nothing to do with the chart's mode policyOnly.
	PolicyOnly
	// PreInstall checks that the cluster is ready for an install.
	PreInstall
	// PreUninstall checks that an uninstall would break nothing and leave no permission unrestricted.
	PreUninstall
)

// Options say what to check.
type Options struct {
	Stage Stage
	// Choice selects the releases. For PreInstall, its Namespace is the one to install into.
	Choice installed.Choice
	// DaemonSet is the name of the CSI plugin's DaemonSet.
	DaemonSet string
	// Planned is the DaemonSet that an install would create. PreInstall tries its pod in a dry run.
	Planned appsv1.DaemonSet
	// Wait is how long to repeat the checks while any of them fails. Whoever waits is about to grant RBAC permissions,
	// so a wait also makes the checks stricter. See confirmation and check.mayBeSkipped.
	Wait time.Duration
	// ClusterFlags affect only the text of the report.
	ClusterFlags ClusterFlags
}

// ClusterFlags says which of the flags that choose a cluster the user has given.
type ClusterFlags struct {
	Context    bool
	Kubeconfig bool
}

// Run runs the checks of the stage until none fails or the wait is over, and returns the last report.
func Run(ctx context.Context, client cluster.Client, options Options) Report {
	waitIsOver := time.After(options.Wait)
	for {
		report := runOnce(ctx, client, options).withSummary()
		if report.OK || options.Wait <= 0 {
			return report
		}
		client.Progress("waiting for the checks to pass")
		select {
		case <-waitIsOver:
			return report
		case <-ctx.Done():
			return report
		case <-time.After(time.Second):
		}
	}
}

func runOnce(ctx context.Context, client cluster.Client, options Options) Report {
	report := Report{OK: true, clusterFlags: options.ClusterFlags}
	r := runner{checks: allChecks(), client: client, options: options, report: report}
	r.runPhase(ctx, prerequisite, []facts{{options: options}})
	if !r.report.OK {
		return r.report
	}
	releases, stopped := gather(ctx, client, options)
	if stopped != nil {
		r.report.add(stopped.check, "", stopped.finding)
		return r.report
	}
	r.runPhase(ctx, regular, releases)
	r.runPhase(ctx, confirmation, releases)
	if r.report.OK {
		// The verdict is about the whole cluster, so it is the same for every release.
		r.report.coverage = describeCoverage(options.Stage, releases[0].verdict)
	}
	return r.report
}

// runner runs the checks of a table, and collects their findings.
type runner struct {
	checks  []check
	client  cluster.Client
	options Options
	report  Report
}

// runPhase runs the checks of one phase for the first release, then for the second, and so on.
func (r *runner) runPhase(ctx context.Context, p phase, releases []facts) {
	for i, f := range releases {
		isLastRelease := i == len(releases)-1
		for _, c := range r.checks {
			if c.phase == p && r.shouldRun(c, f.release, isLastRelease) {
				r.runCheck(ctx, c, f)
			}
		}
	}
}

func (r *runner) shouldRun(c check, release installed.Release, isLastRelease bool) bool {
	if !slices.Contains(c.stages, r.options.Stage) {
		return false
	}
	if c.needsDriver && release.NoDriver {
		return false
	}
	if c.isClusterWide && !isLastRelease {
		return false
	}
	if c.phase == confirmation {
		return r.options.Wait > 0 && r.report.OK
	}
	return true
}

func (r *runner) runCheck(ctx context.Context, c check, f facts) {
	r.client.Progress("checking " + c.name)
	findings, err := c.run(ctx, r.client, f)
	if err != nil {
		findings = append(findings, couldNotFinish(err))
	}
	for _, finding := range findings {
		if finding.Skipped && r.mustBeVerified(c) {
			finding.Status = Fail
		}
		r.report.add(c.name, f.release.Name, finding)
	}
}

// mustBeVerified reports whether a skipped part of the check is a failure, and not just a warning.
func (r *runner) mustBeVerified(c check) bool {
	if c.phase == confirmation {
		return true // It runs only under --wait.
	}
	isWaitingForPolicy := r.options.Stage == PolicyOnly && r.options.Wait > 0
	return isWaitingForPolicy && !c.mayBeSkipped
}
