package check

import (
	"fmt"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// checkRBAC checks that the CSI driver's and nodeward's service accounts have the permissions they need, and no more.
func checkRBAC(f facts) (findings []Finding) {
	if f.cluster.RolesErr != nil {
		return []Finding{couldNotFinish(f.cluster.RolesErr)}
	}
	for _, who := range f.driverAccounts() {
		findings = slices.Concat(findings, unneededPermissions(f, who), policyBypasses(f, who), wrongNodeAccess(f, who))
	}
	passed := pass("Neither the CSI plugin nor nodeward has more permissions on Nodes than it needs.")
	return passUnlessProblems(findings, passed)
}

// isOfOwnDaemonSet reports whether nodeward's own DaemonSet runs as the service account.
func isOfOwnDaemonSet(f facts, who serviceaccount.Account) bool {
	return f.release.Mode == installed.DaemonSetMode && who == f.runningAccount()
}

func unneededPermissions(f facts, who serviceaccount.Account) []Finding {
	unneeded := describeGrants(f, who, func(g rbac.Grant) []rbac.Request {
		// Only nodeward's own needs are known in full. For the driver, and for a binding to a whole group, only the
		// permissions on Nodes are judged.
		judged := nodeWritesOf(f, g)
		if isOfOwnDaemonSet(f, who) && g.IsDirect {
			judged = f.verdict.Finder.RulesOf(g).Requests()
		}
		return slices.DeleteFunc(judged, func(r rbac.Request) bool { return isNeeded(r, g) })
	})
	if len(unneeded) == 0 {
		return nil
	}
	return []Finding{fail("The service account "+who.String()+" has RBAC permissions that it does not need: ",
		"Remove those permissions from the role, or remove the binding.", unneeded...)}
}

// isNeeded reports whether nodeward uses the permission. On OpenShift, its pod needs a SecurityContextConstraints.
func isNeeded(r rbac.Request, g rbac.Grant) bool {
	switch r.String() {
	case "get nodes", "watch nodes", "patch nodes",
		"get persistentvolumes", "get csinodes", "use securitycontextconstraints":
		return true
	case "create events":
		return g.Namespace != "" // The sidecar's Events are all in one namespace.
	}
	return false
}

// policyBypasses fails if the service account can get to a write to Nodes that the policy does not judge.
func policyBypasses(f facts, who serviceaccount.Account) []Finding {
	bypasses := unacceptedPermissions(f, who, func(found verdict.Finding) bool {
		return found.Escapes && found.Danger.Name != rbac.NodeWrites
	})
	if len(bypasses) == 0 {
		return nil
	}
	return []Finding{fail(
		fmt.Sprintf("The service account %s has the reach %q, because these permissions let it bypass the policy: ",
			who, f.verdict.Of(who).Reach),
		removeOrAccept(who), bypasses...)}
}

// wrongNodeAccess checks that the service account may patch Nodes if it writes the driver's labels, and otherwise not.
func wrongNodeAccess(f facts, who serviceaccount.Account) []Finding {
	subject := "The service account " + who.String()
	writesLabels := who == f.runningAccount()
	isInUse := isOfOwnDaemonSet(f, who) || len(f.fleet.Plugins) > 0
	switch {
	case writesLabels && isInUse && !f.mayPatchNodes(who):
		fix := setValues("rbac.nodeAccess=true")
		if f.release.Mode == installed.PolicyOnlyMode {
			fix = howToUpgradeFluid(f.release)
		}
		return []Finding{fail(subject+" may not patch Nodes, so no new volume can be mounted.", fix)}
	case !writesLabels && f.mayPatchNodes(who):
		return []Finding{warn(subject+" may patch Nodes, which it does not need in this mode.",
			"Wait until Fluid has rolled out with csi.useNodeAuthorization=true. "+
				setValues("driver.transitionalGrant=false"))}
	}
	return nil
}

// nodeWritesOf returns the requests that change Nodes and that one binding allows.
func nodeWritesOf(f facts, g rbac.Grant) []rbac.Request {
	return rbac.NodeWritesAmong(f.verdict.Finder.RisksOf(g))
}

// describeGrants lists the permissions that pick returns for each of the service account's bindings, in the form
// "BINDING (PERMISSIONS)".
func describeGrants(f facts, who serviceaccount.Account, pick func(rbac.Grant) []rbac.Request) (descriptions []string) {
	for _, g := range f.verdict.Finder.Grants(who) {
		if picked := pick(g); len(picked) > 0 {
			descriptions = append(descriptions, fmt.Sprintf("%s (%s)", g.Binding, console.All(rbac.Strings(picked))))
		}
	}
	return descriptions
}
