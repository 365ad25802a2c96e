package writer

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nodeward/nodeward/internal/policy"
)

func TestAQueuedRepairIsDroppedAfterAnUnmount(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		s.mount("a")
		s.do(func() { s.latency = 3 * time.Second })
		go func() { assert.NoError(t, s.driverSets(keyB)) }()
		synctest.Wait()
		s.do(func() { s.latency = time.Millisecond })
		s.anotherClientRemoves(keyA)
		require.Equal(t, Counts{Waiting: 2, Lost: 1, Missing: 1}, s.sidecar.Counts())
		s.unmountA()
		time.Sleep(time.Hour)
		s.requireLabels(keyB)
	})
}

func TestALabelThatIsLostWhileItsPVIsUnreadIsRestored(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		s.do(func() {
			s.unreadablePVs["a"] = true
			s.slowPVs["b"] = 6 * time.Second
		})
		s.mount("a")
		s.mount("b")
		s.anotherClientRemoves(keyA, keyB)
		time.Sleep(time.Minute)
		s.requireLabels(keyB)
		require.Equal(t, 1, s.countEvents("LabelNotRestored: Cannot restore label "+keyA+
			", so new pods may fail to mount its volume. nodeward keeps trying. The cause: nodeward cannot tell"))
		require.Equal(t, 1, s.sidecar.Counts().Missing)

		s.killSidecar()
		s.startSidecar()
		s.do(func() { clear(s.unreadablePVs) })
		time.Sleep(2 * time.Minute)
		s.requireLabels(keyA, keyB)
		require.Zero(t, s.sidecar.Counts().Missing)
	})
}

func TestAMountAfterTheLossDoesNotRestoreTheLabel(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		s.do(func() { s.unreadablePVs["b"] = true })
		s.mount("b")
		s.anotherClientRemoves(keyA)
		s.mount("a")
		s.do(func() { clear(s.unreadablePVs) })
		time.Sleep(time.Hour)
		s.requireLabels(keyB)
		require.Zero(t, s.sidecar.Counts().Missing)
	})
}

func TestAPVThatCannotBeReadAgainCountsAsNotDeleted(t *testing.T) {
	runScenario(t, func(_ *testing.T, s scenario) {
		s.mount("a")
		s.mount("b")
		s.do(func() { s.unreadablePVs["a"] = true })
		s.anotherClientRemoves(keyA, keyB)
		s.requireLabels(keyA, keyB)
	})
}

func TestARemovalWaitsForAnUnreadPVAndAnAdditionDoesNot(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		s.do(func() { s.slowPVs["a"] = 6 * time.Second })
		s.mount("a")
		removal := make(chan error, 1)
		go func() { removal <- s.driverRemoves(keyA) }()
		synctest.Wait()
		require.NoError(t, s.driverSets(keyB))
		require.Empty(t, removal)
		require.ErrorContains(t, <-removal, "in use by pod pod")

		s.do(func() { s.unreadablePVs["b"] = true })
		s.mount("b")
		require.Equal(t, codes.Unavailable, status.Code(s.driverRemoves(keyB)))
		// A read that has already started still fails. Wait for its end, or the removal would get its error.
		s.do(func() { clear(s.unreadablePVs) })
		time.Sleep(10 * time.Millisecond)
		require.ErrorContains(t, s.driverRemoves(keyB), "in use by pod pod")
	})
}

func TestNothingIsRemovedOrForgottenWhileTheMountTableCannotBeRead(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		s.do(func() { s.mountTableErr = errors.New("token too long") })
		s.mount("a")
		require.ErrorContains(t, s.driverRemoves(keyB), "token too long")
		s.anotherClientRemoves(keyA)
		require.Equal(t, 1, s.countEvents("LabelNotRestored"))

		s.do(func() { s.mountTableErr = nil })
		require.NoError(t, s.driverRemoves(keyB))
		time.Sleep(time.Minute)
		s.requireLabels(keyA)
	})
}

