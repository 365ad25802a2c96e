package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/internal/policy"
)

func (f facts) policyAccounts(ctx context.Context) (findings []Finding, err error) {
	var restricted []string
	for _, who := range f.driverAccounts() {
		switch f.release.Action(who) {
		case installed.Audit:
			findings = append(findings, f.inAudit(who, "driver.action"))
		case installed.Enforce:
			findings = append(findings, f.testRestriction(ctx, who)...)
			restricted = append(restricted, who.String())
		default:
			findings = append(findings, f.unrestricted(who, "the policy does not list it", f.howToList(who)))
		}
	}
	return orPass(findings, pass("The policy restricts these service accounts to their own Node: ", restricted...)), nil
}

// howToList says how to make the policy list a service account that nodeward's or the CSI driver's pods use.
func (f facts) howToList(who serviceaccount.Account) string {
	if who.Name == f.release.OwnAccount().Name {
		return fmt.Sprintf("The policy lists %s, but that service account was moved to another namespace. "+
			"Remove `namespace:` from the kustomization, or render the chart with --namespace %s.",
			f.release.OwnAccount(), who.Namespace)
	}
	values := []string{"driver.serviceAccount.namespace=" + who.Namespace, "driver.serviceAccount.name=" + who.Name}
	if f.release.Mode == installed.SidecarMode {
		return setValues(append(values, "rbac.nodeAccess=false")...) +
			" Change rbac.nodeAccess back to true once this command passes: `nodeward check --policy`"
	}
	return setValues(values...)
}

// inAudit warns about a service account in audit mode. It fails if another release denies its requests anyway.
func (f facts) inAudit(who serviceaccount.Account, actionValue string) Finding {
	for _, other := range f.cluster.Releases {
		if other.ActionOnPods(who) == installed.Enforce && other.Enforcing.Bound {
			return fail(
				fmt.Sprintf("The service account %s is in audit mode in this release, but the policy %s of the "+
					"release %s in namespace %s still denies its requests.",
					who, other.Enforcing.Name, other.Name, other.Namespace),
				"Remove the service account from that release's values, or add it to that release's unlisted.except. "+
					"If that release is uninstalled, delete its policy and binding. "+
					"That stops restricting every service account that the policy lists.")
		}
	}
	return warn("The service account "+who.String()+" is in audit mode, so the policy denies none of its requests.",
		"Use `nodeward learn` to find out what it needs, and allow that. Then set "+actionValue+" to enforce.")
}

const anotherNodeAllowed = "the API server allowed its dry-run request to change another node's Node object"

// testRestriction returns nothing if an enforced service account can write its own Node, and no other.
func (f facts) testRestriction(ctx context.Context, who serviceaccount.Account) []Finding {
	if len(f.release.Enforcing.Faults()) > 0 {
		return []Finding{f.unrestricted(who, "the policy or its binding has been changed", f.release.Restore())}
	}
	// The dry runs use one of the service account's own permissions. If it has none, RBAC already stops it.
	how, may := f.wayToWrite(who)
	if !may {
		return nil
	}
	fromAnother, fromOwn, err := f.tryNoChange(ctx, who, how)
	switch {
	case err != nil:
		return []Finding{couldNot("send dry-run requests as "+who.String(), err)}
	case fromAnother.Rule == "":
		return []Finding{f.unrestricted(who, anotherNodeAllowed, f.release.Restore())}
	case fromOwn.Rule != "" && how.Verb == "patch" && slices.Contains(f.release.Agents(), who):
		return []Finding{mutation(who, fromOwn)}
	}
	return nil
}

// wayToWrite returns a patch or an update of Nodes that RBAC allows the service account.
func (f facts) wayToWrite(who serviceaccount.Account) (how rbac.Request, may bool) {
	for _, w := range f.verdict.Of(who).NodeWrites {
		if w.Verb == "patch" || w.Verb == "update" {
			return w, true
		}
	}
	return how, false
}

// inForce fails unless the release's policy denies a dry run now. It prefers an enforced service account that RBAC
// allows to write Nodes, because any other must be impersonated with additional groups.
func (f facts) inForce(ctx context.Context) Finding {
	candidates := append(f.release.Agents(), f.release.ServingAccount(), f.release.OwnAccount())
	enforced := slices.DeleteFunc(candidates, func(who serviceaccount.Account) bool {
		return f.release.Action(who) != installed.Enforce
	})
	if len(enforced) == 0 {
		return fail("The policy lists no service account to restrict, so it cannot be tested.", f.release.Restore())
	}
	firstWriter := slices.IndexFunc(enforced, func(who serviceaccount.Account) bool {
		_, may := f.wayToWrite(who)
		return may
	})
	who := enforced[max(0, firstWriter)]
	denial, err := f.tryAnotherNode(ctx, who)
	switch {
	case err != nil:
		found := couldNot("send the dry-run request that --wait needs", err)
		found.Status = Fail
		return found
	case denial.Rule == "":
		return f.unrestricted(who, anotherNodeAllowed, f.release.Restore())
	}
	return pass("The policy is in force. It denied a dry-run request by " + who.String() +
		" to change another node's Node object.")
}

func (f facts) tryAnotherNode(ctx context.Context, who serviceaccount.Account) (denial policy.Refusal, err error) {
	if len(f.nodes) == 0 {
		return denial, errNoNode
	}
	node := f.nodes[0].Name
	if how, may := f.wayToWrite(who); may {
		denial, _, err = f.tryNoChange(ctx, who, how)
		return denial, err
	}
	user := cluster.PodUser(who, "not-"+node)
	if user.Groups, err = f.groupsThatMayPatchNodes(ctx, who); err != nil {
		return denial, err
	}
	return f.try(ctx, user, patch(node, []byte(`{}`)))
}

// tryNoChange sends a request that changes nothing twice: with a token from another node, and from the Node's own.
func (f facts) tryNoChange(
	ctx context.Context, who serviceaccount.Account, how rbac.Request,
) (fromAnother, fromOwn policy.Refusal, err error) {
	if len(f.nodes) == 0 {
		return fromAnother, fromOwn, errNoNode
	}
	node := f.nodes[0].Name
	w, err := f.noChange(ctx, how, node)
	if err == nil {
		fromAnother, err = f.try(ctx, cluster.PodUser(who, "not-"+node), w)
	}
	if err == nil {
		fromOwn, err = f.try(ctx, cluster.PodUser(who, node), w)
	}
	return fromAnother, fromOwn, err
}

func (f facts) unrestricted(who serviceaccount.Account, why, fix string) Finding {
	message := fmt.Sprintf("The service account %s is not restricted, because %s.", who, why)
	if len(f.verdict.Of(who).NodeWrites) > 0 {
		message += " RBAC allows it to write Nodes, so its token may be able to change any of them."
	}
	return fail(message, fix)
}
