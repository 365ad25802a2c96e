package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

func (f facts) driverRights(context.Context) (findings []Finding, err error) {
	if f.cluster.RolesErr != nil {
		return nil, f.cluster.RolesErr
	}
	serving := f.servingAccount()
	for _, who := range f.driverAccounts() {
		own := who == serving && f.release.Mode == installed.DaemonSetMode
		excess := f.through(who, func(g rbac.Grant, nodeWrites []rbac.Request) []rbac.Request {
			// The driver's other rights are its own affair.
			held := nodeWrites
			if own && g.Direct {
				held = g.Rules.Spelled()
			}
			return slices.DeleteFunc(held, func(r rbac.Request) bool { return isNeeded(r, g) })
		})
		if len(excess) > 0 {
			findings = append(findings, fail(who.String()+" holds more than it needs, through ", "remove those rights, or the binding", excess...))
		}
		a := f.verdict.Of(who)
		if escapes := rightsOf(a, func(r verdict.Right) bool { return r.Escapes && r.Cause != rbac.NodeWrites }); len(escapes) > 0 && a.Accepted == "" {
			findings = append(findings, fail(fmt.Sprintf("%s reaches past the policy, as far as %s, through ", who, a.Reach), removeOrAccept, escapes...))
		}
		switch runs := own || len(f.fleet.Plugins) > 0; {
		case who == serving && runs && !f.mayPatchNodes(who):
			cure := setValues("rbac.nodeAccess=true")
			if f.release.Mode == installed.PolicyOnlyMode {
				cure = f.fluidsSide()
			}
			findings = append(findings, fail(who.String()+" may not patch Nodes, so no volume can be staged", cure))
		case who != serving && f.mayPatchNodes(who):
			findings = append(findings, warn(who.String()+" may patch Nodes, which it does not need in this mode",
				"once Fluid has rolled out with csi.useNodeAuthorization=true, "+setValues("driver.transitionalGrant=false")))
		}
	}
	return orPass(findings, pass("no account holds more than it needs")), nil
}

// isNeeded reports whether nodeward uses the right. OpenShift's SCC lets its pod run.
func isNeeded(r rbac.Request, g rbac.Grant) bool {
	return r.String() == "create events" && g.Namespace != "" || slices.Contains([]string{
		"get nodes", "watch nodes", "patch nodes", "get persistentvolumes", "get csinodes", "use securitycontextconstraints",
	}, r.String())
}

// through lists what pick finds in each of the account's grants, as "BINDING (RIGHTS)".
func (f facts) through(who cluster.Account, pick func(g rbac.Grant, nodeWrites []rbac.Request) []rbac.Request) (found []string) {
	for _, g := range f.verdict.Finder.Grants(who) {
		if picked := pick(g, f.verdict.Finder.Through(g).NodeWrites()); len(picked) > 0 {
			found = append(found, fmt.Sprintf("%s (%s)", g.Binding, console.All(rbac.Strings(picked))))
		}
	}
	return found
}
