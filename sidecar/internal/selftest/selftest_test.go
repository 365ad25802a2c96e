package selftest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/nodeview"
)

// responses replaces the denials of some rules. A nil error admits the rule's dry-run request.
type responses map[policy.Rule]error

// everyRule is the key in responses for all rules that have no entry of their own.
const everyRule policy.Rule = ""

// fakeAPI denies each dry-run request as the policy would, unless the test has set another response. These tests check
// the tester's timing and what it remembers. The tests in test/integration show how a real policy responds.
type fakeAPI struct {
	mu        sync.Mutex
	responses responses
	dryRuns   int
	// events has the reason of each Event.
	events []string
}

func forbidden(text string) error {
	return apierrors.NewForbidden(corev1.Resource("nodes"), "node", errors.New(text))
}

func (f *fakeAPI) DryRun(_ context.Context, trial policy.Trial) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dryRuns++
	for _, rule := range []policy.Rule{trial.Rule, everyRule} {
		if response, isSet := f.responses[rule]; isSet {
			return response
		}
	}
	const denial = "ValidatingAdmissionPolicy 'p' with binding 'p' denied request: nodeward/%s: no"
	return forbidden(fmt.Sprintf(denial, trial.Rule))
}

func (*fakeAPI) AccessError() error          { return nil }
func (*fakeAPI) AccessLost() <-chan struct{} { return nil }

func (*fakeAPI) Node(context.Context) (*corev1.Node, error) {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: "1",
		Annotations:     map[string]string{policy.MaxLabelsAnnotation: "3"},
	}}, nil
}

func (*fakeAPI) WatchNode(context.Context, time.Duration) (watch.Interface, error) {
	return nil, errors.ErrUnsupported
}

func (f *fakeAPI) Inform(reason, message string) { f.Warn(reason, message) }

func (f *fakeAPI) Warn(reason, _ string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, reason)
}

// respondFor uses the responses while the duration passes, and returns how many dry-run requests arrived meanwhile.
func (f *fakeAPI) respondFor(duration time.Duration, next responses) (dryRuns int) {
	f.mu.Lock()
	f.responses = next
	f.dryRuns = 0
	f.mu.Unlock()
	time.Sleep(duration)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.dryRuns
}

func (f *fakeAPI) startTester(t *testing.T) *Tester {
	live, err := settings.Open("")
	require.NoError(t, err)
	tester := New(f, nodeview.New(f), f, live)
	go tester.Run(t.Context())
	synctest.Wait()
	return tester
}

func TestNotEnforcedEndsOnlyWhenTheSameRuleDeniesAgain(t *testing.T) {
	for _, rule := range []policy.Rule{policy.Spec, policy.ManagedFields, policy.MaxLabels} {
		synctest.Test(t, func(t *testing.T) {
			api := &fakeAPI{}
			tester := api.startTester(t)
			require.Equal(t, Enforced, tester.State().Verdict)
			api.respondFor(2*time.Hour, responses{rule: nil})
			require.Equal(t, NotEnforced, tester.State().Verdict)
			for _, other := range []error{forbidden("another policy"), errors.New("no answer")} {
				api.respondFor(time.Hour, responses{rule: other})
				require.Equal(t, NotEnforced, tester.State().Verdict)
			}
			api.respondFor(time.Minute, nil)
			require.Equal(t, Enforced, tester.State().Verdict)
			require.Equal(t, []string{"PolicyNotEnforced", "PolicyEnforced"}, api.events)
		})
	}
}

func TestANewTesterFindsAFailingRuleAndStillPermitsChanges(t *testing.T) {
	for response, want := range map[error]Verdict{nil: NotEnforced, forbidden("another policy"): Unproven} {
		for _, rule := range []policy.Rule{policy.ManagedFields, policy.MaxLabels} {
			synctest.Test(t, func(t *testing.T) {
				api := &fakeAPI{responses: responses{rule: response}}
				tester := api.startTester(t)
				for range 200 {
					require.Equal(t, want, tester.State().Verdict)
					require.NoError(t, tester.Permit())
					time.Sleep(time.Minute)
				}
			})
		}
	}
}

func TestEnforcedExpiresAndEveryRuleIsThenTestedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &fakeAPI{}
		tester := api.startTester(t)
		api.respondFor(30*time.Minute, responses{everyRule: errors.New("no answer")})
		require.Equal(t, Enforced, tester.State().Verdict)
		api.respondFor(time.Hour, responses{everyRule: errors.New("no answer")})
		require.Equal(t, Unproven, tester.State().Verdict)
		api.respondFor(15*time.Minute, responses{policy.ManagedFields: nil})
		require.Equal(t, []string{"PolicyNotProven", "PolicyNotEnforced"}, api.events)
	})
}

func TestTheLoadOnTheAPIServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &fakeAPI{}
		api.startTester(t)
		require.InDelta(t, 60, api.respondFor(10*time.Hour, nil), 6, "one request every ten minutes")
		api.respondFor(time.Hour, responses{everyRule: nil})
		dryRunsWithoutPolicy := api.respondFor(time.Hour, responses{everyRule: nil})
		require.InDelta(t, 288, dryRunsWithoutPolicy, 30, "one request every 10 to 15 seconds")
	})
}
