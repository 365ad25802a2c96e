package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/internal/policy"
)

// maxTrialLabels keeps the dry run for the rule max-labels within CEL's cost limit.
const maxTrialLabels = 2000

// trial is a request that one rule of the policy must deny.
type trial struct {
	rule policy.Rule
	// claim is the name of the node that the impersonated token comes from.
	claim string
	write write
}

// policyRules compares the rules with the chart's, and shows with dry runs that the API server applies them.
func (f facts) policyRules(ctx context.Context) ([]Finding, error) {
	findings := f.compared(f.release.Enforcing, f.release.Enforcing.RuleFaults, fail)
	if f.release.Enforcing.OtherRelease {
		findings = append(findings, warn(
			"The installed chart is another version than this command, so the policy's rules could not be compared.",
			"Use the nodeward command of the chart's version, or upgrade the chart."))
	}
	if f.release.NoDriver || f.release.Action(f.release.ServingAccount()) != installed.Enforce {
		// There is no enforced CSI driver to test the rules with. The check `agents` has dry runs of its own.
		return orPass(findings, pass("The policy's rules match the chart.")), nil
	}
	restrictions, noted := f.restrictionTrials()
	tried, err := f.tryRules(ctx, restrictions)
	if err != nil {
		tried = append(tried, couldNot("send its dry-run requests", err))
	}
	// A pass beside a failure could make a script believe that the policy works.
	if slices.ContainsFunc(slices.Concat(findings, noted), func(f Finding) bool { return f.Status == Fail }) {
		tried = slices.DeleteFunc(tried, func(t Finding) bool { return t.Status == Pass })
	}
	return slices.Concat(tried, findings, noted), nil
}

// compared reports how a policy differs from the chart. severity is warn or fail.
func (f facts) compared(
	p *installed.Policy, faults []string, severity func(message, fix string, names ...string) Finding,
) []Finding {
	if len(faults) == 0 {
		return nil
	}
	message := fmt.Sprintf("The policy %s differs from what the chart renders: %s.", p.Name, strings.Join(faults, "; "))
	return []Finding{severity(message, f.release.Restore())}
}

// tryRules impersonates the service account that writes the driver's labels. RBAC already refuses its requests to
// create or delete a Node or to change its status, so the rules for those are only compared.
func (f facts) tryRules(ctx context.Context, restrictions []trial) (findings []Finding, err error) {
	if len(f.nodes) == 0 {
		return nil, errNoNode
	}
	who := f.release.ServingAccount()
	node := f.nodes[0].Name
	var groups []string
	if !f.mayPatchNodes(who) {
		if groups, err = f.groupsThatMayPatchNodes(ctx, who); err != nil {
			return nil, err
		}
	}
	try := func(claim string, w write) (policy.Refusal, error) {
		user := cluster.PodUser(who, claim)
		user.Groups = groups
		return f.try(ctx, user, w)
	}

	nothing := patch(node, []byte(`{}`))
	if denial, err := try(node, nothing); err != nil {
		return nil, err
	} else if denial.Rule != "" && denial.Policy == f.release.Enforcing.Name {
		return []Finding{mutation(who, denial)}, nil
	}
	// The node in the token need not exist, so a cluster with one Node is enough.
	trials := []trial{{policy.NodeClaim, "", nothing}, {policy.OwnNode, "not-" + node, nothing}}
	for _, t := range policy.NewRules(f.release.Settings).Trials() {
		trials = append(trials, trial{t.Rule, node, patch(node, t.Patch)})
	}
	var denied, allowed []string
	for _, t := range append(trials, restrictions...) {
		rule := string(t.rule)
		denial, err := try(t.claim, t.write)
		isOwnPolicy := denial.Policy == f.release.Enforcing.Name
		reachedLaterRule := isOwnPolicy && t.rule.Precedes(denial.Rule)
		switch {
		case err != nil:
			findings = append(findings, couldNot("test the rule "+rule, err))
		case denial.Rule == "" || reachedLaterRule:
			allowed = append(allowed, rule)
		case !isOwnPolicy:
			findings = append(findings, couldNot("test the rule "+rule, fmt.Errorf("%w: %w", errAnsweredFirst, denial)))
		case denial.Rule != t.rule:
			findings = append(findings, mutation(who, denial))
		default:
			denied = append(denied, rule)
		}
	}
	if len(allowed) > 0 {
		findings = append(findings, fail(
			"These rules did not deny a dry-run request that breaks them: "+strings.Join(allowed, ", ")+".",
			f.release.Restore()))
	}
	passed := pass("Each of these rules denied a dry-run request that breaks it: " + strings.Join(denied, ", ") + ".")
	return orPass(findings, passed), nil
}

