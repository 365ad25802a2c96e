package check

import (
	"context"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
)

func (f facts) dependents(context.Context) (findings []Finding, err error) {
	// Any DaemonSet may use the sidecar's socket, so the CSI plugin is not the only one to look at.
	users := slices.Clone(f.fleet.Plugins)
	for _, set := range f.cluster.DaemonSets {
		known := slices.ContainsFunc(f.fleet.Plugins, func(p *fleet.DaemonSet) bool { return p.UID == set.UID })
		if !known && set.Labels[installed.SystemLabel] != "true" && !f.release.NoDriver {
			users = append(users, fleet.Describe(set, f.release))
		}
	}
	for _, set := range users {
		message, nodes := findShape(set, "still uses nodeward, and could not mount new volumes without it",
			func(s fluid.Setup) bool { return s.NeedsNodeward })
		if message != "" {
			findings = append(findings, fail(message,
				"Before you uninstall, change the CSI driver back to the settings that it had without nodeward, "+
					"and wait for the rollout.", nodes...))
		}
	}
	if key := f.release.Settings.StartupTaint.Key; key != "" {
		findings = append(findings, warn(
			"After the uninstall, nothing will remove the startup taint "+key+" from new nodes.",
			"Remove that taint from the configuration of your node pools first."))
	}
	return orPass(findings, pass("No DaemonSet relies on nodeward.")), nil
}

// leftoverPermissions finds permissions on Nodes that would remain after the policy that restricts them is gone.
func (f facts) leftoverPermissions(context.Context) (findings []Finding, err error) {
	// A script uninstalls when this check passes, so it must fail where other checks would be skipped.
	if f.cluster.RolesErr != nil {
		return []Finding{unreadable(f.cluster.RolesErr)}, nil //nolint:nilerr // The finding reports the error.
	}
	if f.release.Stays() {
		findings = append(findings, pass("The policy "+f.release.Enforcing.Name+" stays in force after the uninstall."))
	}
	if p := f.release.ForObjects[installed.Enforce]; len(f.release.Objects[installed.Enforce]) > 0 {
		findings = append(findings, info("The policy "+p.Name+" stays in force after the uninstall.",
			"Do not delete it while the agents have their RBAC permissions."))
	}
	for _, who := range slices.Concat(f.driverAccounts(), f.release.Agents()) {
		if f.release.Action(who) == installed.Audit {
			continue // The service account is not restricted now, so an uninstall changes nothing for it.
		}
		left := f.describeGrants(who, func(g rbac.Grant, nodeWrites []rbac.Request) []rbac.Request {
			isOwnBinding := slices.ContainsFunc(f.release.NodeBindings(), g.IsClusterRoleBinding)
			if isOwnBinding && g.Labels[installed.SystemLabel] == "true" {
				return nil // The uninstall deletes this binding.
			}
			return nodeWrites
		})
		switch {
		case len(left) > 0 && f.release.Stays():
			findings = append(findings, info(
				"After the uninstall, the service account "+who.String()+" keeps these permissions on Nodes: ",
				"Do not delete the policy while it has them.", left...))
		case len(left) > 0:
			findings = append(findings, fail(
				"The uninstall would delete the policy, and leave the service account "+who.String()+
					" with these permissions on every Node: ",
				"Remove those permissions first. For Fluid, upgrade it with csi.useNodeAuthorization=true. "+
					"To keep the policy instead, set mode=policyOnly in nodeward's Helm values.", left...))
		}
	}
	if len(findings) == 0 {
		findings = append(findings, pass("The uninstall removes every permission on Nodes that the policy restricts."))
	}
	return findings, nil
}
