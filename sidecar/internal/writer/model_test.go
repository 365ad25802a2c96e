package writer

import (
	"context"
	"errors"
	"flag"
	"fmt"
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

var (
	firstSeed = flag.Uint64("seed", 0, "seed of the model test's first history")
	histories = flag.Uint64("histories", 2000, "how many histories the model test runs")
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

// claim is what the promises say of a label.
type claim int

const (
	// open: they leave both outcomes.
	open claim = iota
	// owed: it must be there while a volume of its is mounted.
	owed
	// barred: nodeward must not add it.
	barred
	// unstaged: nor may it stay.
	unstaged
)

// dataset is one label, with its own PV and a reference PV, as an observer who sees everything knows it.
type dataset struct {
	key   string
	pvs   [2]string
	grpc  bool
	claim claim
	// symlinked datasets make no mount. linked is true while a pod uses one.
	symlinked, linked bool
	// busy is true while a driver's call is under way: the kubelet sends one at a time.
	busy bool
	// setUntil is when the last set has ended, or will at the latest. moved is the time of the last mount or unmount.
	setUntil, moved time.Time
	// untouched is true from an acknowledged set until the label goes, or a driver asks for that.
	untouched bool
	// onlyRestored is true while the label is on the Node by nodeward's repair alone.
	onlyRestored bool
	// setDirectly is true from when the driver adds the label without the sidecar until the label goes,
	// or the driver asks the sidecar to remove it.
	setDirectly bool
}

type model struct {
	*world
	datasets []*dataset
	calls    sync.WaitGroup
	broken   []string
}

func (m *model) breach(d *dataset, promise string) {
	m.broken = append(m.broken, d.key+": "+promise)
	m.tell("BROKEN: %s: %s", d.key, promise)
}

// mounted reports whether a volume of the dataset's is, and has been for longer than an instant.
func (m *model) mounted(d *dataset, counts func(pv string) bool) (now, lasting bool) {
	for mount, since := range m.mounts {
		if slices.Contains(d.pvs[:], mount.Volume) && counts(mount.Volume) {
			now, lasting = true, lasting || time.Now().After(since)
		}
	}
	return now, lasting
}

func anyPV(string) bool { return true }

func (m *model) exists(pv string) bool { return m.pvs[pv] != nil }

func (m *model) live(pv string) bool {
	alive := func(name string) bool { return m.exists(name) && m.pvs[name].DeletionTimestamp == nil }
	return alive(pv) && alive(m.pvs[pv].Spec.CSI.VolumeHandle)
}

// onChange lets go of a label that is away while no live volume needs it.
func (m *model) onChange() {
	for _, d := range m.datasets {
		if needed, _ := m.mounted(d, m.live); !m.has(d.key) {
			d.setDirectly = false
			if d.untouched, d.onlyRestored = false, false; d.claim == owed && !needed {
				d.claim = open
			}
		} else if d.claim == barred {
			d.claim = open // By a late patch of a set that was never acknowledged.
		} else if d.claim == owed && !needed && m.mayLookAway(d.key) {
			d.claim = open // The sidecar may forget it.
		}
	}
}

// mayLookAway reports whether the sidecar sees the Node without the label, or has such a version still to come.
func (m *model) mayLookAway(key string) bool {
	seen, _ := m.sidecar.config.View.Current()
	from := 0
	if seen != nil {
		from = slices.IndexFunc(m.history, func(node *corev1.Node) bool { return node.ResourceVersion == seen.ResourceVersion })
	}
	return slices.ContainsFunc(m.history[from:], func(node *corev1.Node) bool { return node.Labels[key] == "" })
}

// onPatch checks what must hold at every moment.
func (m *model) onPatch(changes policy.Changes) (applying func()) {
	var repairs, removals []*dataset
	for _, d := range m.datasets {
		value, named := changes[d.key]
		mounted, _ := m.mounted(d, anyPV)
		switch _, lasting := m.mounted(d, m.exists); {
		case !named:
		case value != nil && d.claim >= barred:
			m.breach(d, "2 and 4: it was sent although it had been removed or forgotten")
		case value != nil && time.Now().After(d.setUntil) && !mounted && time.Now().After(d.moved):
			m.breach(d, "2 and 4: it was restored with nothing mounted")
		case value != nil && time.Now().After(d.setUntil):
			repairs = append(repairs, d)
		case value == nil && lasting:
			m.breach(d, "3: its removal was sent under a mount")
		case value == nil:
			removals = append(removals, d)
		}
	}
	sent := time.Now()
	return func() {
		for _, d := range repairs {
			// If a driver has set the label meanwhile, nobody who missed its loss can tell whose it is.
			d.onlyRestored = d.onlyRestored || !m.has(d.key) && sent.After(d.setUntil) && !d.untouched && d.claim != unstaged
		}
		for _, d := range removals {
			if d.untouched {
				m.breach(d, "nodeward removed it after its set was acknowledged")
			}
			if d.setDirectly {
				m.breach(d, "3: nodeward removed it although another client was the last to set it")
			}
		}
	}
}

// call has the driver set or remove the label, in the background.
func (m *model) call(d *dataset, set bool, acknowledged func()) {
	if d.busy {
		return
	}
	s, patience := m.sidecar, []time.Duration{20 * time.Second, 20 * time.Second, 100 * time.Millisecond}[m.dice.IntN(3)]
	m.tell("the driver asks for %s: %t", d.key, set)
	if d.busy = true; !set {
		d.untouched = false
		d.setDirectly = false
	} else if d.onlyRestored, d.setUntil = false, time.Now().Add(patience); d.claim >= barred {
		d.claim = open
	}
	asked := len(m.history)
	m.calls.Go(func() {
		ctx, cancel := context.WithTimeout(s.ctx, patience)
		defer cancel()
		var err error
		switch keys := []string{d.key}; {
		case d.grpc && set:
			err = s.Stage(ctx, d.pvs[0], keys)
		case d.grpc:
			err = s.Unstage(ctx, d.pvs[0], keys)
		case set:
			_, err = s.Change(ctx, setAll(keys, "true"))
		default:
			_, err = s.Change(ctx, removeAll(keys))
		}
		m.do(func() {
			m.tell("the driver hears of %s: %v", d.key, err)
			if d.busy = false; set {
				d.setUntil = time.Now()
			}
			switch {
			case err != nil || s.ctx.Err() != nil:
			case set:
				// Someone may have removed it before the answer came.
				if m.wentSince(asked, d.key) {
					d.claim = open
				} else {
					d.claim, d.untouched = owed, true
				}
				acknowledged()
			// An unstage leaves a label that a mount needs whose handle is unknown.
			case !d.grpc || !m.has(d.key):
				d.claim = unstaged
			}
		})
	})
}

func (m *model) wentSince(version int, key string) bool {
	for i := version; i < len(m.history); i++ {
		if m.history[i-1].Labels[key] != "" && m.history[i].Labels[key] == "" {
			return true
		}
	}
	return false
}

func (m *model) publish(d *dataset, pod string, pv int, published bool) {
	if d.symlinked {
		d.linked = published
	} else {
		d.moved = time.Now()
		m.setMounted(pod, d.pvs[pv], published)
	}
}

// stageDirectly is what Fluid does in policyOnly mode, while no sidecar runs. It unmounts a dataset, removes its
// label, and sets the label again for a new volume that no pod has mounted yet.
func (m *model) stageDirectly() {
	d := m.datasets[m.dice.IntN(len(m.datasets))]
	m.tell("the driver removes %s and sets it again, without the sidecar", d.key)
	m.unpublishAll(d)
	m.label(policy.Changes{d.key: nil})
	if m.dice.IntN(2) == 0 {
		m.deletePV(d.pvs[0])
	}
	m.label(policy.Changes{d.key: new("true")})
	d.claim = open
	d.setDirectly = true
}

func (m *model) unpublishAll(d *dataset) {
	for i := range 4 {
		m.publish(d, fmt.Sprint("pod-", 1+i/2), i%2, false)
	}
}

// act does one thing at random.
func (m *model) act() {
	d, pod, pv := m.datasets[m.dice.IntN(len(m.datasets))], []string{"pod-1", "pod-2"}[m.dice.IntN(2)], m.dice.IntN(4)/3
	switch n := m.dice.IntN(24); {
	case n < 4:
		m.call(d, true, func() { m.publish(d, pod, pv, true) })
	case n < 5:
		m.call(d, true, func() {})
	case n < 7: // A second pod, or a tenant's inline volume.
		m.publish(d, pod, pv, true)
	case n < 11:
		m.unpublishAll(d)
		if n < 10 {
			m.call(d, false, nil)
		}
	case n < 12:
		m.call(d, false, nil)
	case n < 16:
		m.label(policy.Changes{d.key: nil})
	case n < 17:
		m.edit(func(node *corev1.Node) { clear(node.Labels); clear(node.Annotations) })
	case n < 18:
		allowed := []string{"*", "*", d.key}[m.dice.IntN(3)]
		m.edit(func(node *corev1.Node) { node.Annotations[policy.AllowedLabelsAnnotation] = allowed })
	case n < 19:
		m.deletePV(d.pvs[pv])
	case n < 20:
		s := m.sidecar
		m.calls.Go(func() {
			if _, err := s.Change(s.ctx, policy.Changes{d.key: new("true"), "zone": new("true")}); !errors.As(err, new(policy.Refusal)) {
				m.do(func() { m.breach(d, "4: a call that names a foreign label was not refused") })
			}
		})
	case len(m.late) > 0:
		i := m.dice.IntN(len(m.late))
		m.late[i]()
		m.late = slices.Delete(m.late, i, i+1)
	}
}

func (m *model) deletePV(name string) {
	if m.tell("deleting PV %s", name); m.live(name) {
		m.pvs[name].DeletionTimestamp = new(metav1.Now())
	} else {
		delete(m.pvs, name)
	}
	m.onChange()
}

// checkAtRest checks what must hold once the faults have ended.
func (m *model) checkAtRest(labels []Label, counts Counts) {
	missing := 0
	for _, d := range m.datasets {
		mounted, _ := m.mounted(d, anyPV)
		needed, _ := m.mounted(d, m.live)
		refused := policy.NewRules(m.sidecar.config.Settings.Get()).Open(m.node()).Admit(policy.Changes{d.key: new("true")}) != nil
		reported := slices.ContainsFunc(m.events, func(e string) bool { return strings.HasPrefix(e, "LabelNotRestored: Cannot restore label "+d.key) })
		idle := slices.ContainsFunc(labels, func(l Label) bool { return l.Key == d.key && l.Idle })
		known, _ := m.mounted(d, m.exists)
		switch {
		case d.claim == owed && needed && !m.has(d.key):
			if missing++; !refused || !reported || counts.Missing < missing {
				m.breach(d, "1: it is missing under a mount, with no restriction or with no alarm")
			}
		case d.claim == unstaged && m.has(d.key) && !mounted:
			m.breach(d, "2: it is back after its removal")
		case d.onlyRestored && !mounted && !m.live(d.pvs[0]):
			m.breach(d, "3: it has outlived its volumes")
		case idle && (known || d.linked):
			m.breach(d, "5: it is called idle while in use")
		case d.claim == open && !m.has(d.key) && !mounted:
			d.claim = barred
		}
	}
}

func newModel(seed uint64) *model {
	m := &model{world: newWorld(seed)}
	for _, name := range []string{"a", "b", "c"} {
		d := &dataset{key: "fluid.io/f-" + name, pvs: [2]string{name, name + "-reference"}, grpc: m.dice.IntN(2) == 0, symlinked: m.dice.IntN(8) == 0, claim: barred}
		for _, pv := range d.pvs {
			m.createPV(pv, name, d.key)
		}
		// Some are from before nodeward's install.
		if m.dice.IntN(3) == 0 {
			m.label(policy.Changes{d.key: new("true")})
			d.claim = owed
		}
		m.datasets = append(m.datasets, d)
	}
	m.world.onPatch, m.world.onChange = m.onPatch, m.onChange
	return m
}

// play runs three storms, each followed by a calm that is longer than every backoff.
func (m *model) play() {
	m.start()
	defer m.kill()
	time.Sleep(time.Second)
	pauses := []time.Duration{time.Millisecond, 3 * time.Millisecond, 20 * time.Millisecond, 400 * time.Millisecond, 3 * time.Second, 15 * time.Second}
	for range 3 {
		m.do(func() { m.faulty = []float64{0, 0.2, 0.6}[m.dice.IntN(3)] })
		for down, step := false, 0; step < 16 || down; step++ {
			var pause time.Duration
			var roll int
			m.do(func() { m.act(); pause, roll = pauses[m.dice.IntN(len(pauses))], m.dice.IntN(16) })
			time.Sleep(pause)
			if down && roll < 4 {
				// Calls to the stopped sidecar end first, because the kubelet sends one call at a time.
				m.calls.Wait()
				m.do(m.stageDirectly)
			}
			if down && roll < 8 {
				m.start()
				down = false
			} else if !down && roll == 0 {
				m.kill()
				down = true
			}
		}
		m.do(func() { m.faulty = 0; m.tell("calm") })
		m.calls.Wait()
		time.Sleep(7 * time.Minute)
		labels, counts := m.sidecar.Labels(context.Background()), m.sidecar.Counts()
		m.do(func() { m.checkAtRest(labels, counts) })
	}
}

// The seed fixes what happens, though not the order of what happens in one instant.
func TestThePromisesHoldInRandomHistories(t *testing.T) {
	reasons, count := map[string]int{}, *histories
	if testing.Short() {
		count /= 10
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		synctest.Test(t, func(t *testing.T) {
			m := newModel(seed)
			m.play()
			require.Empty(t, m.broken, "seed %d:\n%s", seed, strings.Join(m.story, "\n"))
			for _, event := range m.events {
				reason, _, _ := strings.Cut(event, ":")
				reasons[reason]++
			}
		})
	}
	t.Log(reasons)
	if count >= 100 {
		require.Len(t, reasons, 4, "the histories must lose, restore, fail to restore and withdraw labels, and do nothing else")
	}
}
