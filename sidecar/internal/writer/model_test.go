package writer

import (
	"context"
	"errors"
	"flag"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/policy"
)

// The model test plays random histories against a real writer in a simulated world. This file generates the histories,
// and promises_test.go checks what the writer does in them.

var (
	firstSeed = flag.Uint64("seed", 0, "seed of the model test's first history")
	histories = flag.Uint64("histories", 2000, "how many histories the model test runs")
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

// A seed fixes the random choices of a history. It does not fix the order of goroutines that run at the same instant,
// so a failure may need several runs to appear again.
func TestThePromisesAreKeptInRandomHistories(t *testing.T) {
	count := *histories
	if testing.Short() {
		count /= 10
	}
	eventsByReason := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		synctest.Test(t, func(t *testing.T) {
			m := newModel(seed)
			m.playHistory()
			require.Empty(t, m.violations, "seed %d:\n%s", seed, strings.Join(m.log, "\n"))
			for _, event := range m.events {
				reason, _, _ := strings.Cut(event, ":")
				eventsByReason[reason]++
			}
		})
	}
	t.Log(eventsByReason)
	if count >= 100 {
		require.Len(t, eventsByReason, 4,
			"the histories must lose, restore, fail to restore and withdraw labels, and do nothing else")
	}
}

// model plays the driver, the kubelet and the other clients of the API server. It sees everything that happens.
type model struct {
	*world
	datasets []*dataset
	// calls are the driver's calls that are in progress.
	calls sync.WaitGroup
	// violations describes each promise that the writer has broken.
	violations []string
}

// dataset is what the model knows about one label and the volumes that need it.
type dataset struct {
	key string
	// pv is the name of the dataset's own PV. referencePV is the name of a PV whose handle refers to that PV.
	pv          string
	referencePV string
	// usesGRPC is true if the driver calls Stage and Unstage for the dataset, instead of Change.
	usesGRPC bool
	// usesSymlinks is true if the driver publishes the dataset by a symbolic link, which makes no mount.
	usesSymlinks bool

	// isLinked is true while a pod uses the dataset through a symbolic link.
	isLinked bool
	// mountsChangedAt is the time of the last mount or unmount.
	mountsChangedAt time.Time
	// callInProgress is true during a driver's call. The kubelet sends one call for a volume at a time.
	callInProgress bool
	// setCallEnd is when the driver's last call to set the label has ended, or will end at the latest.
	setCallEnd time.Time

	expected expectation
	// setAcknowledged is true from when the driver is told that the label is set, until the label disappears or the
	// driver asks to remove it.
	setAcknowledged bool
	// onlyRestored is true while the label is on the Node only because of nodeward's repair.
	onlyRestored bool
	// setDirectly is true from when the driver adds the label without the sidecar, until the label disappears or the
	// driver asks the sidecar to remove it.
	setDirectly bool
}

func newModel(seed uint64) *model {
	m := &model{world: newWorld(seed)}
	for _, name := range []string{"a", "b", "c"} {
		d := &dataset{
			key:          "fluid.io/f-" + name,
			pv:           name,
			referencePV:  name + "-reference",
			usesGRPC:     m.oneIn(2),
			usesSymlinks: m.oneIn(8),
			expected:     mustNotBeAdded,
		}
		m.createPV(d.pv, d.pv, d.key)
		m.createPV(d.referencePV, d.pv, d.key)
		// Some labels were set before nodeward was installed.
		if m.oneIn(3) {
			m.changeLabels(policy.Changes{d.key: new("true")})
			d.expected = mustBePresentWhileMounted
		}
		m.datasets = append(m.datasets, d)
	}
	m.onPatch = m.checkPatch
	m.onChange = m.updateExpectations
	return m
}

// playHistory plays three busy periods. Each is followed by a quiet period that is longer than every backoff.
func (m *model) playHistory() {
	m.startSidecar()
	defer m.killSidecar()
	time.Sleep(time.Second)
	for range 3 {
		m.do(func() { m.faultRate = oneOf(m.world, 0, 0.2, 0.6) })
		m.playBusyPeriod()

		m.do(func() {
			m.faultRate = 0
			m.logf("the faults have ended")
		})
		m.calls.Wait()
		time.Sleep(7 * time.Minute)
		labels := m.sidecar.Labels(context.Background())
		counts := m.sidecar.Counts()
		m.do(func() { m.checkAtRest(labels, counts) })
	}
}

