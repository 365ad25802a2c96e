package proof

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

// script answers dry runs as it is told to. These tests are of the prover's timing
// and memory; test/integration shows what a real policy answers.
type script struct {
	mu sync.Mutex
	// answers replaces a rule's denial. The key "" stands for all.
	answers map[policy.Rule]error
	tries   int
	events  []string
}

func forbidden(text string) error {
	return apierrors.NewForbidden(corev1.Resource("nodes"), "node", errors.New(text))
}

func (s *script) Try(_ context.Context, trial policy.Trial) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tries++
	for _, rule := range []policy.Rule{trial.Rule, ""} {
		if answer, scripted := s.answers[rule]; scripted {
			return answer
		}
	}
	return forbidden(fmt.Sprintf("ValidatingAdmissionPolicy 'p' with binding 'p' denied request: nodeward/%s: no", trial.Rule))
}

func (*script) Barred() error               { return nil }
func (*script) AccessLost() <-chan struct{} { return nil }

func (*script) Node(context.Context) (*corev1.Node, error) {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "1", Annotations: map[string]string{policy.MaxLabelsAnnotation: "3"}}}, nil
}

func (*script) WatchNode(context.Context, time.Duration) (watch.Interface, error) {
	return nil, errors.ErrUnsupported
}

func (s *script) Inform(reason, message string) { s.Warn(reason, message) }

func (s *script) Warn(reason, _ string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, reason)
}

// answer lets that much time pass with these answers, and returns how many dry runs it took.
func (s *script) answer(duration time.Duration, answers map[policy.Rule]error) (tries int) {
	s.mu.Lock()
	s.answers, s.tries = answers, 0
	s.mu.Unlock()
	time.Sleep(duration)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tries
}

func (s *script) start(t *testing.T) *Prover {
	live, err := settings.Open("")
	require.NoError(t, err)
	p := New(s, nodeview.New(s), s, live)
	go p.Run(t.Context())
	synctest.Wait()
	return p
}

func TestAnAlarmEndsOnlyWhenItsRuleHolds(t *testing.T) {
	for _, rule := range []policy.Rule{policy.Spec, policy.ManagedFields, policy.MaxLabels} {
		synctest.Test(t, func(t *testing.T) {
			s := &script{}
			p := s.start(t)
			require.Equal(t, Enforced, p.State().Verdict)
			s.answer(2*time.Hour, map[policy.Rule]error{rule: nil})
			require.Equal(t, NotEnforced, p.State().Verdict)
			for _, other := range []error{forbidden("another policy"), errors.New("no answer")} {
				s.answer(time.Hour, map[policy.Rule]error{rule: other})
				require.Equal(t, NotEnforced, p.State().Verdict)
			}
			s.answer(time.Minute, nil)
			require.Equal(t, Enforced, p.State().Verdict)
			require.Equal(t, []string{"PolicyNotEnforced", "PolicyEnforced"}, s.events)
		})
	}
}

func TestARestartEndsNoAlarmAndStopsNoMount(t *testing.T) {
	for answer, want := range map[error]Verdict{nil: NotEnforced, forbidden("another policy"): Unproven} {
		for _, rule := range []policy.Rule{policy.ManagedFields, policy.MaxLabels} {
			synctest.Test(t, func(t *testing.T) {
				s := &script{answers: map[policy.Rule]error{rule: answer}}
				p := s.start(t)
				for range 200 {
					require.Equal(t, want, p.State().Verdict)
					require.NoError(t, p.Permit())
					time.Sleep(time.Minute)
				}
			})
		}
	}
}

func TestEnforcedExpiresAndHasToBeEarnedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{}
		p := s.start(t)
		s.answer(30*time.Minute, map[policy.Rule]error{"": errors.New("no answer")})
		require.Equal(t, Enforced, p.State().Verdict)
		s.answer(time.Hour, map[policy.Rule]error{"": errors.New("no answer")})
		require.Equal(t, Unproven, p.State().Verdict)
		s.answer(15*time.Minute, map[policy.Rule]error{policy.ManagedFields: nil})
		require.Equal(t, []string{"PolicyNotProven", "PolicyNotEnforced"}, s.events)
	})
}

func TestTheLoadOnTheAPIServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{}
		s.start(t)
		require.InDelta(t, 60, s.answer(10*time.Hour, nil), 6, "one every ten minutes")
		s.answer(time.Hour, map[policy.Rule]error{"": nil})
		require.InDelta(t, 288, s.answer(time.Hour, map[policy.Rule]error{"": nil}), 30, "with no policy, one every 10 to 15 s")
	})
}
