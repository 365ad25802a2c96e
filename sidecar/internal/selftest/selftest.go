// Package selftest runs the policy self-test. It sends forbidden patches as dry-run requests, to find out whether the
// admission policy really restricts the sidecar's token. The chart's values, the metrics and the gRPC API call the
// self-test "proof".
package selftest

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

const (
	// Unproven means that the dry-run requests have not shown whether the policy is enforced.
	Unproven Verdict = iota
	// Enforced means that the policy has denied the forbidden requests.
	Enforced
	// NotEnforced means that a forbidden request has got past its rule.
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
	// DryRun sends the trial's patch as a dry-run request.
	DryRun(context.Context, policy.Trial) error
	// AccessError returns an error while the API server rejects the token or RBAC denies its requests.
	AccessError() error
	// AccessLost signals when AccessError starts to return an error.
	AccessLost() <-chan struct{}
}

// Events tells operators what has happened.
type Events interface {
	Warn(reason, message string)
	Inform(reason, message string)
}

// Tester runs the policy self-test.
type Tester struct {
	api      API
	view     *nodeview.View
	events   Events
	settings *settings.Live

	// ruleVerdicts has the last conclusive verdict of each rule. Only the goroutine of Run uses it.
	ruleVerdicts map[policy.Rule]Verdict
	// inconclusive counts the requests since the last conclusive one. Only the goroutine of Run uses it.
	inconclusive int

	denials atomic.Int64

	mu    sync.Mutex
	state State
}

// New returns a tester with no result yet. The tester tests every rule before it reports Enforced, so restarting the
// sidecar cannot clear an alert about a missing rule.
func New(api API, view *nodeview.View, events Events, live *settings.Live) *Tester {
	return &Tester{
		api:          api,
		view:         view,
		events:       events,
		settings:     live,
		ruleVerdicts: map[policy.Rule]Verdict{},
		state:        State{Detail: "the API server has not yet answered the first dry-run requests"},
	}
}

// State returns the current result of the self-test.
func (t *Tester) State() State {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state
}

// Denials returns how many dry-run requests the chart's policies have denied.
func (t *Tester) Denials() int64 { return t.denials.Load() }

// Permit returns nil if the sidecar may change labels. If the policy disappears after the self-test has passed, the
// sidecar keeps working unless proof.strict is set. Stopping would block mounts, and would not stop an attacker who has
// stolen the token.
func (t *Tester) Permit() error {
	switch state := t.State(); {
	case !state.everDenied:
		return status.Errorf(codes.Unavailable,
			"nodeward does not change labels until the policy self-test has passed: %s", state.Detail)
	case state.Verdict != Enforced && t.settings.Get().Proof.Strict:
		return status.Errorf(codes.Unavailable, "nodeward has stopped changing labels, "+
			"because the policy self-test is not passing and proof.strict is set: %s", state.Detail)
	}
	return nil
}

// Run repeats the self-test until ctx ends. It runs rarely while the test passes, and often while label changes are
// blocked or the policy is known not to be enforced.
func (t *Tester) Run(ctx context.Context) {
	backoff := newBackoff()
	for round := 0; ; round++ {
		settingsChanged := t.settings.Changed()
		state := t.runRound(ctx, round)
		if ctx.Err() != nil {
			return
		}
		t.publish(state)
		select {
		case <-ctx.Done():
			return
		case <-settingsChanged: // The chart changes the policy together with the settings.
		case <-t.api.AccessLost(): // Only another request can show that access has been restored.
		case <-time.After(t.nextPause(state.Verdict, &backoff)):
		}
	}
}

func newBackoff() wait.Backoff {
	return wait.Backoff{Duration: 200 * time.Millisecond, Factor: 1.5, Jitter: 0.5, Cap: time.Hour, Steps: math.MaxInt}
}

// nextPause returns how long to wait before the next round. It advances the backoff while something is wrong, and
// resets the backoff otherwise.
func (t *Tester) nextPause(verdict Verdict, backoff *wait.Backoff) time.Duration {
	interval := t.settings.Get().Proof.Interval.Duration
	// The usual pause is 80% to 120% of the interval, so that the nodes do not all send their requests at once.
	usualPause := wait.Jitter(interval*4/5, 0.5)
	changesAreBlocked := t.Permit() != nil || t.api.AccessError() != nil
	switch {
	case changesAreBlocked || verdict == NotEnforced:
		return min(backoff.Step(), wait.Jitter(10*time.Second, 0.5), interval)
	case verdict == Unproven:
		return min(backoff.Step(), usualPause)
	default:
		*backoff = newBackoff()
		return usualPause
	}
}

// publish stores the state, and tells operators if the verdict has changed.
func (t *Tester) publish(state State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.state
	t.state = state
	// The first success after a start is expected, and is not worth an Event unless the self-test has failed before.
	successIsNews := before.Verdict == NotEnforced || before.everDenied
	switch {
	case state.Verdict == before.Verdict:
		if state.Verdict == Unproven && state.Detail != before.Detail {
			klog.InfoS("The policy self-test cannot tell yet whether the admission policy is enforced",
				"detail", state.Detail)
		}
	case state.Verdict == NotEnforced:
		t.events.Warn("PolicyNotEnforced",
			"The policy self-test failed, so nodeward's token is not restricted as it should be: "+state.Detail)
	case state.Verdict == Unproven:
		t.events.Warn("PolicyNotProven",
			"The policy self-test can no longer tell whether the admission policy restricts nodeward's token: "+
				state.Detail)
	case successIsNews:
		t.events.Inform("PolicyEnforced",
			"The policy self-test passed, so nodeward's token is restricted and nothing is needed: "+state.Detail)
	default:
		klog.InfoS("The policy self-test passed, so the admission policy is enforced", "detail", state.Detail)
	}
}