// playBusyPeriod performs at least 16 random actions, and sometimes kills the sidecar between them. The sidecar is
// running again when the period ends.
func (m *model) playBusyPeriod() {
	isDown := false
	for actions := 0; actions < 16 || isDown; actions++ {
		var pause time.Duration
		var roll int
		m.do(func() {
			m.performRandomAction()
			pause = oneOf(m.world, time.Millisecond, 3*time.Millisecond, 20*time.Millisecond,
				400*time.Millisecond, 3*time.Second, 15*time.Second)
			roll = m.random.IntN(16)
		})
		time.Sleep(pause)
		if isDown && roll < 4 {
			// Calls to the stopped sidecar end first, because the kubelet sends one call at a time.
			m.calls.Wait()
			m.do(m.restageWithoutSidecar)
		}
		if isDown && roll < 8 {
			m.startSidecar()
			isDown = false
		} else if !isDown && roll == 0 {
			m.killSidecar()
			isDown = true
		}
	}
}

func (m *model) performRandomAction() {
	d := oneOf(m.world, m.datasets...)
	pod := oneOf(m.world, "pod-1", "pod-2")
	pv := oneOf(m.world, d.pv, d.pv, d.pv, d.referencePV)
	publish := func() { m.setPublished(d, pod, pv, true) }
	actions := []struct {
		weight  int
		perform func()
	}{
		{weight: 4, perform: func() { m.callToSet(d, publish) }},
		{weight: 1, perform: func() { m.callToSet(d, func() {}) }},
		// A second pod, or a tenant's inline volume, makes a mount without a call from the driver.
		{weight: 2, perform: publish},
		{weight: 3, perform: func() {
			m.unpublishAll(d)
			m.callToRemove(d)
		}},
		{weight: 1, perform: func() { m.unpublishAll(d) }},
		{weight: 1, perform: func() { m.callToRemove(d) }},
		{weight: 4, perform: func() { m.changeLabels(policy.Changes{d.key: nil}) }},
		{weight: 1, perform: m.clearNode},
		{weight: 1, perform: func() { m.annotate(policy.AllowedLabelsAnnotation, oneOf(m.world, "*", "*", d.key)) }},
		{weight: 1, perform: func() { m.deletePV(pv) }},
		{weight: 1, perform: func() { m.callWithForeignLabel(d) }},
		{weight: 4, perform: m.deliverLatePatch},
	}
	var choices []func()
	for _, action := range actions {
		for range action.weight {
			choices = append(choices, action.perform)
		}
	}
	perform := oneOf(m.world, choices...)
	perform()
}

// randomTimeout returns how long the driver waits for a call. One call in three gives up almost at once.
func (m *model) randomTimeout() time.Duration {
	return oneOf(m.world, 20*time.Second, 20*time.Second, 100*time.Millisecond)
}

// callToSet has the driver set the label, in the background. onSuccess runs if the driver is told of a success.
func (m *model) callToSet(d *dataset, onSuccess func()) {
	if d.callInProgress {
		return
	}
	timeout := m.randomTimeout()
	m.logf("the driver asks to set %s", d.key)
	d.onlyRestored = false
	d.setCallEnd = time.Now().Add(timeout)
	if d.expected.forbidsAddition() {
		d.expected = mayBeEither
	}
	versionsBefore := len(m.nodeVersions)
	m.startCall(d, timeout, d.setLabel, func(succeeded bool) {
		d.setCallEnd = time.Now()
		if !succeeded {
			return
		}
		// Another client may have removed the label before the answer came.
		if m.wasRemovedSince(versionsBefore, d.key) {
			d.expected = mayBeEither
		} else {
			d.expected = mustBePresentWhileMounted
			d.setAcknowledged = true
		}
		onSuccess()
	})
}

// callToRemove has the driver remove the label, in the background.
func (m *model) callToRemove(d *dataset) {
	if d.callInProgress {
		return
	}
	m.logf("the driver asks to remove %s", d.key)
	d.setAcknowledged = false
	d.setDirectly = false
	m.startCall(d, m.randomTimeout(), d.removeLabel, func(succeeded bool) {
		// Unstage keeps a label that is needed by a mount with an unknown handle, and still succeeds.
		labelWasKept := d.usesGRPC && m.hasLabel(d.key)
		if succeeded && !labelWasKept {
			d.expected = mustBeAbsent
		}
	})
}

