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
	// Read returns the pods' CSI mounts, and whether the pods' directory shows at all.
	Read() (mounts []mounttable.Mount, visible bool, err error)
	// Changed reports whether the table has changed since the last call.
	Changed() bool
	// Watch calls changed soon after each change, until ctx ends.
	Watch(ctx context.Context, changed func())
}

// Mounts learns which labels the mounted volumes need. It never touches a mount.
type Mounts struct {
	config Config
	// table is nil when the feature is off.
	table Table
	// reads holds the names whose PV is to be read.
	reads workqueue.TypedRateLimitingInterface[string]

	mu sync.Mutex
	// reconfigured closes when what is known of the PVs may no longer hold.
	reconfigured <-chan struct{}
	changed      chan struct{}
	mounts       []mounttable.Mount
	visible      bool
	tableErr     error
	pvs          map[string]*mountedPV
	// usage sums all that up. It is nil while out of date.
	usage *Usage
}

// NewMounts follows the table while Run does. With none, usage stays unknown.
func NewMounts(config Config, table Table) *Mounts {
	return &Mounts{
		config: config, table: table, reconfigured: config.Settings.Changed(), changed: make(chan struct{}),
		reads: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute)),
	}
}

// Run works until ctx ends.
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

// Scan returns the usage as of now, which callers must not change, and a channel that
// closes at its next change. It never waits for the API server, and is cheap while nothing has changed.
func (m *Mounts) Scan() (Usage, <-chan struct{}) {
	if m.table == nil {
		return Usage{}, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	select {
	case <-m.reconfigured:
		m.reconfigured, m.pvs = m.config.Settings.Changed(), nil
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

func (m *Mounts) announce() {
	close(m.changed)
	m.usage, m.changed = nil, make(chan struct{})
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
		// By the time that another pod comes, the name may belong to another PV.
		for pod := range now {
			if !pv.pods[pod] {
				pv.asked++
				m.reads.Add(name)
			}
		}
		pv.pods, pvs[name] = now, pv
	}
	m.pvs = pvs
	m.announce()
}

func (m *Mounts) summarize() *Usage {
	usage := &Usage{Visible: m.visible, Complete: m.visible, Volumes: map[string]MountedVolume{}, Needing: map[string][]string{}}
	if m.tableErr != nil {
		usage.Err = status.Errorf(codes.Unavailable, "cannot read the node's mount table: %v", m.tableErr)
	}
	for _, mount := range m.mounts {
		pv := m.pvs[mount.Volume]
		// Another filesystem is an inline volume that is named after the PV. If it is
		// FUSE, it may instead be the PV with a wrong type, so nothing is called idle.
		if !strings.Contains(mount.Filesystem, pv.filesystem) {
			usage.Complete = usage.Complete && !strings.HasPrefix(mount.Filesystem, "fuse")
			continue
		}
		usage.Volumes[mount.Volume] = MountedVolume{pv.handle, pv.keys, append(usage.Volumes[mount.Volume].Pods, mount.Pod)}
	}
	for _, name := range slices.Sorted(maps.Keys(m.pvs)) {
		for _, key := range usage.Volumes[name].Keys {
			usage.Needing[key] = append(usage.Needing[key], name)
		}
		pv := m.pvs[name]
		usage.Complete = usage.Complete && !pv.unread() && !pv.nameless
		if pv.unread() {
			usage.Unread = append(usage.Unread, name)
		}
		if usage.Err == nil {
			usage.Err = pv.err
		}
	}
	return usage
}
