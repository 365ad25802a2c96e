package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// driverPermissions checks that the CSI driver's and nodeward's service accounts have what they need, and no more.
func (f facts) driverPermissions(context.Context) (findings []Finding, err error) {
	if f.cluster.RolesErr != nil {
		return nil, f.cluster.RolesErr
	}
	serving := f.servingAccount()
	for _, who := range f.driverAccounts() {
		isNodewards := who == serving && f.release.Mode == installed.DaemonSetMode
		excess := f.describeGrants(who, func(g rbac.Grant, nodeWrites []rbac.Request) []rbac.Request {
			// Only nodeward's own needs are known in full. For the driver, only the permissions on Nodes are judged.
			granted := nodeWrites
			if isNodewards && g.IsDirect {
				granted = f.verdict.Finder.RulesOf(g).Requests()
			}
			return slices.DeleteFunc(granted, func(r rbac.Request) bool { return isNeeded(r, g) })
		})
		subject := "The service account " + who.String()
		if len(excess) > 0 {
			findings = append(findings, fail(subject+" has RBAC permissions that it does not need: ",
				"Remove those permissions from the role, or remove the binding.", excess...))
		}
		a := f.verdict.Of(who)
		bypasses := f.unaccepted(who, func(found verdict.Finding) bool {
			return found.Escapes && found.Danger.Name != rbac.NodeWrites
		})
		if len(bypasses) > 0 {
			findings = append(findings, fail(
				fmt.Sprintf("%s has the reach %q, because these permissions let it bypass the policy: ",
					subject, a.Reach),
				removeOrAccept(who), bypasses...))
		}
		switch isInUse := isNodewards || len(f.fleet.Plugins) > 0; {
		case who == serving && isInUse && !f.mayPatchNodes(who):
			fix := setValues("rbac.nodeAccess=true")
			if f.release.Mode == installed.PolicyOnlyMode {
				fix = f.howToUpgradeFluid()
			}
			findings = append(findings, fail(subject+" may not patch Nodes, so no new volume can be mounted.", fix))
		case who != serving && f.mayPatchNodes(who):
			findings = append(findings, warn(subject+" may patch Nodes, which it does not need in this mode.",
				"Wait until Fluid has rolled out with csi.useNodeAuthorization=true. "+
					setValues("driver.transitionalGrant=false")))
		}
	}
	return orPass(findings,
		pass("Neither the CSI plugin nor nodeward has more permissions on Nodes than it needs.")), nil
}

// isNeeded reports whether nodeward uses the permission. On OpenShift, its pod needs a SecurityContextConstraints.
func isNeeded(r rbac.Request, g rbac.Grant) bool {
	if r.String() == "create events" {
		return g.Namespace != ""
	}
	return slices.Contains([]string{
		"get nodes", "watch nodes", "patch nodes",
		"get persistentvolumes", "get csinodes", "use securitycontextconstraints",
	}, r.String())
}

// describeGrants lists the permissions that pick selects from each of the service account's bindings, in the form
// "BINDING (PERMISSIONS)".
func (f facts) describeGrants(
	who serviceaccount.Account, pick func(g rbac.Grant, nodeWrites []rbac.Request) []rbac.Request,
) (found []string) {
	for _, g := range f.verdict.Finder.Grants(who) {
		if picked := pick(g, rbac.NodeWritesAmong(f.verdict.Finder.RisksOf(g))); len(picked) > 0 {
			found = append(found, fmt.Sprintf("%s (%s)", g.Binding, console.All(rbac.Strings(picked))))
		}
	}
	return found
}