// startCall runs send in the background, and then calls onResult while the world is locked.
func (m *model) startCall(
	d *dataset, timeout time.Duration, send func(context.Context, *Writer) error, onResult func(succeeded bool),
) {
	d.callInProgress = true
	sidecar := m.sidecar
	m.calls.Go(func() {
		ctx, cancel := context.WithTimeout(sidecar.ctx, timeout)
		defer cancel()
		err := send(ctx, sidecar.Writer)
		m.do(func() {
			m.logf("the driver's call for %s returns: %v", d.key, err)
			d.callInProgress = false
			// The answer of a sidecar that has been killed never reaches the driver.
			onResult(err == nil && sidecar.ctx.Err() == nil)
		})
	})
}

func (d *dataset) setLabel(ctx context.Context, w *Writer) error {
	if d.usesGRPC {
		return w.Stage(ctx, d.pv, []string{d.key})
	}
	_, err := w.Change(ctx, policy.Changes{d.key: new("true")})
	return err
}

func (d *dataset) removeLabel(ctx context.Context, w *Writer) error {
	if d.usesGRPC {
		return w.Unstage(ctx, d.pv, []string{d.key})
	}
	_, err := w.Change(ctx, policy.Changes{d.key: nil})
	return err
}

// callWithForeignLabel has the driver set the dataset's label together with a label that the driver does not own.
func (m *model) callWithForeignLabel(d *dataset) {
	sidecar := m.sidecar
	m.calls.Go(func() {
		_, err := sidecar.Change(sidecar.ctx, policy.Changes{d.key: new("true"), "zone": new("true")})
		if _, isRefusal := errors.AsType[policy.Refusal](err); !isRefusal {
			m.do(func() { m.violate(d, "4: a call that sets a foreign label was not refused") })
		}
	})
}

// wasRemovedSince reports whether the label was removed in any version of the Node from this index on.
func (m *model) wasRemovedSince(index int, key string) bool {
	for i := index; i < len(m.nodeVersions); i++ {
		if m.nodeVersions[i-1].Labels[key] != "" && m.nodeVersions[i].Labels[key] == "" {
			return true
		}
	}
	return false
}

func (m *model) setPublished(d *dataset, pod, pv string, published bool) {
	if d.usesSymlinks {
		d.isLinked = published
		return
	}
	d.mountsChangedAt = time.Now()
	m.setMounted(pod, pv, published)
}

func (m *model) unpublishAll(d *dataset) {
	for _, pod := range []string{"pod-1", "pod-2"} {
		m.setPublished(d, pod, d.pv, false)
		m.setPublished(d, pod, d.referencePV, false)
	}
}

// restageWithoutSidecar is what Fluid does in policyOnly mode, while no sidecar runs. It unmounts a dataset, removes
// its label, and sets the label again for a new volume that no pod has mounted yet.
func (m *model) restageWithoutSidecar() {
	d := oneOf(m.world, m.datasets...)
	m.logf("the driver removes %s and sets it again, without the sidecar", d.key)
	m.unpublishAll(d)
	m.changeLabels(policy.Changes{d.key: nil})
	if m.oneIn(2) {
		m.deletePV(d.pv)
	}
	m.changeLabels(policy.Changes{d.key: new("true")})
	d.expected = mayBeEither
	d.setDirectly = true
}

// clearNode removes all labels and annotations, as happens when a Node is registered again.
func (m *model) clearNode() {
	m.editNode(func(node *corev1.Node) {
		clear(node.Labels)
		clear(node.Annotations)
	})
}

// deletePV makes a live PV terminate, and removes any other PV completely.
func (m *model) deletePV(name string) {
	m.logf("deleting PV %s", name)
	if m.isLivePV(name) {
		m.pvs[name].DeletionTimestamp = new(metav1.Now())
	} else {
		delete(m.pvs, name)
	}
	m.updateExpectations()
}

func (m *model) deliverLatePatch() {
	if len(m.latePatches) == 0 {
		return
	}
	i := m.random.IntN(len(m.latePatches))
	m.latePatches[i]()
	m.latePatches = slices.Delete(m.latePatches, i, i+1)
}
