package writer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing/fstest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodeward/nodeward/internal/mounttable"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
	"github.com/nodeward/nodeward/sidecar/internal/mountusage"
	"github.com/nodeward/nodeward/sidecar/internal/nodeview"
)

// world is all that lies around a writer: a Node, PVs, mounts and a disk, behind a network that fails.
// It judges nothing: admission, and real mounts, are tested in test/.
type world struct {
	mu   sync.Mutex
	dice *rand.Rand
	// faulty is the share of requests that meet a fault.
	faulty float64
	// latency is that of the other requests. With dropPatches, every patch is late.
	latency     time.Duration
	dropPatches bool
	story       []string
	// onPatch is told of each patch as it is sent. What it returns is told just before that patch applies.
	onPatch func(policy.Changes) (applying func())
	// onChange is told of each change of the Node or the mounts.
	onChange func()

	// history has every version of the Node, the first being "1".
	history []*corev1.Node
	// managers has the field manager that last set each label.
	managers map[string]string
	pvs      map[string]*corev1.PersistentVolume
	// slowPVs says how long a PV's read takes, and brokenPVs whether it then fails.
	slowPVs   map[string]time.Duration
	brokenPVs map[string]bool
	// mounts has the time of each.
	mounts   map[mounttable.Mount]time.Time
	tableErr error
	// late are patches whose sender has been told of an error.
	late    []func()
	changed chan struct{}
	disk    fstest.MapFS
	events  []string
	// reads counts those of the Node and of PVs. With brokenNode, the former fail.
	reads      int
	brokenNode bool

	sidecar *sidecar
}

func newWorld(seed uint64, labels ...string) *world {
	w := &world{
		dice: rand.New(rand.NewPCG(seed, 0)), pvs: map[string]*corev1.PersistentVolume{}, slowPVs: map[string]time.Duration{}, brokenPVs: map[string]bool{},
		mounts: map[mounttable.Mount]time.Time{}, changed: make(chan struct{}), disk: fstest.MapFS{}, latency: 5 * time.Millisecond,
		onPatch: func(policy.Changes) func() { return func() {} }, onChange: func() {},
		managers: map[string]string{},
	}
	w.history = []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "node", ResourceVersion: "1", Labels: map[string]string{}, Annotations: map[string]string{}}}}
	w.label(setAll(labels, "true"))
	return w
}

// do runs what follows under the lock. The methods down to the sidecar's need that.
func (w *world) do(action func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	action()
}

func (w *world) tell(format string, args ...any) {
	w.story = append(w.story, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (w *world) node() *corev1.Node { return w.history[len(w.history)-1] }

func (w *world) has(key string) bool { return w.node().Labels[key] != "" }

func (w *world) announce() {
	w.onChange()
	close(w.changed)
	w.changed = make(chan struct{})
}

// otherManager is the field manager of every client but the sidecar.
const otherManager = "another-client"

// trackManagers fills in the managedFields of the Node's next version, as the API server does: a label
// belongs to the manager that last added it or changed its value.
func (w *world) trackManagers(manager string, next *corev1.Node) {
	fields := map[string][]string{}
	for key, value := range next.Labels {
		if w.node().Labels[key] != value {
			w.managers[key] = manager
		}
		fields[w.managers[key]] = append(fields[w.managers[key]], fmt.Sprintf(`"f:%s":{}`, key))
	}
	next.ManagedFields = nil
	for name, labels := range fields {
		next.ManagedFields = append(next.ManagedFields, metav1.ManagedFieldsEntry{
			Manager:  name,
			FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:labels":{` + strings.Join(labels, ",") + `}}}`),
		})
	}
}

// edit changes the Node as a client other than the sidecar.
func (w *world) edit(change func(*corev1.Node)) { w.editAs(otherManager, change) }

// editAs makes a new version of the Node, unless nothing changes.
func (w *world) editAs(manager string, change func(*corev1.Node)) {
	node := w.node().DeepCopy()
	if change(node); !maps.Equal(node.Labels, w.node().Labels) || !maps.Equal(node.Annotations, w.node().Annotations) {
		w.trackManagers(manager, node)
		node.ResourceVersion = strconv.Itoa(len(w.history) + 1)
		w.history = append(w.history, node)
		w.tell("Node %s: %v %v", node.ResourceVersion, slices.Sorted(maps.Keys(node.Labels)), node.Annotations)
		w.announce()
	}
}

// label changes labels as a client other than the sidecar.
func (w *world) label(changes policy.Changes) { w.labelAs(otherManager, changes) }

func (w *world) labelAs(manager string, changes policy.Changes) {
	w.editAs(manager, func(node *corev1.Node) {
		for key, value := range changes {
			if delete(node.Labels, key); value != nil {
				node.Labels[key] = *value
			}
		}
	})
}

func (w *world) createPV(name, handle, key string) {
	w.pvs[name] = &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: corev1.PersistentVolumeSource{
		CSI: &corev1.CSIPersistentVolumeSource{Driver: settings.FluidDriver, VolumeHandle: handle, VolumeAttributes: map[string]string{"mount_pod_node_selector_key": key}},
	}}}
}

