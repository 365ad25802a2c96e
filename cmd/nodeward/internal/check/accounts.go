package check

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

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
			findings = append(findings, inAudit(who, "driver.action"))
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
		return f.release.Set(append(values, "rbac.nodeAccess=false")...) + ", and set rbac.nodeAccess=true once `nodeward check --policy` passes"
	}
	return f.release.Set(values...)
}

func (f facts) agents(ctx context.Context) (findings []Finding, err error) {
	agents := f.release.Agents()
	if len(agents) == 0 {
		return nil, nil
	}
	var confined []string
	for _, who := range agents {
		around := f.dangerous(who, true)
		if f.release.Action(who) == installed.Audit {
			findings = append(findings, inAudit(who, "the agent's action"))
		} else if faults := f.confinement(ctx, who); len(faults) > 0 {
			findings = append(findings, faults...)
		} else if len(around) == 0 {
			confined = append(confined, who.String())
		}
		// A chart that names its account after its release leaves the profile's default unused.
		if !slices.ContainsFunc(f.cluster.DaemonSets, func(set appsv1.DaemonSet) bool {
			return cluster.AccountOf(set.Namespace, set.Spec.Template.Spec) == who
		}) {
			findings = append(findings, warn("no DaemonSet runs as "+who.String(), "if that agent is installed, give the account that `nodeward scan` shows as its serviceAccount"))
		}
		if len(around) > 0 {
			findings = append(findings, warn(who.String()+" holds rights that lead around the policy, through ", "remove those that the agent can do without", around...))
		}
	}
	if len(confined) > 0 {
		findings = append([]Finding{pass("the policy confines ", confined...)}, findings...)
	}
	return findings, f.rolesErr
}

func inAudit(who cluster.Account, value string) Finding {
	return warn(who.String()+" is in audit, so none of its writes is denied", "allow what `nodeward learn` drafts from the audit log, then set "+value+" to enforce")
}

// confinement returns nothing if the policy holds an enforced account to its own Node, and lets it write there.
func (f facts) confinement(ctx context.Context, who cluster.Account) []Finding {
	if len(f.release.Enforcing.Faults()) > 0 {
		return []Finding{f.unconfined(who, "the policy or its binding has been changed", f.release.Restore())}
	}
	// The dry runs use a right that the account holds. With none, RBAC confines it.
	i := slices.IndexFunc(f.writes[who], func(w rbac.Request) bool { return w.Verb == "patch" || w.Verb == "update" })
	if i < 0 {
		return nil
	}
	fromAnother, fromOwn, err := f.tryNoChange(ctx, who, f.writes[who][i])
	switch {
	case err != nil:
		return []Finding{couldNot("the dry runs as "+who.String(), err)}
	case fromAnother.Rule == "":
		return []Finding{f.unconfined(who, "a dry run on another Node was admitted", f.release.Restore())}
	case fromOwn.Rule != "" && f.writes[who][i].Verb == "patch" && slices.Contains(f.release.Agents(), who):
		return []Finding{mutation(who, fromOwn)}
	}
	return nil
}

func (f facts) tryNoChange(ctx context.Context, who cluster.Account, how rbac.Request) (fromAnother, fromOwn policy.Refusal, err error) {
	if len(f.cluster.Nodes) == 0 {
		return fromAnother, fromOwn, errNoNode
	}
	node := f.cluster.Nodes[0].Name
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
	if len(f.writes[who]) > 0 {
		message += ", and that account holds unconfined rights on Nodes"
	}
	return fail(message, cure)
}