func TestALostLabelIsRestoredOnceTheMountTableCanBeReadAgain(t *testing.T) {
	runScenario(t, func(_ *testing.T, s scenario) {
		s.do(func() { s.mountTableErr = errors.New("too many open files") })
		s.mount("a")
		s.anotherClientRemoves(keyA)

		// Neither a call nor a change of the mounts makes the sidecar read the table.
		s.do(func() { s.mountTableErr = nil })
		time.Sleep(2 * time.Minute)
		s.requireLabels(keyA, keyB)
	})
}

func TestAChangedValueCountsAsALossWhileTheVolumeIsMounted(t *testing.T) {
	runScenario(t, func(_ *testing.T, s scenario) {
		s.mount("a")
		s.do(func() { s.changeLabels(policy.Changes{keyA: new("false")}) })
		time.Sleep(time.Second)
		s.requireLabels(keyA, keyB)

		s.killSidecar()
		s.do(func() {
			s.slowPVs["a"] = time.Second
			s.changeLabels(policy.Changes{keyA: new("false")})
		})
		s.startSidecar()
		time.Sleep(time.Minute)
		s.requireLabels(keyA, keyB)
	})
}

func TestALateAdditionIsWithdrawnForAnHour(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		s.do(func() { s.dropPatches = true })
		require.Equal(t, codes.Unavailable, status.Code(s.driverSets(keyA)))
		s.do(func() { s.dropPatches = false })
		require.NoError(t, s.driverRemoves(keyA))
		s.killSidecar()
		s.startSidecar()
		for _, arrive := range s.latePatches {
			s.do(arrive)
			time.Sleep(time.Minute)
			s.requireLabels(keyB)
		}
		require.Equal(t, 1+maxRetries, s.countEvents("LabelWithdrawn"))

		// After that hour the label belongs to whoever sets it, such as a driver that has stopped using the sidecar.
		time.Sleep(2 * longestDelay)
		s.do(func() { s.changeLabels(policy.Changes{keyA: new("true")}) })
		time.Sleep(time.Hour)
		s.requireLabels(keyA, keyB)
	})
}

func TestARepairThatGetsNoAnswerCountsOnceItArrives(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		s.mount("a")
		s.do(func() { s.dropPatches = true })
		s.anotherClientRemoves(keyA)
		s.do(func() { s.latePatches[0]() })
		time.Sleep(time.Minute)
		require.Equal(t, Counts{Lost: 1, Restored: 1}, s.sidecar.Counts())

		// The repair also counts if it arrives after a restart, while the PV is still unread.
		s.do(func() { s.changeLabels(policy.Changes{keyA: nil}) })
		time.Sleep(time.Minute)
		s.killSidecar()
		s.do(func() { s.slowPVs["a"] = 5 * time.Second })
		s.startSidecar()
		time.Sleep(time.Second)
		s.do(func() {
			s.latePatches[1]()
			clear(s.slowPVs)
		})
		time.Sleep(time.Minute)

		s.do(func() {
			s.dropPatches = false
			delete(s.pvs, "a")
		})
		s.unmountA()
		s.requireLabels(keyB)
	})
}

func TestALateRepairIsRecognizedWhileAnotherPVIsUnread(t *testing.T) {
	runScenario(t, func(_ *testing.T, s scenario) {
		s.mount("a")
		s.do(func() {
			s.unreadablePVs["b"] = true
			s.dropPatches = true
		})
		s.mount("b")
		s.anotherClientRemoves(keyA)
		s.unmountA()
		s.do(func() { s.dropPatches = false })
		time.Sleep(time.Minute)
		s.mount("a")
		s.requireLabels(keyB)
		s.unmountA()
		s.do(func() { s.latePatches[0]() })
		time.Sleep(2 * longestDelay)
		s.do(func() {
			clear(s.unreadablePVs)
			delete(s.pvs, "a")
		})
		time.Sleep(time.Hour)
		s.requireLabels(keyB)
	})
}

