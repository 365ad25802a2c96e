//go:build linux

package faults

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// changeLabel sets or removes one label.
type changeLabel func(ctx context.Context, set bool) error

// caller sets and removes one label of its own. Until its next call, the Node must show the last change that the
// sidecar has acknowledged.
type caller struct {
	key    string
	change changeLabel
	// finished counts all calls that have returned, and succeeded counts those without an error.
	finished, succeeded atomic.Int64

	// wantsLabel is true if the last call was one that sets the label.
	wantsLabel bool
	// acknowledgedOn is the UID that the Node had before the last call. It is empty if that call failed.
	acknowledgedOn types.UID
}

// load is a group of callers that keep the sidecar busy.
type load struct {
	*fixture
	callers []*caller
	stop    func()
	// faultHasBegun is set once patches may go unanswered.
	faultHasBegun atomic.Bool
}

// waysToChange returns a function for each of the sidecar's three APIs that changes the label.
func (s *fixture) waysToChange(t *testing.T, key string) []changeLabel {
	if s.volumes[key] == "" {
		s.volumes[key] = rig.Name("pv")
		s.CreatePV(t, rig.PV{Name: s.volumes[key], Attributes: rig.KeyAttribute(key)})
	}
	volume := s.volumes[key]
	// The callers use a copy, because a restart writes to the sidecar's fields.
	sidecar := *s.sidecar
	changes := func(set bool) rig.Changes {
		if set {
			return rig.Set(key)
		}
		return rig.Remove(key)
	}

	viaGRPC := func(ctx context.Context, set bool) error { return sidecar.Change(ctx, changes(set)) }
	viaKubeconfig := func(ctx context.Context, set bool) error {
		patch := rig.MetadataPatch(t, "labels", changes(set))
		_, err := sidecar.Generated.CoreV1().Nodes().Patch(
			ctx, sidecar.Node, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		return err
	}
	viaCSI := func(ctx context.Context, set bool) error {
		if set {
			return rig.Stage(ctx, sidecar.Conn, volume, rig.KeyAttribute(key))
		}
		return rig.Unstage(ctx, sidecar.Conn, volume)
	}
	return []changeLabel{viaGRPC, viaKubeconfig, viaCSI}
}

// startLoad starts three callers for each of the sidecar's APIs.
func (s *fixture) startLoad(t *testing.T, seed uint64) *load {
	l := &load{fixture: s}
	for i, key := range rig.Keys("fluid.io/f-load", 9) {
		ways := s.waysToChange(t, key)
		l.callers = append(l.callers, &caller{key: key, change: ways[i%len(ways)]})
	}
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	for i, c := range l.callers {
		group.Go(func() { l.run(ctx, t, c, rand.New(rand.NewPCG(seed, uint64(i)))) })
	}
	l.stop = func() {
		cancel()
		group.Wait()
	}
	t.Cleanup(l.stop)
	return l
}

// tryGetNode returns the Node, or nil if the API server is down or the Node is deleted.
func (l *load) tryGetNode(t *testing.T) *corev1.Node {
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	node, err := l.CoreV1().Nodes().Get(ctx, l.node, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return node
}

func (l *load) run(running context.Context, t *testing.T, c *caller, dice *rand.Rand) {
	// Without the pauses, calls that fail at once would use up the CPU.
	for pace := time.Tick(20 * time.Millisecond); running.Err() == nil; <-pace {
		before := l.tryGetNode(t)
		l.verify(t, c, before)
		// One call in ten is cancelled almost at once.
		deadline := 2 * time.Second
		if dice.IntN(10) == 0 {
			deadline = time.Duration(dice.IntN(8000)) * time.Microsecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), deadline)
		c.wantsLabel = dice.IntN(2) == 0
		c.acknowledgedOn = ""
		if c.change(ctx, c.wantsLabel) == nil {
			c.succeeded.Add(1)
			if before != nil {
				c.acknowledgedOn = before.UID
			}
		}
		cancel()
		c.finished.Add(1)
	}
}

// verify checks that the Node shows the caller's last change, if the sidecar has acknowledged it for this Node.
func (l *load) verify(t *testing.T, c *caller, node *corev1.Node) {
	if node == nil || node.UID != c.acknowledgedOn {
		return
	}
	if !c.wantsLabel && l.faultHasBegun.Load() {
		// An earlier addition that got no answer may arrive after the removal.
		return
	}
	assert.Equal(t, c.wantsLabel, node.Labels[c.key] == "true", "the acknowledged change of %s is lost", c.key)
}

// awaitThreeMore waits until the counter of every caller has gone up by three.
func (l *load) awaitThreeMore(t *testing.T, what string, counter func(*caller) int64) {
	t.Helper()
	goals := map[*caller]int64{}
	for _, c := range l.callers {
		goals[c] = counter(c) + 3
	}
	for c, goal := range goals {
		rig.AwaitAtLeast(t, "the number of "+what+" for "+c.key, goal, func() int64 { return counter(c) })
	}
}

// awaitCalls waits until every caller has finished some more calls, with or without success.
func (l *load) awaitCalls(t *testing.T) {
	l.awaitThreeMore(t, "finished calls", func(c *caller) int64 { return c.finished.Load() })
}

// finish waits until service has resumed for every caller, stops the callers, and checks the Node.
func (l *load) finish(t *testing.T) {
	t.Helper()
	l.awaitThreeMore(t, "successful calls", func(c *caller) int64 { return c.succeeded.Load() })
	l.stop()
	node := l.Node(t, l.node)
	for _, c := range l.callers {
		l.verify(t, c, node)
	}
	require.False(t, l.sidecar.Exited())
}