// restrictionTrials returns a trial for each kind of limit on labels, on the first Node that has such a limit.
func (f facts) restrictionTrials() (trials []trial, findings []Finding) {
	rules := policy.NewRules(f.release.Settings)
	tried := func(rule policy.Rule) bool {
		return slices.ContainsFunc(trials, func(t trial) bool { return t.rule == rule })
	}
	var unreadable []string
	for _, metadata := range f.nodes {
		node := &corev1.Node{ObjectMeta: metadata.ObjectMeta}
		most := maxTrialLabels
		if tried(policy.MaxLabels) {
			most = 1
		}
		if rules.Restrictions(node).Unreadable != nil {
			unreadable = append(unreadable, node.Name)
		} else if t, found := rules.RestrictionTrial(node, most); found && !tried(t.Rule) {
			trials = append(trials, trial{t.Rule, node.Name, patch(node.Name, t.Patch)})
		}
	}
	if len(unreadable) > 0 {
		findings = append(findings, fail(
			"The CSI driver cannot add labels to these Nodes, because a nodeward.io annotation on them is not valid: ",
			"Correct the annotation. To see what is wrong with it, run: `nodeward nodes`", unreadable...))
	}
	for _, rule := range []policy.Rule{policy.AllowedLabels, policy.MaxLabels} {
		if !tried(rule) {
			findings = append(findings, info(
				"The rule "+string(rule)+" was not tested, because no Node has a limit that a dry run can exceed.",
				nothingNeeded))
		}
	}
	return trials, findings
}

// policyScope checks that no Node is exempt from the policies. Dry runs on one Node cannot show that.
func (f facts) policyScope(context.Context) ([]Finding, error) {
	findings := f.compared(f.release.Enforcing, f.release.Enforcing.ScopeFaults, fail)
	if p := f.release.Kubelets; p != nil {
		findings = append(findings, f.compared(p, p.ScopeFaults, fail)...)
	}
	if p := f.release.Auditing; p != nil {
		findings = append(findings, f.compared(p, p.Faults(), warn)...)
	}
	return orPass(findings, pass("No Node is exempt from the policy.")), nil
}

func (f facts) kubeletPolicy(ctx context.Context) ([]Finding, error) {
	p := f.release.Kubelets
	if p == nil {
		return nil, nil
	}
	findings := f.compared(p, p.RuleFaults, fail)
	if len(f.nodes) == 0 {
		return findings, errNoNode
	}
	node := f.nodes[0].Name
	body := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, policy.MaxLabelsAnnotation, checkManager)
	const request = "a kubelet's dry-run request to change the label limit of its own Node."
	switch denial, err := f.try(ctx, kubeletOf(node), patch(node, body)); {
	case err != nil:
		findings = append(findings, couldNot("send a dry-run request as a kubelet", err))
	case denial.Rule == "":
		findings = append(findings, fail("The policy "+p.Name+" did not deny "+request, f.release.Restore()))
	}
	return orPass(findings, pass("The policy "+p.Name+" denied "+request)), nil
}

func (f facts) pools(context.Context) (findings []Finding, err error) {
	for i, pool := range f.release.Settings.Restrictions.Pools {
		selector := labels.SelectorFromValidatedSet(pool.NodeSelector)
		isInPool := func(node cluster.Node) bool { return selector.Matches(labels.Set(node.Labels)) }
		if !slices.ContainsFunc(f.nodes, isInPool) {
			findings = append(findings, warn(
				fmt.Sprintf("The value restrictions.pools[%d] selects %s, but no Node matches that.", i, selector),
				"If that pool is scaled to zero, nothing is needed. Otherwise correct its nodeSelector."))
		}
	}
	return append(findings, f.talosNodesInPools()...), nil
}

// talosNodesInPools warns of a conflict with the rule kubelet-pool. A Talos worker writes its machine.nodeLabels and
// its own cordon in one update, with the kubelet's credential.
func (f facts) talosNodesInPools() []Finding {
	var talos []string
	for _, node := range f.nodes {
		if node.RunsTalos {
			talos = append(talos, node.Name)
		}
	}
	if len(talos) == 0 || len(f.release.Settings.Restrictions.Pools) == 0 {
		return nil
	}
	return []Finding{warn(
		"The policy denies a Talos node's update of its own labels if a pool in restrictions.pools selects on a label "+
			"from machine.nodeLabels. The node can then no longer cordon and drain itself. These Nodes run Talos: ",
		"Set such a label when the Node registers, with node-labels in machine.kubelet.extraArgs, "+
			"or as a cluster administrator, with `kubectl label node`.", talos...)}
}
