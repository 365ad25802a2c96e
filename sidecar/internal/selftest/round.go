package selftest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
)

// runRound sends the dry-run requests of one round, and returns the new state.
func (t *Tester) runRound(ctx context.Context, round int) State {
	state := t.State()
	node, err := t.view.Get(ctx)
	trials := t.trials(node)
	if err != nil {
		t.inconclusive++
		state.Detail = status.Convert(apiserver.Explain(err)).Message()
		return t.conclude(state, trials, false)
	}
	state = t.sendTrials(ctx, state, trials, round)
	if rule, found := t.failedRuleWithoutTrial(trials); found {
		state.Detail = fmt.Sprintf("an earlier forbidden dry-run request got past rule %s and was admitted. "+
			"This Node's annotations have changed since, so the self-test cannot try that rule again. "+
			"Once `nodeward check` passes, restart this sidecar", rule)
	}
	return t.conclude(state, trials, t.areAllEnforced(trials))
}

// sendTrials tests every rule that is not known to be enforced. It also tests one of the other rules, in rotation.
func (t *Tester) sendTrials(ctx context.Context, state State, trials []policy.Trial, round int) State {
	// problem describes the last request whose rule is not known to be enforced.
	problem := ""
	for i, trial := range trials {
		isNextInRotation := i == round%len(trials)
		if t.isEnforced(trial.Rule) && !isNextInRotation {
			continue
		}
		err := t.api.DryRun(ctx, trial)
		verdict, detail := Interpret(trial.Rule, err, t.settings.Get().PolicyName)
		t.recordResult(trial.Rule, verdict, err)
		state = state.afterTrial(verdict, detail)
		if !t.isEnforced(trial.Rule) {
			problem = detail
		}
		// Every node runs this test. If the policy or the API server is gone, send one request instead of one for each
		// rule.
		failedBeforeAdmission := verdict == Unproven && !apiserver.RefusedContent(err)
		if verdict == NotEnforced || failedBeforeAdmission {
			break
		}
	}
	state.Detail = cmp.Or(problem, state.Detail)
	return state
}

// recordResult records the verdict of one dry-run request, whose response was err.
func (t *Tester) recordResult(rule policy.Rule, verdict Verdict, err error) {
	if _, denied := policy.DenialOf(err); denied {
		t.denials.Add(1)
	}
	if verdict == Unproven {
		t.inconclusive++
		return
	}
	t.ruleVerdicts[rule] = verdict
	t.inconclusive = 0
}

// afterTrial returns the state after one dry-run request. The verdict for the whole policy is left to conclude.
func (s State) afterTrial(verdict Verdict, detail string) State {
	s.Detail = detail
	if verdict != Unproven {
		s.Time = time.Now()
	}
	if verdict == Enforced {
		s.everDenied = true
	}
	return s
}

func (t *Tester) isEnforced(rule policy.Rule) bool {
	return t.ruleVerdicts[rule] == Enforced
}

func (t *Tester) areAllEnforced(trials []policy.Trial) bool {
	for _, trial := range trials {
		if !t.isEnforced(trial.Rule) {
			return false
		}
	}
	return true
}

// failedRuleWithoutTrial returns a rule that a request has got past, and that none of the trials tests any more.
func (t *Tester) failedRuleWithoutTrial(trials []policy.Trial) (policy.Rule, bool) {
	for rule, verdict := range t.ruleVerdicts {
		hasTrial := slices.ContainsFunc(trials, func(trial policy.Trial) bool { return trial.Rule == rule })
		if verdict == NotEnforced && !hasTrial {
			return rule, true
		}
	}
	return "", false
}

// conclude sets the verdict for the whole policy. If none of its cases applies, the verdict stays as it was.
func (t *Tester) conclude(state State, trials []policy.Trial, allEnforced bool) State {
	anyRuleFails := slices.Contains(slices.Collect(maps.Values(t.ruleVerdicts)), NotEnforced)
	switch {
	case anyRuleFails:
		state.Verdict = NotEnforced
	case t.inconclusive >= len(trials):
		// Enforced expires after as many inconclusive requests in a row as there are rules.
		state.Verdict = Unproven
		clear(t.ruleVerdicts)
	case allEnforced:
		state.Verdict = Enforced
	case state.Verdict == NotEnforced:
		// The rule that failed is enforced again, but some other rule has no verdict yet.
		state.Verdict = Unproven
	}
	return state
}

// trials returns the forbidden patches to send. It ignores the restrictions in the settings file, and tests only those
// in the Node's annotations. After an upgrade that lifts a restriction, the settings file is updated later than the
// policy, so testing that restriction would raise a false alarm.
func (t *Tester) trials(node *corev1.Node) []policy.Trial {
	current := t.settings.Get()
	current.Restrictions = settings.Restrictions{MaxLabels: math.MaxInt32, AllowedLabels: []string{"*"}}
	rules := policy.NewRules(current)
	trials := rules.Trials()
	if node != nil {
		if trial, found := rules.RestrictionTrial(node, policy.MaxChanges); found {
			trials = append(trials, trial)
		}
	}
	return trials
}
