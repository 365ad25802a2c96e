package writer

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/internal/policy"
)

const (
	keyA = "fluid.io/f-a"
	keyB = "fluid.io/f-b"
	keyC = "fluid.io/f-c"
	keyD = "fluid.io/f-d"
)

// scenario is a world for a test with fixed steps. It starts with a running sidecar, the PVs "a" and "b", and their
// labels keyA and keyB, which were set before nodeward was installed. Nothing is mounted.
type scenario struct {
	*world
	t *testing.T
}

// runScenario runs the test with synctest's clock, so sleeping for an hour takes no real time.
func runScenario(t *testing.T, test func(*testing.T, scenario)) {
	synctest.Test(t, func(t *testing.T) {
		s := scenario{world: newWorld(0, keyA, keyB), t: t}
		s.createPV("a", "a", keyA)
		s.createPV("b", "b", keyB)
		s.startSidecar()
		defer func() {
			s.killSidecar()
			if t.Failed() {
				t.Log(strings.Join(s.log, "\n"))
			}
		}()
		time.Sleep(time.Second)
		test(t, s)
	})
}

// doAndLetReact changes the world, and gives the sidecar a second to react.
func (s scenario) doAndLetReact(action func()) {
	s.do(action)
	time.Sleep(time.Second)
}

func (s scenario) mount(pv string) {
	s.doAndLetReact(func() { s.setMounted("pod", pv, true) })
}

func (s scenario) unmountA() {
	s.doAndLetReact(func() { s.setMounted("pod", "a", false) })
}

func (s scenario) anotherClientRemoves(keys ...string) {
	s.doAndLetReact(func() { s.changeLabels(removeAll(keys)) })
}

// allowOnly restricts the Node, so that no label but this one may be added.
func (s scenario) allowOnly(key string) {
	s.doAndLetReact(func() { s.annotate(policy.AllowedLabelsAnnotation, key) })
}

func (s scenario) driverSets(key string) error {
	return s.driverChanges(policy.Changes{key: new("true")})
}

func (s scenario) driverRemoves(key string) error {
	return s.driverChanges(policy.Changes{key: nil})
}

func (s scenario) driverChanges(changes policy.Changes) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), 20*time.Second)
	defer cancel()
	_, err := s.sidecar.Change(ctx, changes)
	return err
}

// requireLabels requires that the Node has these labels and no others.
func (s scenario) requireLabels(keys ...string) {
	s.t.Helper()
	want := map[string]string{}
	for _, key := range keys {
		want[key] = "true"
	}
	s.do(func() { require.Equal(s.t, want, s.node().Labels) })
}

// countEvents returns how often the text appears in the reasons and messages of the Events.
func (s scenario) countEvents(text string) (count int) {
	s.do(func() { count = strings.Count(strings.Join(s.events, "\n"), text) })
	return count
}
