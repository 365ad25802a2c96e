package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/internal/policy"
)

// checkPolicyAccounts checks that the policy restricts the service accounts of the CSI driver and of nodeward.
func checkPolicyAccounts(ctx context.Context, client cluster.Client, f facts) ([]Finding, error) {
	dryRuns := newDryRunner(client, f.nodes)
	var findings []Finding
	var restricted []string
	for _, who := range f.driverAccounts() {
		switch f.release.Action(who) {
		case installed.Audit:
			findings = append(findings, inAudit(f, who, "driver.action"))
		case installed.Enforce:
			findings = append(findings, verifyRestriction(ctx, dryRuns, f, who)...)
			restricted = append(restricted, who.String())
		default:
			findings = append(findings, unrestricted(f, who, "the policy does not list it", howToList(f.release, who)))
		}
	}
	passed := pass("The policy restricts these service accounts to their own Node: ", restricted...)
	return passUnlessProblems(findings, passed), nil
}

// howToList says how to make the policy list a service account that nodeward's or the CSI driver's pods use.
func howToList(release installed.Release, who serviceaccount.Account) string {
	if who.Name == release.OwnAccount().Name {
		return fmt.Sprintf("The policy lists %s, but that service account was moved to another namespace. "+
			"Remove `namespace:` from the kustomization, or render the chart with --namespace %s.",
			release.OwnAccount(), who.Namespace)
	}
	values := []string{"driver.serviceAccount.namespace=" + who.Namespace, "driver.serviceAccount.name=" + who.Name}
	if release.Mode == installed.SidecarMode {
		return setValues(append(values, "rbac.nodeAccess=false")...) +
			" Change rbac.nodeAccess back to true once this command passes: `nodeward check --policy`"
	}
	return setValues(values...)
}

// inAudit warns about a service account in audit mode, and fails if another release denies its requests anyway.
// actionValue is what the fix calls the value that sets the service account's action.
func inAudit(f facts, who serviceaccount.Account, actionValue string) Finding {
	for _, other := range f.cluster.Releases {
		if other.ActionWithUnlisted(who) == installed.Enforce && other.Enforcing.Bound {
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

// verifyRestriction returns what is wrong with the restriction of an enforced service account. It fails if the service
// account can change another Node, or if a mutation keeps an agent from patching its own. Any release's policy will do.
func verifyRestriction(ctx context.Context, dryRuns dryRunner, f facts, who serviceaccount.Account) []Finding {
	if len(f.release.Enforcing.Faults()) > 0 {
		return []Finding{unrestricted(f, who, "the policy or its binding has been changed", f.release.Restore())}
	}
	// The dry runs use one of the service account's own permissions. If it has none, there is nothing to try. The
	// checks rbac and agents report it if the permissions could not be read.
	how, found := f.wayToEditNodes(who)
	if !found {
		return nil
	}
	result, err := dryRuns.sendEmptyEdit(ctx, who, how)
	if err != nil {
		return []Finding{couldNot("send dry-run requests as "+who.String(), err)}
	}
	if wasAllowed(result.fromOtherNode) {
		return []Finding{mayChangeOtherNode(f, who)}
	}
	// Only an empty patch is sure to change nothing. An update may undo a change that was made since the Node was read.
	// The check policy-rules reports a mutation of the driver's requests.
	isAgentsEmptyPatch := how.Verb == "patch" && slices.Contains(f.release.Agents(), who)
	if isAgentsEmptyPatch && !wasAllowed(result.fromOwnNode) {
		return []Finding{mutated(who, result.fromOwnNode)}
	}
	return nil
}

// checkInForce fails unless the release's policy denies a dry run now. That a policy exists is not enough, because an
// API server takes a moment to start applying it.
func checkInForce(ctx context.Context, client cluster.Client, f facts) ([]Finding, error) {
	who, found := accountToTestWith(f)
	if !found {
		return []Finding{fail(
			"The policy lists no service account to restrict, so it cannot be tested.", f.release.Restore())}, nil
	}
	denial, err := newDryRunner(client, f.nodes).editFromOtherNode(ctx, f, who)
	if err != nil {
		return []Finding{couldNot("send the dry-run request that --wait needs", err)}, nil
	}
	return []Finding{judgeInForce(f, who, denial)}, nil
}

// judgeInForce takes the answer to the service account's request to change another node's Node object.
func judgeInForce(f facts, who serviceaccount.Account, denial policy.Refusal) Finding {
	if wasAllowed(denial) {
		return mayChangeOtherNode(f, who)
	}
	// The API server reports only the first denial, so one by another release says nothing about this release's policy.
	if denial.Policy != f.release.Enforcing.Name {
		return skipped("confirm that the policy is in force", refusedByOther(denial),
			"That policy belongs to another release. Remove the service account from that release's values, "+
				"or add it to that release's unlisted.except.")
	}
	return pass("The policy is in force. It denied a dry-run request by " + who.String() +
		" to change another node's Node object.")
}

// accountToTestWith returns an enforced service account. It prefers one that is authorized to edit Nodes, because any
// other must be impersonated with additional groups.
func accountToTestWith(f facts) (who serviceaccount.Account, found bool) {
	candidates := append(f.release.Agents(), f.release.ServingAccount(), f.release.OwnAccount())
	enforced := slices.DeleteFunc(candidates, func(who serviceaccount.Account) bool {
		return f.release.Action(who) != installed.Enforce
	})
	if len(enforced) == 0 {
		return serviceaccount.Account{}, false
	}
	for _, who := range enforced {
		if _, mayEdit := f.wayToEditNodes(who); mayEdit {
			return who, true
		}
	}
	return enforced[0], true
}

func mayChangeOtherNode(f facts, who serviceaccount.Account) Finding {
	const why = "the API server allowed its dry-run request to change another node's Node object"
	return unrestricted(f, who, why, f.release.Restore())
}

func unrestricted(f facts, who serviceaccount.Account, why, fix string) Finding {
	message := fmt.Sprintf("The service account %s is not restricted, because %s.", who, why)
	if len(f.nodeWrites(who)) > 0 {
		message += " RBAC allows it to write Nodes, so its token may be able to change any of them."
	}
	return fail(message, fix)
}

// mutated explains a denial for a change that the dry run did not make. The likely cause is that something added the
// change before the policy saw the request.
func mutated(who serviceaccount.Account, denial policy.Refusal) Finding {
	// The advice that follows the semicolon is for a change that the client made itself, so it would mislead.
	refusedChange, _, _ := strings.Cut(denial.Message, ";")
	return fail(
		fmt.Sprintf("The policy denies every change that %s makes to its Node, because a mutating webhook or policy "+
			"adds a change of its own. The denial says: %s.", who, strings.TrimSuffix(refusedChange, ".")),
		"Exempt the service account "+who.String()+" from the mutating webhook or policy that makes this change.")
}
