package mountusage

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nodeward/nodeward/internal/mounttable"
)

// Usage describes which volumes the pods on this node have mounted. The zero value means that nothing is known.
type Usage struct {
	// TableVisible is true if the mount table has been read, and shows the kubelet's pods directory.
	TableVisible bool
	// Complete is true if the labels of every mounted volume are known.
	Complete bool
	// Volumes has each mounted CSI volume that may be one of the driver's PVs, by name.
	Volumes map[string]MountedVolume
	// VolumesByLabel maps a label's key to the sorted names of the mounted volumes that need the label.
	VolumesByLabel map[string][]string
	// UnreadPVs has the sorted names of the mounted volumes whose PV has not been read yet. Those volumes may need any
	// label.
	UnreadPVs []string
	// Err is a gRPC status that says why the mount table, or one of the unread PVs, could not be read.
	Err error
}

// MountedVolume is a volume that some pod has mounted.
type MountedVolume struct {
	// Handle is the PV's volume handle, which CSI calls use as the volume's ID.
	Handle string
	// Keys are the labels that the volume needs. The list is empty if the driver has no PV with the volume's name, for
	// example because the PV has been deleted.
	Keys []string
	// Pods are the UIDs of the pods that have the volume mounted.
	Pods []string
}

// IsUncertain reports whether a read is pending or has failed. Any label may then turn out to be in use.
func (u Usage) IsUncertain() bool {
	return len(u.UnreadPVs) > 0 || u.Err != nil
}

// IsTableUnreadable reports whether the sidecar is set to read the mount table, and the read failed.
func (u Usage) IsTableUnreadable() bool {
	return !u.TableVisible && u.Err != nil
}

// summarize joins the mounts with their PVs. pvs must have an entry for the volume of each mount.
func summarize(table tableContent, pvs map[string]*mountedPV) *Usage {
	usage := &Usage{
		TableVisible:   table.visible,
		Complete:       table.visible,
		Volumes:        map[string]MountedVolume{},
		VolumesByLabel: map[string][]string{},
	}
	if table.err != nil {
		usage.Err = status.Errorf(codes.Unavailable, "cannot read the node's mount table: %v", table.err)
	}
	for _, mount := range table.mounts {
		usage.addMount(mount, pvs[mount.Volume])
	}
	for _, name := range slices.Sorted(maps.Keys(pvs)) {
		usage.addPV(name, pvs[name])
	}
	return usage
}

func (u *Usage) addMount(mount mounttable.Mount, pv *mountedPV) {
	// A mount with another filesystem is normally an inline volume that has the PV's name, and is ignored.
	if !strings.Contains(mount.Filesystem, pv.filesystem) {
		// A FUSE mount may instead be the PV itself, with a wrong type attribute. The usage is then incomplete, so that
		// no label is reported as idle.
		if strings.HasPrefix(mount.Filesystem, "fuse") {
			u.Complete = false
		}
		return
	}
	u.Volumes[mount.Volume] = MountedVolume{
		Handle: pv.handle,
		Keys:   pv.keys,
		Pods:   append(u.Volumes[mount.Volume].Pods, mount.Pod),
	}
}

// addPV must be called after every call of addMount, because a PV needs its labels only if one of its mounts counts.
func (u *Usage) addPV(name string, pv *mountedPV) {
	for _, key := range u.Volumes[name].Keys {
		u.VolumesByLabel[key] = append(u.VolumesByLabel[key], name)
	}
	if pv.isUnread() {
		u.UnreadPVs = append(u.UnreadPVs, name)
	}
	if pv.isUnread() || pv.labelUnknown {
		u.Complete = false
	}
	if u.Err == nil {
		u.Err = pv.err
	}
}
