package writer

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/internal/policy"
)

const keyC, keyD = "fluid.io/f-c", "fluid.io/f-d"

func (s scene) allowOnly(key string) {
	s.then(time.Second, func() { s.edit(func(node *corev1.Node) { node.Annotations[policy.AllowedLabelsAnnotation] = key }) })
}

// inOneBatch starts the calls while the writer is busy. A refused one then has it read the Node again, which takes 6 s.
func (s scene) inOneBatch(calls ...func()) {
	s.allowOnly(keyC)
	s.then(0, func() { s.latency = 6 * time.Second })
	for _, call := range append([]func(){
		func() { assert.NoError(s.t, s.change(policy.Changes{keyA: new("true")})) },
		func() {
			_, err := s.sidecar.Change(s.t.Context(), policy.Changes{keyD: new("true")})
			assert.Error(s.t, err)
		},
	}, calls...) {
		go call()
		synctest.Wait()
	}
}

func TestARefusedCallFailsNoOtherWhileTheNodeCannotBeRead(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		s.then(0, func() { s.brokenNode = true })
		s.inOneBatch(func() { assert.NoError(t, s.sidecar.Stage(t.Context(), "c", []string{keyC})) })
		s.then(time.Minute, func() {})
		s.requireLabels(keyA, keyB, keyC)
	})
}

func TestAStageWhoseCallerHasLeftIsNotSent(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		s.inOneBatch(func() { assert.Error(t, s.sidecar.Stage(ctx, "c", []string{keyC})) })
		s.then(time.Minute, func() {})
		s.requireLabels(keyA, keyB)
	})
}

func TestASetAfterAnUnansweredRemovalTakesNoLabelThatItCouldNotPutBack(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		s.allowOnly(keyB)
		s.then(0, func() { s.dropPatches = true })
		require.Error(t, s.change(policy.Changes{keyA: nil}))
		s.then(0, func() { s.dropPatches = false })
		require.Equal(t, codes.Unavailable, status.Code(s.change(policy.Changes{keyA: new("true")})))
		s.requireLabels(keyA, keyB)
	})
}

// Repair reads its copy of a record without the lock, while calls go on.
func TestACopyOfARecordKeepsItsStagedVolumes(t *testing.T) {
	copied := record{}.withStaged("a", false)
	require.Equal(t, map[string]bool{"a": true, "b": true}, copied.withStaged("a", true).withStaged("b", true).Staged)
	require.Empty(t, copied.withoutStaged("a").Staged)
	require.Equal(t, map[string]bool{"a": false}, copied.Staged)
}
