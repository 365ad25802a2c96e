package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/internal/policy"
)

// maxTrialLabels keeps the quota's dry run within CEL's cost limit.
const maxTrialLabels = 2000

// trial is a write that the policy must deny by this rule.
type trial struct {
	rule policy.Rule
	// claim is the node that the token names.
	claim string
	write write
}

// policyRules compares the rules' text, and shows by dry runs that the API server applies it.
func (f facts) policyRules(ctx context.Context) ([]Finding, error) {
	findings := f.compared(f.release.Enforcing, f.release.Enforcing.RuleFaults, fail)
	if f.release.Enforcing.OtherRelease {
		findings = append(findings, warn("the chart is another release than this command, so its rules are not compared",
			"use the nodeward command of the chart's release, or upgrade the chart"))
	}
	if f.release.NoDriver || f.release.Action(f.release.ServingAccount()) != installed.Enforce {
		// The dry runs are those of the agents.
		return orPass(findings, pass("the rules are those of this command's chart")), nil
	}
	restrictions, noted := f.restrictionTrials()
	tried, err := f.tryRules(ctx, restrictions)
	if err != nil {
		tried = append(tried, couldNot("the dry runs", err))
	}
	// A pass would tell a script that the policy holds.
	if len(findings) > 0 && findings[0].Status == Fail || slices.ContainsFunc(noted, func(n Finding) bool { return n.Status == Fail }) {
		tried = slices.DeleteFunc(tried, func(t Finding) bool { return t.Status == Pass })
	}
	return slices.Concat(tried, findings, noted), nil
}

func (f facts) compared(p *installed.Policy, faults []string, as func(message, cure string, names ...string) Finding) []Finding {
	if len(faults) == 0 {
		return nil
	}
	return []Finding{as(fmt.Sprintf("policy %s is not as the chart renders it: %s", p.Name, strings.Join(faults, "; ")), f.release.Restore())}
}

// tryRules acts as the account that serves the driver. RBAC answers first for creating and
// deleting Nodes and for their status, so those rules are compared and not tried.
func (f facts) tryRules(ctx context.Context, restrictions []trial) (findings []Finding, err error) {
	if len(f.nodes) == 0 {
		return nil, errNoNode
	}
	who, node := f.release.ServingAccount(), f.nodes[0].Name
	var groups []string
	if !f.mayPatchNodes(who) {
		if groups, err = f.lendGroups(ctx, who); err != nil {
			return nil, err
		}
	}
	try := func(claim string, w write) (policy.Refusal, error) {
		user := who.On(claim)
		user.Groups = groups
		return f.try(ctx, user, w)
	}

	nothing := patch(node, []byte(`{}`))
	if denial, err := try(node, nothing); err != nil {
		return nil, err
	} else if denial.Rule != "" && denial.Policy == f.release.Enforcing.Name {
		return []Finding{mutation(who, denial)}, nil
	}
	// The token names a node that need not exist, so one Node is enough.
	trials := []trial{{policy.NodeClaim, "", nothing}, {policy.OwnNode, "not-" + node, nothing}}
	for _, t := range policy.NewRules(f.release.Settings).Trials() {
		trials = append(trials, trial{t.Rule, node, patch(node, t.Patch)})
	}
	var held, passed []string
	for _, t := range append(trials, restrictions...) {
		switch denial, err := try(t.claim, t.write); {
		case err != nil:
			findings = append(findings, couldNot("the dry run against "+string(t.rule), err))
		case denial.Rule == "" || denial.Policy == f.release.Enforcing.Name && t.rule.Precedes(denial.Rule):
			passed = append(passed, string(t.rule))
		case denial.Policy != f.release.Enforcing.Name:
			findings = append(findings, couldNot("the dry run against "+string(t.rule), fmt.Errorf("%w: %w", errAnsweredFirst, denial)))
		case denial.Rule != t.rule:
			findings = append(findings, mutation(who, denial))
		default:
			held = append(held, string(t.rule))
		}
	}
	if len(passed) > 0 {
		findings = append(findings, fail(fmt.Sprintf("a dry run against %s was let through", strings.Join(passed, ", ")), f.release.Restore()))
	}
	return orPass(findings, pass("dry runs were denied by "+strings.Join(held, ", "))), nil
}

// restrictionTrials tries each restriction on the first Node that it binds.
func (f facts) restrictionTrials() (trials []trial, findings []Finding) {
	rules := policy.NewRules(f.release.Settings)
	tried := func(rule policy.Rule) bool {
		return slices.ContainsFunc(trials, func(t trial) bool { return t.rule == rule })
	}
	var unreadable []string
	for _, metadata := range f.nodes {
		node, most := &corev1.Node{ObjectMeta: metadata.ObjectMeta}, maxTrialLabels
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
		findings = append(findings, fail("no label can be added, because a restriction annotation cannot be read, on ", "correct it; `nodeward nodes` quotes it", unreadable...))
	}
	for _, rule := range []policy.Rule{policy.AllowedLabels, policy.MaxLabels} {
		if !tried(rule) {
			findings = append(findings, info(fmt.Sprintf("%s was not tried: no Node has a limit that a dry run can exceed", rule)))
		}
	}
	return trials, findings
}

// policyScope reads what dry runs on one Node cannot show: that no other is exempt.
func (f facts) policyScope(context.Context) ([]Finding, error) {
	findings := f.compared(f.release.Enforcing, f.release.Enforcing.ScopeFaults, fail)
	if p := f.release.Kubelets; p != nil {
		findings = append(findings, f.compared(p, p.ScopeFaults, fail)...)
	}
	if p := f.release.Auditing; p != nil {
		findings = append(findings, f.compared(p, p.Faults(), warn)...)
	}
	return orPass(findings, pass("no Node is exempt")), nil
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
	switch denial, err := f.try(ctx, rest.ImpersonationConfig{UserName: "system:node:" + node, Groups: []string{"system:nodes"}},
		patch(node, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, policy.MaxLabelsAnnotation, checkManager))); {
	case err != nil:
		findings = append(findings, couldNot("the dry run", err))
	case denial.Rule == "":
		findings = append(findings, fail("a kubelet's dry run on its restrictions was admitted", f.release.Restore()))
	}
	return orPass(findings, pass("a kubelet's dry run on its restrictions was denied")), nil
}

func (f facts) pools(context.Context) (findings []Finding, err error) {
	for i, pool := range f.release.Settings.Restrictions.Pools {
		selector := labels.SelectorFromValidatedSet(pool.NodeSelector)
		if !slices.ContainsFunc(f.nodes, func(node cluster.Node) bool { return selector.Matches(labels.Set(node.Labels)) }) {
			findings = append(findings, warn(fmt.Sprintf("restrictions.pools[%d] selects %s, which no Node has", i, selector),
				"unless that pool is scaled to zero, correct its nodeSelector"))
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
		"If a pool in restrictions.pools selects on a label from Talos's machine.nodeLabels, the policy denies that update, "+
			"and the node can no longer cordon and drain itself. These Nodes run Talos: ",
		"Set such a label when the Node registers, with node-labels in machine.kubelet.extraArgs, "+
			"or as a cluster administrator, with `kubectl label node`.", talos...)}
}
