package writer

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/internal/policy"
)

const keyA, keyB = "fluid.io/f-a", "fluid.io/f-b"

// scene is a world that has the PVs a and b, and their labels from before nodeward's install.
type scene struct {
	*world
	t *testing.T
}

func stage(t *testing.T, play func(*testing.T, scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := scene{newWorld(0, keyA, keyB), t}
		s.createPV("a", "a", keyA)
		s.createPV("b", "b", keyB)
		s.start()
		defer func() {
			if s.kill(); t.Failed() {
				t.Log(strings.Join(s.story, "\n"))
			}
		}()
		s.then(time.Second, func() {})
		play(t, s)
	})
}

// then does something to the world, and lets that much of the bubble's time pass.
func (s scene) then(duration time.Duration, action func()) {
	s.do(action)
	time.Sleep(duration)
}

func (s scene) mount(pv string, mounted bool) {
	s.then(time.Second, func() { s.setMounted("pod", pv, mounted) })
}

func (s scene) remove(keys ...string) { s.then(time.Second, func() { s.label(removeAll(keys)) }) }

func (s scene) change(changes policy.Changes) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), 20*time.Second)
	defer cancel()
	_, err := s.sidecar.Change(ctx, changes)
	return err
}

func (s scene) requireLabels(keys ...string) {
	s.t.Helper()
	want := map[string]string{}
	for _, key := range keys {
		want[key] = "true"
	}
	s.do(func() { require.Equal(s.t, want, s.node().Labels) })
}

func (s scene) count(event string) (n int) {
	s.do(func() { n = strings.Count(strings.Join(s.events, "\n"), event) })
	return n
}

func TestARepairThatWaitsForItsTurnIsDroppedAfterAnUnmount(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		s.mount("a", true)
		s.then(0, func() { s.latency = 3 * time.Second })
		go func() { assert.NoError(t, s.change(policy.Changes{keyB: new("true")})) }()
		synctest.Wait()
		s.then(0, func() { s.latency = time.Millisecond })
		s.remove(keyA)
		require.Equal(t, Counts{Waiting: 2, Lost: 1, Missing: 1}, s.sidecar.Counts())
		s.mount("a", false)
		s.then(time.Hour, func() {})
		s.requireLabels(keyB)
	})
}

func TestALabelThatGoesWhileItsPVIsUnreadComesBack(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		s.then(0, func() { s.brokenPVs["a"], s.slowPVs["b"] = true, 6*time.Second })
		s.mount("a", true)
		s.mount("b", true)
		s.remove(keyA, keyB)
		s.then(time.Minute, func() {})
		s.requireLabels(keyB)
		require.Equal(t, 1, s.count("LabelNotRestored: Cannot restore label "+keyA+", so new pods may fail to mount its volume. nodeward keeps trying. The cause: nodeward cannot tell"))
		require.Equal(t, 1, s.sidecar.Counts().Missing)

		s.kill()
		s.start()
		s.then(2*time.Minute, func() { clear(s.brokenPVs) })
		s.requireLabels(keyA, keyB)
		require.Zero(t, s.sidecar.Counts().Missing)
	})
}

func TestAMountAfterTheLossBringsNothingBack(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		s.then(0, func() { s.brokenPVs["b"] = true })
		s.mount("b", true)
		s.remove(keyA)
		s.mount("a", true)
		s.then(time.Hour, func() { clear(s.brokenPVs) })
		s.requireLabels(keyB)
		require.Zero(t, s.sidecar.Counts().Missing)
	})
}

func TestAPVThatCannotBeReadAgainCountsAsNotDeleted(t *testing.T) {
	stage(t, func(_ *testing.T, s scene) {
		s.mount("a", true)
		s.mount("b", true)
		s.then(0, func() { s.brokenPVs["a"] = true })
		s.remove(keyA, keyB)
		s.requireLabels(keyA, keyB)
	})
}

func TestARemovalWaitsForAnUnreadPVAndAnAdditionDoesNot(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		s.then(0, func() { s.slowPVs["a"] = 6 * time.Second })
		s.mount("a", true)
		removal := make(chan error, 1)
		go func() { removal <- s.change(policy.Changes{keyA: nil}) }()
		synctest.Wait()
		require.NoError(t, s.change(policy.Changes{keyB: new("true")}))
		require.Empty(t, removal)
		require.ErrorContains(t, <-removal, "in use by pod pod")

		s.then(0, func() { s.brokenPVs["b"] = true })
		s.mount("b", true)
		require.Equal(t, codes.Unavailable, status.Code(s.change(policy.Changes{keyB: nil})))
		// A read that is under way still fails, and a removal would take its error.
		s.then(10*time.Millisecond, func() { clear(s.brokenPVs) })
		require.ErrorContains(t, s.change(policy.Changes{keyB: nil}), "in use by pod pod")
	})
}

