package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/internal/policy"
)

func (f facts) policyAccounts(ctx context.Context) (findings []Finding, err error) {
	var confined []string
	for _, who := range f.driverAccounts() {
		switch f.release.Action(who) {
		case installed.Audit:
			findings = append(findings, f.inAudit(who, "driver.action"))
		case installed.Enforce:
			findings, confined = append(findings, f.confinement(ctx, who)...), append(confined, who.String())
		default:
			findings = append(findings, f.unconfined(who, "it does not name that account", f.naming(who)))
		}
	}
	return orPass(findings, pass("the policy confines ", confined...)), nil
}

// naming says how to have the policy name an account that nodeward's or the driver's pods use.
func (f facts) naming(who cluster.Account) string {
	if who.Name == f.release.OwnAccount().Name {
		return fmt.Sprintf("the account has been moved out of namespace %s, and its name in the policy has not: "+
			"take `namespace:` out of the kustomization, or render the chart with --namespace %s", f.release.Namespace, who.Namespace)
	}
	values := []string{"driver.serviceAccount.namespace=" + who.Namespace, "driver.serviceAccount.name=" + who.Name}
	if f.release.Mode == installed.SidecarMode {
		return setValues(append(values, "rbac.nodeAccess=false")...) + ", and set rbac.nodeAccess=true once `nodeward check --policy` passes"
	}
	return setValues(values...)
}

// inAudit warns of an account in audit, and fails if its writes are denied all the same.
func (f facts) inAudit(who cluster.Account, value string) Finding {
	for _, other := range f.cluster.Releases {
		if other.ActionOnPods(who) == installed.Enforce && other.Enforcing.Bound {
			return fail(fmt.Sprintf("%s is in audit here, and policy %s, of release %s in %s, still denies its writes", who, other.Enforcing.Name, other.Name, other.Namespace),
				"take the account out of that release, or add it to its unlisted.except, or, if that has been uninstalled, delete its policy and binding; every account that it names is then unconfined")
		}
	}
	return warn(who.String()+" is in audit, so none of its writes is denied", "allow what `nodeward learn` drafts, then set "+value+" to enforce")
}

// confinement returns nothing if the policy holds an enforced account to its own Node, and lets it write there.
func (f facts) confinement(ctx context.Context, who cluster.Account) []Finding {
	if len(f.release.Enforcing.Faults()) > 0 {
		return []Finding{f.unconfined(who, "the policy or its binding has been changed", f.release.Restore())}
	}
	// The dry runs use a right that the account holds. With none, RBAC confines it.
	how, may := f.wayToWrite(who)
	if !may {
		return nil
	}
	fromAnother, fromOwn, err := f.tryNoChange(ctx, who, how)
	switch {
	case err != nil:
		return []Finding{couldNot("the dry runs as "+who.String(), err)}
	case fromAnother.Rule == "":
		return []Finding{f.unconfined(who, "a dry run on another Node was admitted", f.release.Restore())}
	case fromOwn.Rule != "" && how.Verb == "patch" && slices.Contains(f.release.Agents(), who):
		return []Finding{mutation(who, fromOwn)}
	}
	return nil
}

// wayToWrite returns a patch or an update of Nodes that the account may make.
func (f facts) wayToWrite(who cluster.Account) (how rbac.Request, may bool) {
	for _, w := range f.verdict.Of(who).Writes {
		if w.Verb == "patch" || w.Verb == "update" {
			return w, true
		}
	}
	return how, false
}

// denial returns a failure unless the release's policy denies a dry run now. It tries an
// enforced account that has a right for that, if there is one, and else lends one its groups.
func (f facts) denial(ctx context.Context) Finding {
	enforced := slices.DeleteFunc(append(f.release.Agents(), f.release.ServingAccount(), f.release.OwnAccount()), func(who cluster.Account) bool {
		return f.release.Action(who) != installed.Enforce
	})
	if len(enforced) == 0 {
		return fail("the policy names no account to enforce", f.release.Restore())
	}
	who := enforced[max(0, slices.IndexFunc(enforced, func(who cluster.Account) bool { _, may := f.wayToWrite(who); return may }))]
	denial, err := f.tryAnotherNode(ctx, who)
	switch {
	case err != nil:
		found := couldNot("the dry run that --wait needs", err)
		found.Status = Fail
		return found
	case denial.Rule == "":
		return f.unconfined(who, "a dry run on another Node was admitted", f.release.Restore())
	}
	return pass(fmt.Sprintf("a dry run of %s on another Node was denied", who))
}

func (f facts) tryAnotherNode(ctx context.Context, who cluster.Account) (denial policy.Refusal, err error) {
	if len(f.nodes) == 0 {
		return denial, errNoNode
	}
	node := f.nodes[0].Name
	if how, may := f.wayToWrite(who); may {
		denial, _, err = f.tryNoChange(ctx, who, how)
		return denial, err
	}
	user := who.On("not-" + node)
	if user.Groups, err = f.lendGroups(ctx, who); err != nil {
		return denial, err
	}
	return f.try(ctx, user, patch(node, []byte(`{}`)))
}

func (f facts) tryNoChange(ctx context.Context, who cluster.Account, how rbac.Request) (fromAnother, fromOwn policy.Refusal, err error) {
	if len(f.nodes) == 0 {
		return fromAnother, fromOwn, errNoNode
	}
	node := f.nodes[0].Name
	w, err := f.noChange(ctx, how, node)
	if err == nil {
		fromAnother, err = f.try(ctx, who.On("not-"+node), w)
	}
	if err == nil {
		fromOwn, err = f.try(ctx, who.On(node), w)
	}
	return fromAnother, fromOwn, err
}

func (f facts) unconfined(who cluster.Account, why, cure string) Finding {
	message := fmt.Sprintf("the policy does not confine %s: %s", who, why)
	if len(f.verdict.Of(who).Writes) > 0 {
		message += ", and that account holds unconfined rights on Nodes"
	}
	return fail(message, cure)
}
