// Package mounttable finds out which pods have which CSI volumes mounted. It reads only the kernel's mount table,
// because even a stat call on a hung FUSE mount would block.
package mounttable

import (
	"path/filepath"
	"strings"

	// The parser in k8s.io/mount-utils is not safe here. It splits fields at Unicode spaces, which the kernel does not
	// escape, so a tenant could choose a subPath that looks like any other mount point.
	"github.com/moby/sys/mountinfo"
)

// Use identifies a pod and a volume that it uses. A pod's author chooses the name of an inline volume, so the name
// alone does not prove that the volume is a certain PersistentVolume.
type Use struct {
	Pod, Volume string
}

// Mount is a mount by which a pod uses a volume.
type Mount struct {
	Use
	// Filesystem is the mount's type, source and options.
	Filesystem string
}

// Table reads the mounts below one kubelet directory. Watch may run concurrently with the other methods, which must not
// run concurrently with each other.
type Table struct {
	podsDir string
	// Changed and Watch each need their own descriptor, because a descriptor gets each notification only once.
	polled, watched changes
	visible         bool
	// confirmedSubPaths has the subPath mounts that were seen together with their pod's CSI mount.
	confirmedSubPaths map[Mount]bool
}

// Open returns the mount table for the kubelet's directory. The directory itself need not be readable. The table stays
// open until the process exits.
func Open(kubeletDir string) (t *Table, err error) {
	// The mount table contains paths without symbolic links. Resolving them fails if the chart has made the directory
	// inaccessible, and in that case the chart passes the real path.
	if resolved, err := filepath.EvalSymlinks(kubeletDir); err == nil {
		kubeletDir = resolved
	}
	t = &Table{podsDir: filepath.Join(kubeletDir, "pods") + "/"}
	if t.polled, err = openChanges(); err == nil {
		t.watched, err = openChanges()
	}
	return t, err
}

// Read returns each CSI mount once. visible is false until a volume of any pod has been seen. nodeward's own pod has a
// volume, so a table without any means that the kubelet's directory is set wrongly.
func (t *Table) Read() (mounts []Mount, visible bool, err error) {
	csi := map[Mount]bool{}
	subPaths := map[Mount]bool{}
	_, err = mountinfo.GetMounts(func(info *mountinfo.Info) (skip, stop bool) {
		kind, use := classify(t.podsDir, info.Mountpoint)
		t.visible = t.visible || kind != elsewhere
		switch kind {
		case csiMount:
			csi[describe(use, info)] = true
		case subPathMount:
			subPaths[describe(use, info)] = true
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
		if csi[mount] || t.confirmedSubPaths[mount] {
			csi[mount] = true
		} else {
			delete(subPaths, mount)
		}
	}
	t.confirmedSubPaths = subPaths
	mounts = make([]Mount, 0, len(csi))
	for mount := range csi {
		mounts = append(mounts, mount)
	}
	return mounts, t.visible, nil
}

// describe copies its strings, because a substring would keep the whole line of the table in memory.
func describe(use Use, info *mountinfo.Info) Mount {
	return Mount{
		Use:        Use{Pod: strings.Clone(use.Pod), Volume: strings.Clone(use.Volume)},
		Filesystem: info.FSType + " " + info.Source + " " + info.VFSOptions,
	}
}

type kind int

const (
	elsewhere kind = iota
	otherVolume
	csiMount
	subPathMount
)

// classify matches the whole path from the pods directory down, because a tenant can create any path inside a volume.
func classify(podsDir, mountPoint string) (kind, Use) {
	rest, ok := strings.CutPrefix(mountPoint, podsDir)
	if !ok {
		return elsewhere, Use{}
	}
	switch path := strings.Split(rest, "/"); {
	case len(path) == 5 && path[1] == "volumes" && path[2] == "kubernetes.io~csi" && path[4] == "mount":
		return csiMount, Use{Pod: path[0], Volume: path[3]}
	case len(path) == 5 && path[1] == "volume-subpaths":
		return subPathMount, Use{Pod: path[0], Volume: path[2]}
	case len(path) >= 4 && path[1] == "volumes":
		return otherVolume, Use{}
	}
	return elsewhere, Use{}
}
