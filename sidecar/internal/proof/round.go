package proof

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

// round tests every rule that is not known to be enforced. It also tests one of the other rules, in rotation.
func (p *Prover) round(ctx context.Context, turn int) State {
	state := p.State()
	node, err := p.view.Get(ctx)
	trials := p.trials(node)
	if err != nil {
		p.inconclusive++
		state.Detail = status.Convert(apiserver.Explain(err)).Message()
		return p.conclude(state, trials, false)
	}
	obstacle := ""
	for i, trial := range trials {
		if p.rules[trial.Rule] == Enforced && i != turn%len(trials) {
			continue
		}
		err := p.api.Try(ctx, trial)
		if _, denied := policy.DenialOf(err); denied {
			p.denials.Add(1)
		}
		verdict, detail := Interpret(trial.Rule, err, p.settings.Get().PolicyName)
		state.Detail = detail
		if verdict == Unproven {
			p.inconclusive++
		} else {
			p.rules[trial.Rule] = verdict
			p.inconclusive = 0
			state.Time = time.Now()
			state.everDenied = state.everDenied || verdict == Enforced
		}
		if p.rules[trial.Rule] != Enforced {
			obstacle = detail
		}
		// Every node runs this test. If the policy or the API server is gone, send one request instead of one for each
		// rule.
		if verdict == NotEnforced || verdict == Unproven && !apiserver.RefusedContent(err) {
			break
		}
	}
	state.Detail = cmp.Or(obstacle, state.Detail)
	for rule, verdict := range p.rules {
		if verdict == NotEnforced && !slices.ContainsFunc(trials, func(t policy.Trial) bool { return t.Rule == rule }) {
			state.Detail = fmt.Sprintf("an earlier forbidden dry-run request got past rule %s and was admitted. "+
				"This Node's annotations have changed since, so the self-test cannot try that rule again. "+
				"Once `nodeward check` passes, restart this sidecar", rule)
		}
	}
	allEnforced := !slices.ContainsFunc(trials, func(t policy.Trial) bool { return p.rules[t.Rule] != Enforced })
	return p.conclude(state, trials, allEnforced)
}

// conclude sets the verdict for the whole policy. Enforced expires after as many inconclusive requests in a row as
// there are rules.
func (p *Prover) conclude(state State, trials []policy.Trial, allEnforced bool) State {
	switch {
	case slices.Contains(slices.Collect(maps.Values(p.rules)), NotEnforced):
		state.Verdict = NotEnforced
	case p.inconclusive >= len(trials):
		state.Verdict = Unproven
		clear(p.rules)
	case allEnforced:
		state.Verdict = Enforced
	case state.Verdict == NotEnforced:
		state.Verdict = Unproven
	}
	return state
}

// trials returns the forbidden patches to send. It ignores the restrictions in the settings file, and tests only those
// in the Node's annotations. After an upgrade that lifts a restriction, the settings file is updated later than the
// policy, so testing that restriction would raise a false alarm.
func (p *Prover) trials(node *corev1.Node) []policy.Trial {
	current := p.settings.Get()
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