func TestALabelThatAnotherClientSetsAfterAnUnstageStays(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		require.NoError(t, s.driverSets(keyA))
		require.NoError(t, s.driverRemoves(keyA))
		s.do(func() { s.changeLabels(policy.Changes{keyA: new("true")}) })
		time.Sleep(time.Hour)
		s.requireLabels(keyA, keyB)
	})
}

func TestALabelThatAnotherClientSetsIsNotTakenForALateAddition(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		s.do(func() { s.dropPatches = true })
		require.Error(t, s.driverSets(keyA))
		s.do(func() { s.dropPatches = false })
		require.NoError(t, s.driverRemoves(keyA))
		s.killSidecar()
		s.do(func() { s.changeLabels(policy.Changes{keyA: new("true")}) })
		time.Sleep(2 * longestDelay)
		s.startSidecar()
		time.Sleep(time.Hour)
		s.requireLabels(keyA, keyB)
	})
}

func TestALabelThatAnotherClientSetsIsNotTakenForALateRepair(t *testing.T) {
	runScenario(t, func(_ *testing.T, s scenario) {
		s.mount("a")
		s.do(func() { s.dropPatches = true })
		s.anotherClientRemoves(keyA)
		s.killSidecar()
		s.do(func() {
			s.dropPatches = false
			s.setMounted("pod", "a", false)
			delete(s.pvs, "a")
			s.changeLabels(policy.Changes{keyA: new("true")})
		})
		s.startSidecar()
		time.Sleep(time.Hour)
		s.requireLabels(keyA, keyB)
	})
}

func TestRepairsSlowDownIfAnotherClientKeepsRemovingTheLabel(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		s.mount("a")
		s.mount("b")
		for range 600 {
			s.anotherClientRemoves(keyA)
		}
		require.InDelta(t, 10, s.countEvents("LabelRestored"), 1, "the pauses must be 1, 2, 4 and so on seconds")
		s.anotherClientRemoves(keyA, keyB)
		s.requireLabels(keyB)
		time.Sleep(7 * time.Minute)
		s.requireLabels(keyA, keyB)
	})
}

func TestWithdrawalsSlowDownIfTheLabelKeepsComingBack(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		s.do(func() { s.dropPatches = true })
		require.Error(t, s.driverSets(keyA))
		s.do(func() { s.dropPatches = false })
		require.NoError(t, s.driverRemoves(keyA))
		for range 600 {
			s.do(func() { s.latePatches[0]() })
			time.Sleep(time.Second)
		}
		require.InDelta(t, 10, s.countEvents("LabelWithdrawn"), 1)
	})
}

func TestARestoredLabelStaysForAnotherStagedVolume(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		require.NoError(t, s.sidecar.Stage(t.Context(), "b", []string{keyA}))
		s.mount("a")
		s.anotherClientRemoves(keyA)
		s.unmountA()
		s.do(func() { delete(s.pvs, "a") })
		time.Sleep(time.Hour)
		s.requireLabels(keyA, keyB)
		s.do(func() { delete(s.pvs, "b") })
		time.Sleep(time.Hour)
		s.requireLabels(keyB)
	})
}

func TestAnObstacleIsReportedOnce(t *testing.T) {
	runScenario(t, func(t *testing.T, s scenario) {
		s.mount("a")
		s.do(func() { s.dropPatches = true })
		s.anotherClientRemoves(keyA)
		time.Sleep(10 * time.Minute)
		s.do(func() {
			s.dropPatches = false
			s.annotate(policy.MaxLabelsAnnotation, "1")
		})
		time.Sleep(10 * time.Minute)
		require.Equal(t, 1, s.countEvents("LabelLost"))
		require.Equal(t, 1, s.countEvents("The cause: the API server is unavailable"))
		require.Equal(t, 1, s.countEvents("The cause: "+policy.MaxLabelsAnnotation))
		require.Equal(t, Counts{Lost: 1, Missing: 1}, s.sidecar.Counts())
		s.do(func() { s.reads = 0 })
		time.Sleep(time.Hour)
		s.do(func() { require.InDelta(t, 60, s.reads, 3, "the label's PV must be read once a minute") })
	})
}