func TestNothingIsRemovedOrForgottenWhileTheMountTableCannotBeRead(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		s.then(0, func() { s.tableErr = errors.New("token too long") })
		s.mount("a", true)
		require.ErrorContains(t, s.change(policy.Changes{keyB: nil}), "token too long")
		s.remove(keyA)
		require.Equal(t, 1, s.count("LabelNotRestored"))

		s.then(0, func() { s.tableErr = nil })
		require.NoError(t, s.change(policy.Changes{keyB: nil}))
		s.then(time.Minute, func() {})
		s.requireLabels(keyA)
	})
}

func TestAnotherValueUnderAMountIsALoss(t *testing.T) {
	stage(t, func(_ *testing.T, s scene) {
		s.mount("a", true)
		s.then(time.Second, func() { s.label(policy.Changes{keyA: new("false")}) })
		s.requireLabels(keyA, keyB)

		s.kill()
		s.then(0, func() { s.slowPVs["a"] = time.Second; s.label(policy.Changes{keyA: new("false")}) })
		s.start()
		s.then(time.Minute, func() {})
		s.requireLabels(keyA, keyB)
	})
}

func TestALateAdditionIsWithdrawnForAnHour(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		s.then(0, func() { s.dropPatches = true })
		require.Equal(t, codes.Unavailable, status.Code(s.change(policy.Changes{keyA: new("true")})))
		s.then(0, func() { s.dropPatches = false })
		require.NoError(t, s.change(policy.Changes{keyA: nil}))
		s.kill()
		s.start()
		for _, arrive := range s.late {
			s.then(time.Minute, arrive)
			s.requireLabels(keyB)
		}
		require.Equal(t, 1+maxRetries, s.count("LabelWithdrawn"))

		// Later it is somebody's own, such as that of a driver that has moved back.
		s.then(2*longestDelay, func() {})
		s.then(time.Hour, func() { s.label(policy.Changes{keyA: new("true")}) })
		s.requireLabels(keyA, keyB)
	})
}

func TestARepairThatGetsNoAnswerCountsOnceItArrives(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		s.mount("a", true)
		s.then(0, func() { s.dropPatches = true })
		s.remove(keyA)
		s.then(time.Minute, func() { s.late[0]() })
		require.Equal(t, Counts{Lost: 1, Restored: 1}, s.sidecar.Counts())

		// Also if that is after a restart, with its PV unread.
		s.then(time.Minute, func() { s.label(policy.Changes{keyA: nil}) })
		s.kill()
		s.then(0, func() { s.slowPVs["a"] = 5 * time.Second })
		s.start()
		s.then(time.Second, func() {})
		s.then(time.Minute, func() { s.late[1](); clear(s.slowPVs) })

		s.then(0, func() { s.dropPatches = false; delete(s.pvs, "a") })
		s.mount("a", false)
		s.requireLabels(keyB)
	})
}

func TestALateRepairIsKnownAsOneWhileAnotherPVIsUnread(t *testing.T) {
	stage(t, func(_ *testing.T, s scene) {
		s.mount("a", true)
		s.then(0, func() { s.brokenPVs["b"], s.dropPatches = true, true })
		s.mount("b", true)
		s.remove(keyA)
		s.mount("a", false)
		s.then(time.Minute, func() { s.dropPatches = false })
		s.mount("a", true)
		s.requireLabels(keyB)
		s.mount("a", false)
		s.then(2*longestDelay, func() { s.late[0]() })
		s.then(time.Hour, func() { clear(s.brokenPVs); delete(s.pvs, "a") })
		s.requireLabels(keyB)
	})
}

func TestALabelThatAnotherSetsAfterAnUnstageStays(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		require.NoError(t, s.change(policy.Changes{keyA: new("true")}))
		require.NoError(t, s.change(policy.Changes{keyA: nil}))
		s.then(time.Hour, func() { s.label(policy.Changes{keyA: new("true")}) })
		s.requireLabels(keyA, keyB)
	})
}

