// Package proof finds out whether the admission policy really confines the
// sidecar's token, by trying forbidden writes as dry runs.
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

// Verdict is what the dry runs have shown of a rule, or of the whole policy.
type Verdict int

// The verdicts.
const (
	Unproven Verdict = iota
	Enforced
	NotEnforced
)

// State is what the dry runs have found.
type State struct {
	// Verdict is Enforced once every rule has denied its dry run, and NotEnforced
	// from when one has not until that same rule does.
	Verdict Verdict
	// Time is that of the last conclusive dry run.
	Time time.Time
	// Detail describes the dry run that stands in the way of Enforced, or else the last.
	Detail string
	// everDenied tells a policy that has gone from one that never came.
	everDenied bool
}

// API is the part of the API server that the proof needs.
type API interface {
	Try(context.Context, policy.Trial) error
	// Barred and AccessLost tell whether, and when, it stops taking the token's changes.
	Barred() error
	AccessLost() <-chan struct{}
}

// Events tells operators what has happened.
type Events interface {
	Warn(reason, message string)
	Inform(reason, message string)
}

// Prover tests the policy.
type Prover struct {
	api      API
	view     *nodeview.View
	events   Events
	settings *settings.Live

	// These belong to the goroutine of Run. rules has each one's last conclusive
	// verdict, and inconclusive counts the dry runs since the last such.
	rules        map[policy.Rule]Verdict
	inconclusive int
	denials      atomic.Int64

	mu    sync.Mutex
	state State
}

// New returns a prover that knows nothing yet. It tries every rule before it says
// Enforced, so a restart ends no alarm.
func New(api API, view *nodeview.View, events Events, live *settings.Live) *Prover {
	return &Prover{
		api: api, view: view, events: events, settings: live, rules: map[policy.Rule]Verdict{},
		state: State{Detail: "the API server has not yet answered the first dry-run requests"},
	}
}

// State returns what is known.
func (p *Prover) State() State {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

// Denials counts the dry runs that a policy of the chart's has denied.
func (p *Prover) Denials() int64 { return p.denials.Load() }

// Permit returns nil if the sidecar may write. A policy that goes after its
// proof does not stop writes unless that was asked for: that would stop mounts,
// and would not stop the use of a stolen token.
func (p *Prover) Permit() error {
	switch state := p.State(); {
	case !state.everDenied:
		return status.Errorf(codes.Unavailable, "nodeward does not change labels until the policy self-test has passed: %s", state.Detail)
	case state.Verdict != Enforced && p.settings.Get().Proof.Strict:
		return status.Errorf(codes.Unavailable, "nodeward has stopped changing labels, because the policy self-test is not passing and proof.strict is set: %s", state.Detail)
	}
	return nil
}

// Run tries until ctx ends: rarely while all is well, and often while writes wait or the policy is known to be gone.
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
		case <-changed: // The policy has changed with them.
		case <-p.api.AccessLost(): // Only a request can show that it is back.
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
			klog.InfoS("The policy self-test cannot tell yet whether the admission policy is enforced", "detail", state.Detail)
		}
	case state.Verdict == NotEnforced:
		p.events.Warn("PolicyNotEnforced", "The policy self-test failed, so nodeward's token is not restricted as it should be: "+state.Detail)
	case state.Verdict == Unproven:
		p.events.Warn("PolicyNotProven", "The policy self-test can no longer tell whether the admission policy restricts nodeward's token: "+state.Detail)
	case before.Verdict == NotEnforced || before.everDenied:
		p.events.Inform("PolicyEnforced", "The policy self-test passed, so nodeward's token is restricted and nothing is needed: "+state.Detail)
	default:
		klog.InfoS("The policy self-test passed, so the admission policy is enforced", "detail", state.Detail)
	}
}
