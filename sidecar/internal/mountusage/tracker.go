// Package mountusage tracks which Node labels the mounted volumes need, so that the writer can keep those labels on
// the Node. The mount table shows which pods have mounted which volumes, and each volume's PersistentVolume (PV) shows
// its labels. The package never accesses a mounted filesystem.
package mountusage

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/nodeward/nodeward/internal/mounttable"
	"github.com/nodeward/nodeward/internal/settings"
)

// Table is the node's mount table.
type Table interface {
	// Read returns the pods' CSI mounts, and whether the kubelet's pods directory appears in the table at all.
	Read() (mounts []mounttable.Mount, visible bool, err error)
	// Changed reports whether the table has changed since the last call.
	Changed() bool
	// Watch calls changed soon after each change, until ctx ends.
	Watch(ctx context.Context, changed func())
}

// Config contains the tracker's dependencies.
type Config struct {
	Settings *settings.Live
	// Table is nil if the sidecar is set not to read the mount table. The usage then stays unknown.
	Table Table
	// GetPV reads a PersistentVolume from the API server.
	GetPV func(ctx context.Context, name string) (*corev1.PersistentVolume, error)
}

// Tracker follows the mount table, and reads the PV of each mounted volume in the background.
type Tracker struct {
	config Config
	// pvsToRead is the queue of the names of the PVs to read.
	pvsToRead workqueue.TypedRateLimitingInterface[string]

	// mu guards the fields below. No request to the API server is sent while mu is locked.
	mu sync.Mutex
	// settingsChanged is closed when the settings change. The PVs must then be read again.
	settingsChanged <-chan struct{}
	// usageChanged is closed, and replaced, whenever the usage may have changed.
	usageChanged chan struct{}
	table        tableContent
	// pvs has an entry for each volume in the table, by name. The map is nil when the table must be read again.
	pvs map[string]*mountedPV
	// usage caches the summary of table and pvs. It is nil when it must be computed again.
	usage *Usage
}

// tableContent is the result of one read of the mount table.
type tableContent struct {
	mounts  []mounttable.Mount
	visible bool
	err     error
}

// NewTracker returns a tracker, which reads PVs and watches the table only while Run is running.
func NewTracker(config Config) *Tracker {
	return &Tracker{
		config:          config,
		settingsChanged: config.Settings.Changed(),
		usageChanged:    make(chan struct{}),
		pvsToRead: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute)),
	}
}

// Run watches the mount table and reads the PVs of mounted volumes until ctx ends.
func (t *Tracker) Run(ctx context.Context) {
	var readers sync.WaitGroup
	defer readers.Wait()
	defer t.pvsToRead.ShutDown()
	if t.config.Table == nil {
		return
	}
	for range parallelReads {
		readers.Go(func() { t.readQueuedPVs(ctx) })
	}
	t.config.Table.Watch(ctx, func() { t.Scan() })
}

// Scan returns the current usage, which callers must not change, and a channel that is closed at the next change. Scan
// never waits for the API server, and is cheap while nothing has changed.
func (t *Tracker) Scan() (Usage, <-chan struct{}) {
	if t.config.Table == nil {
		return Usage{}, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-t.settingsChanged:
		t.settingsChanged = t.config.Settings.Changed()
		t.pvs = nil
	default:
	}
	if t.config.Table.Changed() || t.pvs == nil {
		t.readTable()
	}
	if t.usage == nil {
		t.usage = summarize(t.table, t.pvs)
	}
	return *t.usage, t.usageChanged
}

// RetryFailedReads repeats the failed reads of the mount table and of PVs without waiting for their backoff. It is for
// a caller that cannot continue without the results.
func (t *Tracker) RetryFailedReads() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.table.err != nil {
		t.readTable()
	}
	for name, pv := range t.pvs {
		if pv.err != nil {
			pv.err = nil
			t.pvsToRead.Add(name)
			t.invalidateUsage()
		}
	}
}

// RetryFailedTableRead reads the mount table again if the last read has failed. A failed read of a PV is retried with a
// backoff, but the table is otherwise read only when it changes.
func (t *Tracker) RetryFailedTableRead() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.table.err == nil {
		return
	}
	// Another failure is not recorded, because waking those who wait for a change would defeat the caller's backoff.
	if _, _, err := t.config.Table.Read(); err == nil {
		t.readTable()
	}
}

// readTable reads the mount table, and queues the PVs that must be read. The caller must have locked mu.
func (t *Tracker) readTable() {
	t.table.mounts, t.table.visible, t.table.err = t.config.Table.Read()
	pvs := map[string]*mountedPV{}
	for name, pods := range podsByVolume(t.table.mounts) {
		pv := t.pvs[name]
		if pv == nil {
			pv = &mountedPV{}
		}
		// Read the PV again for a new pod, because the PV may have been replaced by another with the same name.
		if hasNewPod := !pv.pods.IsSuperset(pods); hasNewPod {
			pv.readsRequested++
			t.pvsToRead.Add(name)
		}
		pv.pods = pods
		pvs[name] = pv
	}
	t.pvs = pvs
	t.invalidateUsage()
}

func podsByVolume(mounts []mounttable.Mount) map[string]sets.Set[string] {
	pods := map[string]sets.Set[string]{}
	for _, mount := range mounts {
		if pods[mount.Volume] == nil {
			pods[mount.Volume] = sets.New[string]()
		}
		pods[mount.Volume].Insert(mount.Pod)
	}
	return pods
}

// invalidateUsage drops the cached usage, and wakes those who wait for a change. The caller must have locked mu.
func (t *Tracker) invalidateUsage() {
	t.usage = nil
	close(t.usageChanged)
	t.usageChanged = make(chan struct{})
}
