package check

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
)

// maxTrialLabels keeps the dry run for the rule max-labels within CEL's cost limit.
const maxTrialLabels = 2000

// trial is a request that one rule of the policy must deny.
type trial struct {
	rule policy.Rule
	// tokenNode is the name of the node that the impersonated token comes from. It is "" for a token without a node.
	tokenNode string
	write     write
}

// trialResult is what dryRunner.send returned for the trial of a rule.
type trialResult struct {
	rule   policy.Rule
	denial policy.Refusal
	err    error
}

// checkPolicyRules compares the rules with the chart's, and shows with dry runs that the API server applies them.
func checkPolicyRules(ctx context.Context, client cluster.Client, f facts) ([]Finding, error) {
	compared := compareRules(f.release)
	hasEnforcedDriver := !f.release.NoDriver && f.release.Action(f.release.ServingAccount()) == installed.Enforce
	if !hasEnforcedDriver {
		// The trials are requests of a CSI driver. The check `agents` has dry runs of its own.
		return passUnlessProblems(compared, pass("The policy's rules match the chart.")), nil
	}
	limitTrials, aboutLimits := planLimitTrials(f)
	tried, err := tryRules(ctx, newDryRunner(client, f.nodes), f, limitTrials)
	if err != nil {
		tried = append(tried, couldNot("send its dry-run requests", err))
	}
	others := slices.Concat(compared, aboutLimits)
	// A pass beside a failure could make a script believe that the policy works.
	if slices.ContainsFunc(others, Finding.isFailure) {
		tried = slices.DeleteFunc(tried, func(t Finding) bool { return t.Status == Pass })
	}
	return slices.Concat(tried, others), nil
}

func compareRules(release installed.Release) []Finding {
	p := release.Enforcing
	findings := differences(Fail, p.Name, p.RuleFaults, release.Restore())
	if p.IsOtherVersion {
		findings = append(findings, warn(
			"The installed chart is another version than this command, so the policy's rules could not be compared.",
			"Use the nodeward command of the chart's version, or upgrade the chart."))
	}
	return findings
}

// tryRules sends the trials as the service account that writes the driver's labels. RBAC already refuses its requests
// to create or delete a Node or to change its status, so the rules for those requests have no trial.
func tryRules(ctx context.Context, dryRuns dryRunner, f facts, limitTrials []trial) ([]Finding, error) {
	if len(f.nodes) == 0 {
		return nil, errNoNode
	}
	who := f.release.ServingAccount()
	var groups []string
	if !f.mayPatchNodes(who) {
		var err error
		if groups, err = dryRuns.groupsThatMayPatchNodes(ctx, who); err != nil {
			return nil, err
		}
	}
	podOn := func(node string) rest.ImpersonationConfig {
		user := cluster.PodUser(who, node)
		user.Groups = groups
		return user
	}

	// If the policy denies even a request that changes nothing, its denials of the trials would show nothing.
	denial, err := dryRuns.send(ctx, podOn(dryRuns.node), emptyPatch(dryRuns.node))
	if err != nil {
		return nil, err
	}
	if !wasAllowed(denial) && denial.Policy == f.release.Enforcing.Name {
		return []Finding{mutated(who, denial)}, nil
	}

	var results []trialResult
	for _, t := range slices.Concat(basicTrials(dryRuns, f.release.Settings), limitTrials) {
		denial, err := dryRuns.send(ctx, podOn(t.tokenNode), t.write)
		results = append(results, trialResult{rule: t.rule, denial: denial, err: err})
	}
	return judgeTrials(f.release, results), nil
}

// basicTrials returns the trials that work on any Node, whatever its limits are.
func basicTrials(dryRuns dryRunner, s settings.Settings) []trial {
	node := dryRuns.node
	trials := []trial{
		{rule: policy.NodeClaim, tokenNode: "", write: emptyPatch(node)},
		{rule: policy.OwnNode, tokenNode: dryRuns.otherNode(), write: emptyPatch(node)},
	}
	for _, t := range policy.NewRules(s).Trials() {
		trials = append(trials, trial{rule: t.Rule, tokenNode: node, write: patchNode(node, t.Patch)})
	}
	return trials
}

// planLimitTrials returns a trial for each kind of limit on labels, on the first Node that has such a limit. The
// findings are about the limits that cannot be tested.
func planLimitTrials(f facts) (trials []trial, findings []Finding) {
	rules := policy.NewRules(f.release.Settings)
	hasTrial := map[policy.Rule]bool{}
	var withInvalidLimits []string
	for _, n := range f.nodes {
		node := &corev1.Node{ObjectMeta: n.ObjectMeta}
		if rules.Restrictions(node).Unreadable != nil {
			withInvalidLimits = append(withInvalidLimits, node.Name)
			continue
		}
		maxLabels := maxTrialLabels
		if hasTrial[policy.MaxLabels] {
			maxLabels = 1 // One label is enough to break the other rule, and a large patch is slow to build.
		}
		if t, found := rules.RestrictionTrial(node, maxLabels); found && !hasTrial[t.Rule] {
			trials = append(trials, trial{rule: t.Rule, tokenNode: node.Name, write: patchNode(node.Name, t.Patch)})
			hasTrial[t.Rule] = true
		}
	}

	if len(withInvalidLimits) > 0 {
		findings = append(findings, fail(
			"The CSI driver cannot add labels to these Nodes, because a nodeward.io annotation on them is not valid: ",
			"Correct the annotation. To see what is wrong with it, run: `nodeward nodes`", withInvalidLimits...))
	}
	for _, rule := range []policy.Rule{policy.AllowedLabels, policy.MaxLabels} {
		if !hasTrial[rule] {
			findings = append(findings, info(
				"The rule "+string(rule)+" was not tested, because no Node is restricted in a way that "+
					"makes this rule deny a request.",
				nothingNeeded))
		}
	}
	return trials, findings
}

// judgeTrials passes if the release's own policy denied each trial, with the rule that the trial breaks.
func judgeTrials(release installed.Release, results []trialResult) (findings []Finding) {
	var working, broken []string
	for _, result := range results {
		rule := string(result.rule)
		task := "test the rule " + rule
		denial := result.denial
		isByOwnPolicy := denial.Policy == release.Enforcing.Name
		// A denial reports the first rule that fails, so a denial by a later rule means that this one did not.
		isByLaterRule := isByOwnPolicy && result.rule.Precedes(denial.Rule)
		switch {
		case result.err != nil:
			findings = append(findings, couldNot(task, result.err))
		case wasAllowed(denial) || isByLaterRule:
			broken = append(broken, rule)
		case !isByOwnPolicy:
			findings = append(findings, couldNot(task, refusedByOther(denial)))
		case denial.Rule != result.rule:
			// An earlier rule has denied a change that the trial does not make, so something else has added it.
			findings = append(findings, mutated(release.ServingAccount(), denial))
		default:
			working = append(working, rule)
		}
	}
	if len(broken) > 0 {
		findings = append(findings, fail(
			"These rules did not deny a dry-run request that breaks them: "+strings.Join(broken, ", ")+".",
			release.Restore()))
	}
	passed := pass("Each of these rules denied a dry-run request that breaks it: " + strings.Join(working, ", ") + ".")
	return passUnlessProblems(findings, passed)
}
