package mountusage

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/internal/volume"
)

// parallelReads is how many PVs are read at once, so that one slow read does not delay the others.
const parallelReads = 16

// mountedPV describes the PV that has the name of a volume in the mount table.
type mountedPV struct {
	description
	// pods has the UIDs of the pods that had the volume mounted at the last scan.
	pods sets.Set[string]
	// readsRequested counts the requests to read the PV.
	readsRequested int
	// readsCompleted is the value that readsRequested had when the last successful read started. A read that started
	// before a request therefore does not satisfy that request.
	readsCompleted int
	// err is the error of the last read.
	err error
}

func (pv *mountedPV) isUnread() bool { return pv.readsCompleted < pv.readsRequested }

// description is what the sidecar needs from a PV. It is empty for an inline volume, for another driver's PV, and for a
// deleted PV.
type description struct {
	handle string
	// keys are the labels that the volume needs.
	keys []string
	// labelUnknown is true if the PV belongs to the driver, but does not show which label it needs.
	labelUnknown bool
	// filesystem, if set, is text that appears in the mount table's entry for every real mount of the PV.
	filesystem string
}

func (t *Tracker) resolver() volume.Resolver {
	return volume.Resolver{Driver: t.config.Settings.Get().Driver, GetPV: t.config.GetPV}
}

// readQueuedPVs reads one PV after another, until the queue is shut down.
func (t *Tracker) readQueuedPVs(ctx context.Context) {
	for {
		name, shutDown := t.pvsToRead.Get()
		if shutDown {
			return
		}
		t.readPV(ctx, name)
		t.pvsToRead.Done(name)
	}
}

// readPV reads the PV of a mounted volume, and queues it again if the read fails.
func (t *Tracker) readPV(ctx context.Context, name string) {
	pv, readsRequested := t.unreadPV(name)
	if pv == nil {
		t.pvsToRead.Forget(name)
		return
	}
	found, err := t.describe(ctx, name)

	t.mu.Lock()
	defer t.mu.Unlock()
	pv.err = err
	if err == nil {
		pv.description = found
		pv.readsCompleted = readsRequested
		t.pvsToRead.Forget(name)
	} else {
		klog.V(1).InfoS("Cannot read the PersistentVolume of a mounted volume. nodeward will try again",
			"pv", name, "err", err)
		t.pvsToRead.AddRateLimited(name)
	}
	t.invalidateUsage()
}

// unreadPV returns nil if the volume has been unmounted, or its PV has been read, since the name was queued.
func (t *Tracker) unreadPV(name string) (pv *mountedPV, readsRequested int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	pv = t.pvs[name]
	if pv == nil || !pv.isUnread() {
		return nil, 0
	}
	return pv, pv.readsRequested
}

func (t *Tracker) describe(ctx context.Context, name string) (description, error) {
	resolver := t.resolver()
	pv, err := resolver.PV(ctx, name)
	if status.Code(err) == codes.NotFound {
		return description{}, nil
	}
	if err != nil {
		return description{}, err
	}
	handle := pv.Spec.CSI.VolumeHandle
	keys, err := resolver.KeysOf(ctx, pv)
	if volume.IsUnresolvable(err) {
		// Return no error. Reading the PV again would not help, and an unread PV blocks the removal of every label.
		klog.ErrorS(err,
			"Cannot tell which Node label a mounted volume needs, so nodeward cannot protect that label from removal",
			"pv", name)
		return description{handle: handle, labelUnknown: true}, nil
	}
	if err != nil {
		return description{}, err
	}
	return description{handle: handle, keys: keys, filesystem: filesystemOf(pv, resolver.Driver.Volumes)}, nil
}

// filesystemOf returns the filesystem type that identifies the PV's mounts, or "" if no type does.
//
// Fluid publishes a mount only if its line in the mount table contains the type. If the FUSE daemon's path contains the
// type too, any filesystem passes Fluid's check, so the type cannot identify the mount.
func filesystemOf(pv *corev1.PersistentVolume, volumes settings.Volumes) string {
	attributes := pv.Spec.CSI.VolumeAttributes
	filesystemType := attributes[volumes.TypeAttribute]
	if strings.Contains(attributes[volumes.PathAttribute], filesystemType) {
		return ""
	}
	return filesystemType
}

// DeletedPVs returns those of the named PVs that are deleted or terminating, or that refer to a PV which is. Such a PV
// may still be mounted. A PV that cannot be read is not returned.
func (t *Tracker) DeletedPVs(ctx context.Context, names []string) []string {
	// Each goroutine writes only its own element, so the slice needs no lock.
	deleted := make([]string, len(names))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, name := range names {
		reads.Go(func() error {
			isDeleted, err := t.resolver().Deleted(ctx, name)
			if isDeleted {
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
