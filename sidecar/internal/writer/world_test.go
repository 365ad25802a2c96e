package writer

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing/fstest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/mounttable"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
)

// otherManager is the field manager of every client but the sidecar.
const otherManager = "another-client"

// world simulates everything around a writer: a Node, PVs, mounts and a disk, behind a network that can fail. The tests
// under test/ use real admission and real mounts.
//
// While a sidecar is running, the fields and the methods in this file must be used inside a call of do.
type world struct {
	mu     sync.Mutex
	random *rand.Rand
	// log describes everything that has happened, and is printed if a test fails.
	log []string
	// sidecar is the process that was started last.
	sidecar *process

	// nodeVersions has every version of the Node. The first has the resource version "1".
	nodeVersions []*corev1.Node
	// managers has the field manager that last set each label.
	managers map[string]string
	pvs      map[string]*corev1.PersistentVolume
	// mounts has the time at which each mount was made.
	mounts map[mounttable.Mount]time.Time
	disk   fstest.MapFS
	// changed is closed, and replaced, at each change of the Node or the mounts.
	changed chan struct{}

	// faultRate is the share of messages on the network that are delayed or lost.
	faultRate float64
	// latency is how long each of the other messages takes.
	latency time.Duration
	// dropPatches makes every patch fail, and puts the patch into latePatches.
	dropPatches bool
	// latePatches has a function for each patch that was lost on its way. The function makes the patch arrive.
	latePatches []func()
	// slowPVs says how much longer the read of a PV takes.
	slowPVs map[string]time.Duration
	// unreadablePVs has the PVs whose reads fail.
	unreadablePVs  map[string]bool
	unreadableNode bool
	mountTableErr  error
	// deniedByWebhook is a label that the API server refuses to change, although the sidecar's rules allow it.
	deniedByWebhook string

	// events has the Events that the sidecar has sent, as "Reason: message".
	events []string
	// reads counts the sidecar's reads of the Node and of PVs.
	reads int
	// onPatch is called when a patch is sent. The function that it returns is called just before the patch is applied.
	onPatch func(policy.Changes) (beforeApply func())
	// onChange is called after each change of the Node or the mounts.
	onChange func()
}

// newWorld returns a world without faults, whose Node has the labels.
func newWorld(seed uint64, labels ...string) *world {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name:            "node",
		ResourceVersion: "1",
		Labels:          map[string]string{},
		Annotations:     map[string]string{},
	}}
	w := &world{
		random:        rand.New(rand.NewPCG(seed, 0)),
		nodeVersions:  []*corev1.Node{node},
		managers:      map[string]string{},
		pvs:           map[string]*corev1.PersistentVolume{},
		mounts:        map[mounttable.Mount]time.Time{},
		disk:          fstest.MapFS{},
		changed:       make(chan struct{}),
		latency:       5 * time.Millisecond,
		slowPVs:       map[string]time.Duration{},
		unreadablePVs: map[string]bool{},
		onPatch:       func(policy.Changes) func() { return func() {} },
		onChange:      func() {},
	}
	w.changeLabels(setAll(labels, "true"))
	return w
}

// do runs the action while the world is locked.
func (w *world) do(action func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	action()
}

// oneOf returns one of the choices at random.
func oneOf[T any](w *world, choices ...T) T {
	return choices[w.random.IntN(len(choices))]
}

// oneIn returns true with a probability of 1/n.
func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) logf(format string, args ...any) {
	w.log = append(w.log, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (w *world) node() *corev1.Node { return w.nodeVersions[len(w.nodeVersions)-1] }

func (w *world) hasLabel(key string) bool { return w.node().Labels[key] != "" }

func (w *world) notifyChange() {
	w.onChange()
	close(w.changed)
	w.changed = make(chan struct{})
}

// editNode changes the Node as a client other than the sidecar.
func (w *world) editNode(edit func(*corev1.Node)) { w.editNodeAs(otherManager, edit) }

// editNodeAs makes a new version of the Node, unless the edit changes nothing.
func (w *world) editNodeAs(manager string, edit func(*corev1.Node)) {
	node := w.node().DeepCopy()
	edit(node)
	if maps.Equal(node.Labels, w.node().Labels) && maps.Equal(node.Annotations, w.node().Annotations) {
		return
	}
	w.trackManagers(manager, node)
	node.ResourceVersion = strconv.Itoa(len(w.nodeVersions) + 1)
	w.nodeVersions = append(w.nodeVersions, node)
	w.logf("Node %s: %v %v", node.ResourceVersion, slices.Sorted(maps.Keys(node.Labels)), node.Annotations)
	w.notifyChange()
}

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

// annotate sets an annotation as a client other than the sidecar.
func (w *world) annotate(key, value string) {
	w.editNode(func(node *corev1.Node) { node.Annotations[key] = value })
}

// changeLabels changes labels as a client other than the sidecar.
func (w *world) changeLabels(changes policy.Changes) { w.changeLabelsAs(otherManager, changes) }

func (w *world) changeLabelsAs(manager string, changes policy.Changes) {
	w.editNodeAs(manager, func(node *corev1.Node) {
		for key, value := range changes {
			if value == nil {
				delete(node.Labels, key)
			} else {
				node.Labels[key] = *value
			}
		}
	})
}

// createPV creates one of Fluid's PVs, which needs the label with this key.
func (w *world) createPV(name, handle, key string) {
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{
		Driver:           settings.FluidDriver,
		VolumeHandle:     handle,
		VolumeAttributes: map[string]string{"mount_pod_node_selector_key": key},
	}
	w.pvs[name] = pv
}

func (w *world) setMounted(pod, pv string, mounted bool) {
	mount := mounttable.Mount{PodVolume: mounttable.PodVolume{Pod: pod, Volume: pv}, Filesystem: "fuse"}
	if _, wasMounted := w.mounts[mount]; wasMounted == mounted {
		return
	}
	if mounted {
		w.mounts[mount] = time.Now()
	} else {
		delete(w.mounts, mount)
	}
	w.logf("%s has %s mounted: %t", pod, pv, mounted)
	w.notifyChange()
}

// nextMessageFate returns how long the next request or response takes, and whether it is lost.
func (w *world) nextMessageFate() (delay time.Duration, isLost bool) {
	if w.random.Float64() >= w.faultRate {
		return w.latency, false
	}
	return oneOf(w, time.Millisecond, 300*time.Millisecond, 6*time.Second), w.oneIn(2)
}