func TestALabelThatAnotherClientSetsIsNotTakenForALateAddition(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		s.then(0, func() { s.dropPatches = true })
		require.Error(t, s.change(policy.Changes{keyA: new("true")}))
		s.then(0, func() { s.dropPatches = false })
		require.NoError(t, s.change(policy.Changes{keyA: nil}))
		s.kill()
		s.then(2*longestDelay, func() { s.label(policy.Changes{keyA: new("true")}) })
		s.start()
		s.then(time.Hour, func() {})
		s.requireLabels(keyA, keyB)
	})
}

func TestALabelThatAnotherClientSetsIsNotTakenForALateRepair(t *testing.T) {
	stage(t, func(_ *testing.T, s scene) {
		s.mount("a", true)
		s.then(0, func() { s.dropPatches = true })
		s.remove(keyA)
		s.kill()
		s.then(0, func() {
			s.dropPatches = false
			s.setMounted("pod", "a", false)
			delete(s.pvs, "a")
			s.label(policy.Changes{keyA: new("true")})
		})
		s.start()
		s.then(time.Hour, func() {})
		s.requireLabels(keyA, keyB)
	})
}

func TestRepairBacksOffFromAFight(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		s.mount("a", true)
		s.mount("b", true)
		for range 600 {
			s.remove(keyA)
		}
		require.InDelta(t, 10, s.count("LabelRestored"), 1, "at 1, 2, 4 and so on seconds")
		s.remove(keyA, keyB)
		s.requireLabels(keyB)
		s.then(7*time.Minute, func() {})
		s.requireLabels(keyA, keyB)
	})
}

func TestWithdrawalsBackOffFromAFight(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		s.then(0, func() { s.dropPatches = true })
		require.Error(t, s.change(policy.Changes{keyA: new("true")}))
		s.then(0, func() { s.dropPatches = false })
		require.NoError(t, s.change(policy.Changes{keyA: nil}))
		for range 600 {
			s.then(time.Second, func() { s.late[0]() })
		}
		require.InDelta(t, 10, s.count("LabelWithdrawn"), 1)
	})
}

func TestARestoredLabelStaysForAnotherStagedVolume(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		require.NoError(t, s.sidecar.Stage(t.Context(), "b", []string{keyA}))
		s.mount("a", true)
		s.remove(keyA)
		s.mount("a", false)
		s.then(time.Hour, func() { delete(s.pvs, "a") })
		s.requireLabels(keyA, keyB)
		s.then(time.Hour, func() { delete(s.pvs, "b") })
		s.requireLabels(keyB)
	})
}

func TestAnObstacleIsReportedOnce(t *testing.T) {
	stage(t, func(t *testing.T, s scene) {
		s.mount("a", true)
		s.then(0, func() { s.dropPatches = true })
		s.remove(keyA)
		s.then(10*time.Minute, func() {})
		s.then(10*time.Minute, func() {
			s.dropPatches = false
			s.edit(func(node *corev1.Node) { node.Annotations[policy.MaxLabelsAnnotation] = "1" })
		})
		require.Equal(t, []int{1, 1, 1}, []int{s.count("LabelLost"), s.count("The cause: the API server is unavailable"), s.count("The cause: " + policy.MaxLabelsAnnotation)})
		require.Equal(t, Counts{Lost: 1, Missing: 1}, s.sidecar.Counts())
		s.then(time.Hour, func() { s.reads = 0 })
		s.do(func() { require.InDelta(t, 60, s.reads, 3, "one of its PV each minute") })
	})
}

func TestDamagedStateChangesNoNode(t *testing.T) {
	for name, c := range map[string]struct{ file, data string }{
		"no volumes":       {restoredFile, `{"fluid.io/f-a":[]}`},
		"null volumes":     {restoredFile, `{"fluid.io/f-a":null}`},
		"a nameless PV":    {restoredFile, `{"fluid.io/f-a":[""]}`},
		"half of a file":   {restoredFile, `{"fluid.io/f-a":["gone"],"fluid.io/f-b":7}`},
		"a cut file":       {witnessedFile, `{"a":{"fluid`},
		"a bare record":    {recordsFile, `{"fluid.io/f-a":{"state":"restored"}}`},
		"an unknown state": {recordsFile, `{"fluid.io/f-a":{"state":"restorde","volumes":["gone"]}}`},
	} {
		t.Run(name, func(t *testing.T) {
			stage(t, func(t *testing.T, s scene) {
				s.kill()
				s.disk = fstest.MapFS{c.file: {Data: []byte(`{"format":1,"data":` + c.data + `}`)}}
				s.start()
				s.then(time.Hour, func() {})
				s.requireLabels(keyA, keyB)
				require.Equal(t, 1, s.count("StateDamaged"))
			})
		})
	}
}