func (w *world) setMounted(pod, pv string, mounted bool) {
	mount := mounttable.Mount{Use: mounttable.Use{Pod: pod, Volume: pv}, Filesystem: "fuse"}
	if _, was := w.mounts[mount]; was == mounted {
		return
	}
	if delete(w.mounts, mount); mounted {
		w.mounts[mount] = time.Now()
	}
	w.tell("%s has %s mounted: %t", pod, pv, mounted)
	w.announce()
}

// trouble returns how long one leg of a request takes, and whether it is lost.
func (w *world) trouble() (time.Duration, bool) {
	if w.dice.Float64() >= w.faulty {
		return w.latency, false
	}
	return []time.Duration{time.Millisecond, 300 * time.Millisecond, 6 * time.Second}[w.dice.IntN(3)], w.dice.IntN(2) == 0
}

// sidecar is one life of the process. It is the API server, the mount table and the disk as that sees them.
type sidecar struct {
	*world
	*Writer
	ctx    context.Context
	cancel context.CancelFunc
	ended  sync.WaitGroup
	// seen is what the mount table held at the last look.
	seen map[mounttable.Mount]time.Time
}

func (w *world) start() {
	s := &sidecar{world: w}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	live, _ := settings.Open("") // The defaults cannot fail.
	view, mounts := nodeview.New(s), mountusage.NewTracker(mountusage.Config{Settings: live, Table: s, GetPV: s.getPV})
	s.Writer = New(Config{Settings: live, View: view, Mounts: mounts, Store: s, Events: s, Patch: s.patch, Permit: s.ctx.Err})
	for _, run := range []func(context.Context){view.Run, mounts.Run, s.Run} {
		s.ended.Go(func() { run(s.ctx) })
	}
	w.do(func() { w.sidecar = s })
}

// kill gives the sidecar no chance to save anything.
func (w *world) kill() {
	w.do(func() { w.sidecar.cancel(); w.tell("kill") })
	w.sidecar.ended.Wait()
}

var errNetwork = apierrors.NewInternalError(errors.New("lost on the way"))

// travel is one leg of a request.
func (s *sidecar) travel(ctx context.Context) error {
	var delay time.Duration
	var lost bool
	s.do(func() { delay, lost = s.trouble() })
	if !sleep(ctx, delay) || lost {
		return errNetwork
	}
	return nil
}

