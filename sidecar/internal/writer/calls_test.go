package writer

import (
	"context"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nodeward/nodeward/internal/policy"
)

// startInOneBatch starts the call in the background, and makes its batch slow.
//
// A first call keeps the writer busy for 12 seconds. The given call and a forbidden call wait meanwhile, and so form
// the next batch. The refusal of the forbidden call makes the writer read the Node, which takes another 6 seconds.
func (s scenario) startInOneBatch(call func()) {
	s.allowOnly(keyC)
	s.do(func() { s.latency = 6 * time.Second })
	firstCall := func() { assert.NoError(s.t, s.driverSets(keyA)) }
	forbiddenCall := func() {
		_, err := s.sidecar.Change(s.t.Context(), policy.Changes{keyD: new("true")})
		assert.Error(s.t, err)
	}
	for _, next := range []func(){firstCall, forbiddenCall, call} {
		go next()
		synctest.Wait()
	}
}

func TestARefusedCallFailsNoOtherWhileTheNodeCannotBeRead(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		s.do(func() { s.unreadableNode = true })
		s.startInOneBatch(func() { assert.NoError(t, s.sidecar.Stage(t.Context(), "c", []string{keyC})) })
		time.Sleep(time.Minute)
		s.requireLabels(keyA, keyB, keyC)
	})
}

func TestOnlyTheCallThatTheAPIServerRefusesFailsInABatch(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		const deniedKey = "fluid.io/f-denied"
		var sent [][]string
		s.do(func() {
			s.deniedByWebhook = deniedKey
			s.onPatch = func(changes policy.Changes) func() {
				sent = append(sent, slices.Sorted(maps.Keys(changes)))
				return func() {}
			}
		})
		// The first call keeps the writer busy, so that the other four form one batch.
		for _, key := range []string{keyA, keyB, deniedKey, keyC, keyD} {
			want := codes.OK
			if key == deniedKey {
				want = codes.PermissionDenied
			}
			go func() { assert.Equal(t, want, status.Code(s.driverSets(key)), key) }()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		s.requireLabels(keyA, keyB, keyC, keyD)
		wantSent := [][]string{
			{keyA},
			{keyB, keyC, keyD, deniedKey},
			{keyB, deniedKey},
			{keyB},
			{deniedKey},
			{keyC, keyD},
		}
		s.do(func() { require.Equal(t, wantSent, sent) })
	})
}

func TestAStageCallThatHasTimedOutIsNotSent(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		s.startInOneBatch(func() { assert.Error(t, s.sidecar.Stage(ctx, "c", []string{keyC})) })
		time.Sleep(time.Minute)
		s.requireLabels(keyA, keyB)
	})
}

func TestAnUnansweredRemovalIsNotCompletedIfTheLabelCouldNotBeSetAgain(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		s.allowOnly(keyB)
		s.do(func() { s.dropPatches = true })
		require.Error(t, s.driverRemoves(keyA))
		s.do(func() { s.dropPatches = false })
		require.Equal(t, codes.Unavailable, status.Code(s.driverSets(keyA)))
		s.requireLabels(keyA, keyB)
	})
}

// The repairer reads its copy of a record without the lock, while calls change the original.
func TestACopyOfARecordKeepsItsStagedVolumes(t *testing.T) {
	copied := record{}.withStaged("a", false)
	require.Equal(t, map[string]bool{"a": true, "b": true}, copied.withStaged("a", true).withStaged("b", true).Staged)
	require.Empty(t, copied.withoutStaged("a").Staged)
	require.Equal(t, map[string]bool{"a": false}, copied.Staged)
}
