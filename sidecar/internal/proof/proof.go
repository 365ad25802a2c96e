// Package proof finds out whether the admission policy really confines the
// sidecar's token, by trying a forbidden write as a dry run.
package proof

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
	"github.com/nodeward/nodeward/sidecar/internal/events"
)

// Verdict is the outcome of the last conclusive probe.
type Verdict int

// The verdicts.
const (
	Unproven Verdict = iota
	Enforced
	NotEnforced
)

// State is what the probes have found.
type State struct {
	Verdict Verdict
	// Time is that of the last conclusive probe.
	Time time.Time
	// Detail describes the last probe, conclusive or not.
	Detail string
	// everEnforced tells a policy that has gone from one that never came.
	everEnforced bool
}

// Prover probes the policy.
type Prover struct {
	probe    func(context.Context) error
	events   *events.Recorder
	settings *settings.Live

	mu    sync.Mutex
	state State
}

// New returns a prover that knows nothing yet.
func New(probe func(context.Context) error, recorder *events.Recorder, live *settings.Live) *Prover {
	return &Prover{
		probe: probe, events: recorder, settings: live,
		state: State{Detail: "the first probe has not been answered"},
	}
}

// State returns what is known.
func (p *Prover) State() State {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

// Permit returns nil if the sidecar may write. A policy that goes after its
// proof does not stop writes unless that was asked for: that would stop mounts,
// and no thief.
func (p *Prover) Permit() error {
	switch state := p.State(); {
	case !state.everEnforced:
		return status.Errorf(codes.Unavailable, "nodeward's admission policy is not proven: %s", state.Detail)
	case state.Verdict == NotEnforced && p.settings.Get().Proof.Strict:
		return status.Errorf(codes.Unavailable, "nodeward's admission policy is not enforced, and proof.strict is set: %s", state.Detail)
	}
	return nil
}

// Run probes until ctx ends: rarely while the policy holds, and sooner while
// writes or an alarm wait for it.
func (p *Prover) Run(ctx context.Context) {
	soon := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 1.5, Jitter: 0.5, Cap: 10 * time.Second, Steps: math.MaxInt}
	retry := soon
	for {
		changed := p.settings.Changed()
		err := p.probe(ctx)
		if ctx.Err() != nil {
			return
		}
		interval := p.settings.Get().Proof.Interval.Duration
		pause := min(retry.Step(), interval)
		if p.record(err) == Enforced {
			pause, retry = wait.Jitter(interval*4/5, 0.5), soon
		}
		select {
		case <-ctx.Done():
			return
		case <-changed: // The policy has changed with them.
		case <-time.After(pause):
		}
	}
}

func (p *Prover) record(err error) Verdict {
	verdict, detail := Interpret(err, p.settings.Get().PolicyName)
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.state
	p.state.Detail = detail
	if verdict == Unproven {
		if detail != before.Detail {
			klog.InfoS("The probe of the admission policy was not conclusive", "detail", detail)
		}
		return before.Verdict
	}
	p.state.Verdict, p.state.Time = verdict, time.Now()
	p.state.everEnforced = before.everEnforced || verdict == Enforced
	switch {
	case verdict == before.Verdict:
	case verdict == NotEnforced:
		p.events.Warn("PolicyNotEnforced", "nodeward's token is not confined: "+detail)
	case before.Verdict == NotEnforced:
		p.events.Inform("PolicyEnforced", "nodeward's token is confined: "+detail)
	default:
		klog.InfoS("The admission policy is enforced", "detail", detail)
	}
	return verdict
}

// Interpret says what the answer to a probe shows: Unproven if nothing. An
// empty policyName accepts any policy that the chart rendered.
func Interpret(err error, policyName string) (verdict Verdict, detail string) {
	if err == nil {
		return NotEnforced, "a forbidden dry run was admitted; restore the chart's policy and its binding, with validationActions Deny"
	}
	denial, ok := policy.DenialOf(err)
	switch {
	case ok && denial.Rule == policy.LabelKey && (policyName == "" || denial.Policy == policyName):
		return Enforced, fmt.Sprintf("policy %s denied a forbidden dry run", denial.Policy)
	case apiserver.RefusedContent(err):
		return Unproven, fmt.Sprintf("something else denied the probe first; have it let dry runs of the label %s pass: %v", policy.ProbeLabel, err)
	}
	return Unproven, status.Convert(apiserver.Explain(err)).Message()
}