func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (s *sidecar) patch(ctx context.Context, changes policy.Changes, version string) (node *corev1.Node, err error) {
	var applying func()
	var dropped bool
	s.do(func() {
		if ctx.Err() != nil || s.dice.Float64() < s.faulty/10 {
			err = apiserver.Throttled{Until: time.Now().Add(time.Second)}
			return
		}
		s.tell("sending %s", changes.Patch(version))
		applying, dropped = s.onPatch(changes), s.dropPatches
	})
	if err != nil {
		return nil, err
	}
	apply := func() (*corev1.Node, error) {
		if version != "" && version != s.node().ResourceVersion {
			return nil, apierrors.NewConflict(corev1.Resource("nodes"), "node", errors.New("it has changed"))
		}
		if err := policy.NewRules(settings.Default()).Open(s.node()).Admit(changes); err != nil {
			return nil, apierrors.NewForbidden(corev1.Resource("nodes"), "node", err)
		}
		s.tell("applying %s", changes.Patch(version))
		applying()
		s.labelAs(apiserver.FieldManager, changes)
		return s.node().DeepCopy(), nil
	}
	if s.travel(ctx) != nil || dropped {
		s.do(func() { s.late = append(s.late, func() { _, _ = apply() }) }) // Nobody hears the answer.
		return nil, errNetwork
	}
	s.do(func() { node, err = apply() })
	if lost := s.travel(ctx); lost != nil {
		return nil, lost
	}
	return node, err
}

func (s *sidecar) Node(ctx context.Context) (node *corev1.Node, err error) {
	s.do(func() {
		s.reads++
		if node = s.node().DeepCopy(); s.brokenNode {
			err = errNetwork
		}
	})
	return node, cmp.Or(s.travel(ctx), err)
}

// WatchNode starts from a cache that may be far behind, lags, and breaks.
func (s *sidecar) WatchNode(ctx context.Context, _ time.Duration) (watch.Interface, error) {
	var next int
	s.do(func() { next = max(len(s.history)-1-s.dice.IntN(3), 0) })
	events := make(chan watch.Event)
	s.ended.Go(func() {
		defer close(events)
		for ctx.Err() == nil {
			var pending []*corev1.Node
			var changed <-chan struct{}
			s.do(func() { pending, changed, next = s.history[next:], s.changed, len(s.history) })
			for _, node := range pending {
				if s.travel(ctx) != nil {
					return
				}
				select {
				case events <- watch.Event{Type: watch.Modified, Object: node.DeepCopy()}:
				case <-ctx.Done():
				}
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	})
	return watch.NewProxyWatcher(events), nil
}

func (s *sidecar) getPV(ctx context.Context, name string) (pv *corev1.PersistentVolume, err error) {
	var delay time.Duration
	s.do(func() {
		s.reads++
		if pv, delay = s.pvs[name].DeepCopy(), s.slowPVs[name]; s.brokenPVs[name] {
			err = errNetwork
		} else if pv == nil {
			err = apierrors.NewNotFound(corev1.Resource("persistentvolumes"), name)
		}
	})
	if lost := s.travel(ctx); lost != nil || !sleep(ctx, delay) {
		return nil, errNetwork
	}
	return pv, err
}

func (s *sidecar) Read() (mounts []mounttable.Mount, visible bool, err error) {
	s.do(func() {
		if err = s.tableErr; err == nil {
			mounts = slices.Collect(maps.Keys(s.mounts))
		}
	})
	return mounts, err == nil, err
}

func (s *sidecar) Changed() (changed bool) {
	s.do(func() { changed, s.seen = !maps.Equal(s.seen, s.mounts), maps.Clone(s.mounts) })
	return changed
}

func (s *sidecar) Watch(ctx context.Context, changed func()) {
	for ctx.Err() == nil {
		var next <-chan struct{}
		s.do(func() { next = s.changed })
		changed()
		select {
		case <-next:
			sleep(ctx, 200*time.Millisecond)
		case <-ctx.Done():
		}
	}
}

func (s *sidecar) Open(name string) (fs.File, error) { return s.disk.Open(name) }

func (s *sidecar) Put(name string, data []byte) error {
	s.do(func() {
		if s.ctx.Err() == nil {
			s.disk[name] = &fstest.MapFile{Data: data}
		}
	})
	return nil
}

func (s *sidecar) Delete(name string) { delete(s.disk, name) }

func (s *sidecar) Warn(reason, message string) {
	s.do(func() { s.events = append(s.events, reason+": "+message); s.tell("%s: %.100s", reason, message) })
}

func (s *sidecar) Inform(reason, message string) { s.Warn(reason, message) }
