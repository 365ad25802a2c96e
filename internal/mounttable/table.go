// Package mounttable finds out which pods have which CSI volumes mounted. It reads only the kernel's mount table,
// because even a stat call on a hung FUSE mount would block.
package mounttable

import (
	"path/filepath"
	"strings"

	// The parser in k8s.io/mount-utils is not safe here. It splits fields at Unicode spaces, which the kernel does not
	// escape, so a tenant could choose a subPath that looks like any other mount point.
	"github.com/moby/sys/mountinfo"
	"k8s.io/apimachinery/pkg/util/sets"
)

// PodVolume identifies a pod and a volume that it uses.
type PodVolume struct {
	// Pod is the pod's UID.
	Pod string
	// Volume is the name of a PersistentVolume or of an inline volume. A pod's author chooses the name of an inline
	// volume, so the name alone does not prove that the volume is a certain PersistentVolume.
	Volume string
}

// Mount is a mount by which a pod uses a volume.
type Mount struct {
	PodVolume
	// Filesystem is the mount's type, source and options.
	Filesystem string
}

// Table reads the mounts below one kubelet directory. Watch may run concurrently with the other methods, which must not
// run concurrently with each other.
type Table struct {
	podsDir string
	// Changed and Watch each need their own notifier, because a notifier gets each notification only once.
	changedNotifier notifier
	watchNotifier   notifier
	// visible is true once a volume of any pod has been seen.
	visible bool
	// confirmedSubPaths has the subPath mounts that were seen together with their pod's CSI mount.
	confirmedSubPaths sets.Set[Mount]
}

// Open returns the mount table for the kubelet's directory. The directory itself need not be readable. The table stays
// open until the process exits.
func Open(kubeletDir string) (*Table, error) {
	// The mount table contains paths without symbolic links. Resolving them fails if the chart has made the directory
	// inaccessible, and in that case the chart passes the real path.
	if resolved, err := filepath.EvalSymlinks(kubeletDir); err == nil {
		kubeletDir = resolved
	}
	t := &Table{podsDir: filepath.Join(kubeletDir, "pods") + "/"}
	var err error
	if t.changedNotifier, err = openNotifier(); err != nil {
		return nil, err
	}
	if t.watchNotifier, err = openNotifier(); err != nil {
		return nil, err
	}
	return t, nil
}

// Read returns each CSI mount once. visible is false until a volume of any pod has been seen. nodeward's own pod has a
// volume, so a table without any means that the kubelet's directory is set wrongly.
func (t *Table) Read() (mounts []Mount, visible bool, err error) {
	csiMounts := sets.New[Mount]()
	subPaths := sets.New[Mount]()
	// The filter does the work and skips every entry, so that the whole table is never in memory.
	_, err = mountinfo.GetMounts(func(info *mountinfo.Info) (skip, stop bool) {
		kind, podVolume := classify(t.podsDir, info.Mountpoint)
		if kind != notAPodVolume {
			t.visible = true
		}
		switch kind {
		case csiMount:
			csiMounts.Insert(newMount(podVolume, info))
		case subPathMount:
			subPaths.Insert(newMount(podVolume, info))
		}
		return true, false
	})
	if err != nil {
		return nil, false, err
	}
	// The subPath of an emptyDir looks the same as the subPath of a PersistentVolume. A subPath mount therefore counts
	// only once it has been seen together with the pod's CSI mount. It keeps counting if that CSI mount is removed
	// first.
	for mount := range subPaths {
		if csiMounts.Has(mount) || t.confirmedSubPaths.Has(mount) {
			csiMounts.Insert(mount)
		} else {
			subPaths.Delete(mount)
		}
	}
	t.confirmedSubPaths = subPaths
	return csiMounts.UnsortedList(), t.visible, nil
}

// newMount copies its strings, because a substring would keep the whole line of the table in memory.
func newMount(podVolume PodVolume, info *mountinfo.Info) Mount {
	return Mount{
		PodVolume:  PodVolume{Pod: strings.Clone(podVolume.Pod), Volume: strings.Clone(podVolume.Volume)},
		Filesystem: info.FSType + " " + info.Source + " " + info.VFSOptions,
	}
}

// mountKind says what a mount point is, according to its path below the kubelet's pods directory.
type mountKind int

const (
	notAPodVolume mountKind = iota
	// otherVolume is POD/volumes/PLUGIN/VOLUME, or a path below it that is not a csiMount.
	otherVolume
	// csiMount is POD/volumes/kubernetes.io~csi/VOLUME/mount.
	csiMount
	// subPathMount is POD/volume-subpaths/VOLUME/CONTAINER/INDEX.
	subPathMount
)

// classify matches the whole path from the pods directory down, because a tenant can create any path inside a volume.
func classify(podsDir, mountPoint string) (mountKind, PodVolume) {
	rest, ok := strings.CutPrefix(mountPoint, podsDir)
	if !ok {
		return notAPodVolume, PodVolume{}
	}
	switch path := strings.Split(rest, "/"); {
	case len(path) == 5 && path[1] == "volumes" && path[2] == "kubernetes.io~csi" && path[4] == "mount":
		return csiMount, PodVolume{Pod: path[0], Volume: path[3]}
	case len(path) == 5 && path[1] == "volume-subpaths":
		return subPathMount, PodVolume{Pod: path[0], Volume: path[2]}
	case len(path) >= 4 && path[1] == "volumes":
		return otherVolume, PodVolume{}
	}
	return notAPodVolume, PodVolume{}
}
