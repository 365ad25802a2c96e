// Package proof runs the policy self-test. It sends forbidden patches as dry-run requests, to find out whether the
// admission policy really restricts the sidecar's token.
package proof

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/nodeview"
)

// Verdict is the result of the self-test for one rule, or for the whole policy.
type Verdict int

// The verdicts.
const (
	Unproven Verdict = iota
	Enforced
	NotEnforced
)

// State is the current result of the self-test.
type State struct {
	// Verdict becomes Enforced once every rule has denied its dry-run request. If a request gets past a rule, Verdict
	// is NotEnforced until that same rule denies a request again.
	Verdict Verdict
	// Time is when a dry-run request last had a conclusive result.
	Time time.Time
	// Detail describes the request that keeps Verdict from being Enforced. If there is none, it describes the last
	// request.
	Detail string
	// everDenied distinguishes a policy that was removed from a policy that was never enforced.
	everDenied bool
}

// API is the part of the API server's client that the self-test needs.
type API interface {
	Try(context.Context, policy.Trial) error
	// Barred returns an error while the API server rejects the token or RBAC denies its requests. AccessLost signals
	// when that starts.
	Barred() error
	AccessLost() <-chan struct{}
}

// Events tells operators what has happened.
type Events interface {
	Warn(reason, message string)
	Inform(reason, message string)
}

// Prover runs the policy self-test.
type Prover struct {
	api      API
	view     *nodeview.View
	events   Events
	settings *settings.Live

	// Only the goroutine of Run uses rules and inconclusive. rules has the last conclusive verdict of each rule.
	// inconclusive counts the dry-run requests since the last conclusive one.
	rules        map[policy.Rule]Verdict
	inconclusive int
	denials      atomic.Int64

	mu    sync.Mutex
	state State
}

// New returns a prover with no result yet. The prover tests every rule before it reports Enforced, so restarting the
// sidecar cannot clear an alert about a missing rule.
func New(api API, view *nodeview.View, events Events, live *settings.Live) *Prover {
	return &Prover{
		api: api, view: view, events: events, settings: live, rules: map[policy.Rule]Verdict{},
		state: State{Detail: "the API server has not yet answered the first dry-run requests"},
	}
}

// State returns the current result of the self-test.
func (p *Prover) State() State {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

// Denials returns how many dry-run requests the chart's policies have denied.
func (p *Prover) Denials() int64 { return p.denials.Load() }

// Permit returns nil if the sidecar may change labels. If the policy disappears after the self-test has passed, the
// sidecar keeps working unless proof.strict is set. Stopping would block mounts, and would not stop an attacker who has
// stolen the token.
func (p *Prover) Permit() error {
	switch state := p.State(); {
	case !state.everDenied:
		return status.Errorf(codes.Unavailable,
			"nodeward does not change labels until the policy self-test has passed: %s", state.Detail)
	case state.Verdict != Enforced && p.settings.Get().Proof.Strict:
		return status.Errorf(codes.Unavailable, "nodeward has stopped changing labels, "+
			"because the policy self-test is not passing and proof.strict is set: %s", state.Detail)
	}
	return nil
}

// Run repeats the self-test until ctx ends. It runs rarely while the test passes, and often while label changes are
// blocked or the policy is known not to be enforced.
func (p *Prover) Run(ctx context.Context) {
	soon := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 1.5, Jitter: 0.5, Cap: time.Hour, Steps: math.MaxInt}
	retry := soon
	for turn := 0; ; turn++ {
		changed := p.settings.Changed()
		state := p.round(ctx, turn)
		if ctx.Err() != nil {
			return
		}
		p.publish(state)

		interval := p.settings.Get().Proof.Interval.Duration
		pause := wait.Jitter(interval*4/5, 0.5)
		switch {
		case p.Permit() != nil || p.api.Barred() != nil || state.Verdict == NotEnforced:
			pause = min(retry.Step(), wait.Jitter(10*time.Second, 0.5), interval)
		case state.Verdict == Unproven:
			pause = min(retry.Step(), pause)
		default:
			retry = soon
		}
		select {
		case <-ctx.Done():
			return
		case <-changed: // The chart changes the policy together with the settings.
		case <-p.api.AccessLost(): // Only another request can show that access has been restored.
		case <-time.After(pause):
		}
	}
}

func (p *Prover) publish(state State) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.state
	p.state = state
	switch {
	case state.Verdict == before.Verdict:
		if state.Verdict == Unproven && state.Detail != before.Detail {
			klog.InfoS("The policy self-test cannot tell yet whether the admission policy is enforced",
				"detail", state.Detail)
		}
	case state.Verdict == NotEnforced:
		p.events.Warn("PolicyNotEnforced",
			"The policy self-test failed, so nodeward's token is not restricted as it should be: "+state.Detail)
	case state.Verdict == Unproven:
		p.events.Warn("PolicyNotProven",
			"The policy self-test can no longer tell whether the admission policy restricts nodeward's token: "+
				state.Detail)
	case before.Verdict == NotEnforced || before.everDenied:
		p.events.Inform("PolicyEnforced",
			"The policy self-test passed, so nodeward's token is restricted and nothing is needed: "+state.Detail)
	default:
		klog.InfoS("The policy self-test passed, so the admission policy is enforced", "detail", state.Detail)
	}
}
