package check

import (
	"context"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
)

func (f facts) dependents(context.Context) (findings []Finding, err error) {
	// Any DaemonSet may call the socket, not the driver's alone.
	users := slices.Clone(f.fleet.Plugins)
	for _, set := range f.cluster.DaemonSets {
		known := slices.ContainsFunc(f.fleet.Plugins, func(plugin *fleet.DaemonSet) bool { return plugin.UID == set.UID })
		if !known && set.Labels[installed.SystemLabel] != "true" && !f.release.NoDriver {
			users = append(users, fleet.Describe(set, f.release))
		}
	}
	for _, set := range users {
		if uses, nodes := where(set, "still uses nodeward, and could stage no volume without it", func(s fluid.Shape) bool { return s.NeedsNodeward }); uses != "" {
			findings = append(findings, fail(uses, "move the driver back first, and let it roll out", nodes...))
		}
	}
	if key := f.release.Settings.StartupTaint.Key; key != "" {
		findings = append(findings, warn("nothing will remove the startup taint "+key+" from new nodes", "take it out of the node pools first"))
	}
	return orPass(findings, pass("no DaemonSet relies on nodeward")), nil
}

func (f facts) leftoverRights(context.Context) (findings []Finding, err error) {
	// A script uninstalls when this passes, so it is never left out.
	if f.cluster.RolesErr != nil {
		return []Finding{unreadable(f.cluster.RolesErr)}, nil //nolint:nilerr // The finding holds the error, as a failure.
	}
	if f.release.Stays() {
		findings = append(findings, pass("the policy stays on uninstall"))
	}
	if p := f.release.ForObjects[installed.Enforce]; len(f.release.Objects[installed.Enforce]) > 0 {
		findings = append(findings, info("policy "+p.Name+" stays too: do not delete it while the agents keep their rights"))
	}
	// An account in audit has no confinement to lose.
	for _, who := range slices.DeleteFunc(slices.Concat(f.driverAccounts(), f.release.Agents()), func(who cluster.Account) bool { return f.release.Action(who) == installed.Audit }) {
		left := f.through(who, func(g rbac.Grant, nodeWrites []rbac.Request) []rbac.Request {
			if slices.ContainsFunc(f.release.NodeBindings(), g.IsClusterRoleBinding) && g.Labels[installed.SystemLabel] == "true" {
				return nil
			}
			return nodeWrites
		})
		switch {
		case len(left) > 0 && f.release.Stays():
			findings = append(findings, info("do not delete the policy while "+who.String()+" holds ", left...))
		case len(left) > 0:
			findings = append(findings, fail("the policy would go, and "+who.String()+" would keep ",
				"remove that grant (Fluid's csi.useNodeAuthorization=true) or, to have the policy stay, "+setValues("mode=policyOnly"), left...))
		}
	}
	if len(findings) == 0 {
		findings = append(findings, pass("every right on Nodes that the policy confines goes with the release"))
	}
	return findings, nil
}
