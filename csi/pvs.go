package csi

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"
)

// parallelReads keeps a slow PV from holding up the others.
const parallelReads = 16

// mountedPV is what is known about a name in the mount table.
type mountedPV struct {
	description
	// pods had it mounted at the last scan.
	pods map[string]bool
	// asked counts the reasons to read it, and answered those that a read has followed.
	asked, answered int
	// err is that of the last read.
	err error
}

// description is empty for an inline volume, another driver's PV, and one that is gone.
type description struct {
	handle string
	keys   []string
	// nameless marks a PV of the driver's that names no label.
	nameless bool
	// filesystem, if set, is a text that a true mount's line in the table holds.
	filesystem string
}

func (pv *mountedPV) unread() bool { return pv.answered < pv.asked }

// resolve reads the PV of a mounted volume, and tries again later if that fails.
func (m *Mounts) resolve(ctx context.Context, name string) {
	m.mu.Lock()
	pv := m.pvs[name]
	if pv == nil || !pv.unread() {
		m.mu.Unlock()
		m.reads.Forget(name)
		return
	}
	asked := pv.asked
	m.mu.Unlock()

	found, err := m.describe(ctx, name)

	m.mu.Lock()
	defer m.mu.Unlock()
	if pv.err = err; err == nil {
		pv.description, pv.answered = found, asked
		m.reads.Forget(name)
	} else {
		klog.V(1).InfoS("Cannot read the PersistentVolume of a mounted volume. nodeward will try again", "pv", name, "err", err)
		m.reads.AddRateLimited(name)
	}
	m.announce()
}

func (m *Mounts) describe(ctx context.Context, name string) (description, error) {
	resolver := m.config.resolver()
	pv, err := resolver.PV(ctx, name)
	if status.Code(err) == codes.NotFound {
		return description{}, nil
	}
	if err != nil {
		return description{}, err
	}
	keys, err := resolver.KeysOf(ctx, pv)
	if code := status.Code(err); code == codes.NotFound || code == codes.FailedPrecondition {
		// Reading it again would not help, and would hold up every removal for good.
		klog.ErrorS(err, "Cannot tell which Node label a mounted volume needs, so nodeward cannot protect that label from removal", "pv", name)
		return description{handle: pv.Spec.CSI.VolumeHandle, nameless: true}, nil
	}
	found := description{handle: pv.Spec.CSI.VolumeHandle, keys: keys}
	// Fluid publishes only a mount whose line in the table holds the type. If the
	// daemon's path holds it already, that says nothing about the filesystem.
	names, attributes := resolver.Driver.Volumes, pv.Spec.CSI.VolumeAttributes
	if kind := attributes[names.TypeAttribute]; !strings.Contains(attributes[names.PathAttribute], kind) {
		found.filesystem = kind
	}
	return found, err
}

// Retry reads at once what could not be read, for a caller that depends on them.
func (m *Mounts) Retry() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tableErr != nil {
		m.readTable()
	}
	for name, pv := range m.pvs {
		if pv.err != nil {
			pv.err = nil
			m.reads.Add(name)
			m.announce()
		}
	}
}

// Deleted returns those of the PVs that the API server now shows as gone or terminating, or
// whose source it does. Mounts of them may outlive them. One that cannot be read is not among them.
func (m *Mounts) Deleted(ctx context.Context, names []string) []string {
	deleted := make([]string, len(names))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, name := range names {
		reads.Go(func() error {
			gone, err := m.config.resolver().Deleted(ctx, name)
			if gone {
				deleted[i] = name
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		klog.V(1).InfoS("Cannot tell whether a PersistentVolume has been deleted, so nodeward assumes that it still exists", "err", err)
	}
	return slices.DeleteFunc(deleted, func(name string) bool { return name == "" })
}
