package csi

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/util/workqueue"

	"github.com/nodeward/nodeward/internal/mounttable"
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

// Mounts finds out which labels the mounted volumes need. It reads only the mount table and PersistentVolumes (PVs),
// and never accesses a mounted filesystem.
type Mounts struct {
	config Config
	// table is nil if the sidecar does not read the mount table.
	table Table
	// reads is the queue of the names of the PVs to read.
	reads workqueue.TypedRateLimitingInterface[string]

	mu sync.Mutex
	// reconfigured is closed when the settings change. The PVs must then be read again.
	reconfigured <-chan struct{}
	changed      chan struct{}
	mounts       []mounttable.Mount
	visible      bool
	tableErr     error
	pvs          map[string]*mountedPV
	// usage caches the summary of the fields above. It is nil when it must be computed again.
	usage *Usage
}

// NewMounts returns a Mounts that watches the table while Run is running. If table is nil, the usage stays unknown.
func NewMounts(config Config, table Table) *Mounts {
	return &Mounts{
		config:       config,
		table:        table,
		reconfigured: config.Settings.Changed(),
		changed:      make(chan struct{}),
		reads: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute)),
	}
}

// Run watches the mount table and reads the PVs of mounted volumes until ctx ends.
func (m *Mounts) Run(ctx context.Context) {
	var readers sync.WaitGroup
	defer readers.Wait()
	defer m.reads.ShutDown()
	if m.table == nil {
		return
	}
	for range parallelReads {
		readers.Go(func() {
			for name, ended := m.reads.Get(); !ended; name, ended = m.reads.Get() {
				m.resolve(ctx, name)
				m.reads.Done(name)
			}
		})
	}
	m.table.Watch(ctx, func() { m.Scan() })
}

// Scan returns the current usage, which callers must not change, and a channel that is closed at the next change. Scan
// never waits for the API server, and is cheap while nothing has changed.
func (m *Mounts) Scan() (Usage, <-chan struct{}) {
	if m.table == nil {
		return Usage{}, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	select {
	case <-m.reconfigured:
		m.reconfigured = m.config.Settings.Changed()
		m.pvs = nil
	default:
	}
	if m.table.Changed() || m.pvs == nil {
		m.readTable()
	}
	if m.usage == nil {
		m.usage = m.summarize()
	}
	return *m.usage, m.changed
}

func (m *Mounts) notifyChanged() {
	close(m.changed)
	m.usage = nil
	m.changed = make(chan struct{})
}

func (m *Mounts) readTable() {
	m.mounts, m.visible, m.tableErr = m.table.Read()
	pods := map[string]map[string]bool{}
	for _, mount := range m.mounts {
		if pods[mount.Volume] == nil {
			pods[mount.Volume] = map[string]bool{}
		}
		pods[mount.Volume][mount.Pod] = true
	}
	pvs := map[string]*mountedPV{}
	for name, now := range pods {
		pv := m.pvs[name]
		if pv == nil {
			pv = &mountedPV{}
		}
		// Read the PV again for each new pod, because the PV may have been replaced by another with the same name.
		for pod := range now {
			if !pv.pods[pod] {
				pv.readsRequested++
				m.reads.Add(name)
			}
		}
		pv.pods = now
		pvs[name] = pv
	}
	m.pvs = pvs
	m.notifyChanged()
}

func (m *Mounts) summarize() *Usage {
	usage := &Usage{
		Visible:  m.visible,
		Complete: m.visible,
		Volumes:  map[string]MountedVolume{},
		Needing:  map[string][]string{},
	}
	if m.tableErr != nil {
		usage.Err = status.Errorf(codes.Unavailable, "cannot read the node's mount table: %v", m.tableErr)
	}
	for _, mount := range m.mounts {
		pv := m.pvs[mount.Volume]
		// A mount with another filesystem is normally an inline volume that has the PV's name, and is ignored. A FUSE
		// mount may instead be the PV itself, with a wrong type attribute. The usage is then incomplete, so that no
		// label is reported as idle.
		if !strings.Contains(mount.Filesystem, pv.filesystem) {
			usage.Complete = usage.Complete && !strings.HasPrefix(mount.Filesystem, "fuse")
			continue
		}
		usage.Volumes[mount.Volume] = MountedVolume{
			Handle: pv.handle,
			Keys:   pv.keys,
			Pods:   append(usage.Volumes[mount.Volume].Pods, mount.Pod),
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.pvs)) {
		for _, key := range usage.Volumes[name].Keys {
			usage.Needing[key] = append(usage.Needing[key], name)
		}
		pv := m.pvs[name]
		usage.Complete = usage.Complete && !pv.unread() && !pv.labelUnknown
		if pv.unread() {
			usage.Unread = append(usage.Unread, name)
		}
		if usage.Err == nil {
			usage.Err = pv.err
		}
	}
	return usage
}
