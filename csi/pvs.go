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

// parallelReads is how many PVs are read at once, so that one slow read does not delay the others.
const parallelReads = 16

// mountedPV describes the PV that has the name of a volume in the mount table.
type mountedPV struct {
	description
	// pods has the UIDs of the pods that had the volume mounted at the last scan.
	pods map[string]bool
	// readsRequested counts the requests to read the PV. readsCompleted is the value that readsRequested had when the
	// last successful read started.
	readsRequested, readsCompleted int
	// err is the error of the last read.
	err error
}

// description is what the sidecar needs from a PV. It is empty for an inline volume, for another driver's PV, and for a
// deleted PV.
type description struct {
	handle string
	keys   []string
	// labelUnknown is true if the PV belongs to the driver, but does not show which label it needs.
	labelUnknown bool
	// filesystem, if set, is text that appears in the mount table's entry for every real mount of the PV.
	filesystem string
}

func (pv *mountedPV) unread() bool { return pv.readsCompleted < pv.readsRequested }

// resolve reads the PV of a mounted volume, and tries again later if that fails.
func (m *Mounts) resolve(ctx context.Context, name string) {
	m.mu.Lock()
	pv := m.pvs[name]
	if pv == nil || !pv.unread() {
		m.mu.Unlock()
		m.reads.Forget(name)
		return
	}
	readsRequested := pv.readsRequested
	m.mu.Unlock()

	found, err := m.describe(ctx, name)

	m.mu.Lock()
	defer m.mu.Unlock()
	if pv.err = err; err == nil {
		pv.description = found
		pv.readsCompleted = readsRequested
		m.reads.Forget(name)
	} else {
		klog.V(1).InfoS("Cannot read the PersistentVolume of a mounted volume. nodeward will try again",
			"pv", name, "err", err)
		m.reads.AddRateLimited(name)
	}
	m.notifyChanged()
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
		// Return no error. Reading the PV again would not help, and an unread PV blocks the removal of every label.
		klog.ErrorS(err,
			"Cannot tell which Node label a mounted volume needs, so nodeward cannot protect that label from removal",
			"pv", name)
		return description{handle: pv.Spec.CSI.VolumeHandle, labelUnknown: true}, nil
	}
	found := description{handle: pv.Spec.CSI.VolumeHandle, keys: keys}
	// Fluid publishes a mount only if its line in the mount table contains the type. If the FUSE daemon's path contains
	// the type too, any filesystem passes Fluid's check, so the type cannot identify the mount.
	names := resolver.Driver.Volumes
	attributes := pv.Spec.CSI.VolumeAttributes
	if kind := attributes[names.TypeAttribute]; !strings.Contains(attributes[names.PathAttribute], kind) {
		found.filesystem = kind
	}
	return found, err
}

// Retry immediately repeats the reads of the mount table and of PVs that have failed, for a caller that needs their
// results.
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
			m.notifyChanged()
		}
	}
}

// Deleted returns those of the named PVs that are deleted or terminating, or that refer to a PV which is. Such a PV may
// still be mounted. A PV that cannot be read is not returned.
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
		klog.V(1).InfoS(
			"Cannot tell whether a PersistentVolume has been deleted, so nodeward assumes that it still exists",
			"err", err)
	}
	return slices.DeleteFunc(deleted, func(name string) bool { return name == "" })
}
