package check

import (
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// checkDependents finds what would stop working without nodeward.
func checkDependents(f facts) (findings []Finding) {
	for _, set := range possibleDependents(f) {
		if dependent := findSetup(set, func(s fluid.Setup) bool { return s.NeedsNodeward }); dependent.found() {
			findings = append(findings, dependent.fail(
				"still uses nodeward, and could not mount new volumes without it",
				"Before you uninstall, change the CSI driver back to the settings that it had without nodeward, "+
					"and wait for the rollout."))
		}
	}
	if key := f.release.Settings.StartupTaint.Key; key != "" {
		findings = append(findings, warn(
			"After the uninstall, nothing will remove the startup taint "+key+" from new nodes.",
			"Remove that taint from the configuration of your node pools first."))
	}
	return passUnlessProblems(findings, pass("No DaemonSet relies on nodeward."))
}

// possibleDependents returns the CSI plugin's DaemonSets, and then all others except nodeward's. Any DaemonSet may use
// the sidecar's socket.
func possibleDependents(f facts) []*fleet.DaemonSet {
	if f.release.NoDriver {
		return nil // Such a release has no sidecar.
	}
	candidates := slices.Clone(f.fleet.Plugins)
	for _, set := range f.cluster.DaemonSets {
		isPlugin := slices.ContainsFunc(f.fleet.Plugins, func(p *fleet.DaemonSet) bool { return p.UID == set.UID })
		if !isPlugin && !isFromChart(set.Labels) {
			candidates = append(candidates, fleet.Describe(set, f.release))
		}
	}
	return candidates
}

// checkLeftoverRights finds permissions on Nodes that would remain after the policy that restricts them is gone.
func checkLeftoverRights(f facts) (findings []Finding) {
	// A script uninstalls when this check passes, so it must fail where other checks would be skipped.
	if f.cluster.RolesErr != nil {
		return []Finding{unreadable(f.cluster.RolesErr)}
	}
	if f.release.Stays() {
		findings = append(findings, pass("The policy "+f.release.Enforcing.Name+" stays in force after the uninstall."))
	}
	if len(f.release.Objects[installed.Enforce]) > 0 {
		findings = append(findings, info(
			"The policy "+f.release.ForObjects[installed.Enforce].Name+" stays in force after the uninstall.",
			"Do not delete it while the agents have their RBAC permissions."))
	}
	for _, who := range slices.Concat(f.driverAccounts(), f.release.Agents()) {
		if f.release.Action(who) == installed.Audit {
			continue // The service account is not restricted now, so an uninstall changes nothing for it.
		}
		if leftover := leftoverNodeWrites(f, who); len(leftover) > 0 {
			findings = append(findings, judgeLeftover(f.release, who, leftover))
		}
	}
	if len(findings) == 0 {
		return []Finding{pass("The uninstall removes every permission on Nodes that the policy restricts.")}
	}
	return findings
}

// leftoverNodeWrites describes the service account's permissions to write Nodes that an uninstall does not remove.
func leftoverNodeWrites(f facts, who serviceaccount.Account) []string {
	return describeGrants(f, who, func(g rbac.Grant) []rbac.Request {
		hasNameOfChartBinding := slices.ContainsFunc(f.release.NodeBindings(), g.IsClusterRoleBinding)
		if hasNameOfChartBinding && isFromChart(g.Labels) {
			return nil // The uninstall deletes this binding.
		}
		return nodeWritesOf(f, g)
	})
}

func judgeLeftover(release installed.Release, who serviceaccount.Account, permissions []string) Finding {
	if release.Stays() {
		return info("After the uninstall, the service account "+who.String()+" keeps these permissions on Nodes: ",
			"Do not delete the policy while it has them.", permissions...)
	}
	return fail(
		"The uninstall would delete the policy, and leave the service account "+who.String()+
			" with these permissions on every Node: ",
		"Remove those permissions first. For Fluid, upgrade it with csi.useNodeAuthorization=true. "+
			"To keep the policy instead, set mode=policyOnly in nodeward's Helm values.", permissions...)
}
