// Package mounttable reads which pods have which CSI volumes mounted. It reads
// the kernel's table only: a stat of a hung FUSE mount would block.
package mounttable

import (
	"path/filepath"
	"strings"

	// Not mount-utils' parser: it splits fields at Unicode spaces, which the kernel
	// does not escape, so a tenant's subPath could pass for any mount point.
	"github.com/moby/sys/mountinfo"
)

// Use is a pod's use of a volume. For an inline volume the pod's author has
// chosen the name, so the name alone proves nothing.
type Use struct {
	Pod, Volume string
}

// Mount is a mount by which a pod uses a volume.
type Mount struct {
	Use
	// Filesystem is the mount's type, source and options.
	Filesystem string
}

// Table reads the mounts below one kubelet directory. Only Watch may run beside another call.
type Table struct {
	podsDir string
	// Each descriptor gets each notification once.
	polled, watched changes
	visible         bool
	// vouched holds the subPaths that were seen beside their pod's CSI mount.
	vouched map[Mount]bool
}

// Open returns the table of the kubelet directory, which need not be readable.
// It stays open for the life of the process.
func Open(kubeletDir string) (t *Table, err error) {
	// The table has real paths. Resolving fails where the directory is sealed
	// off, and there the chart has given the real path.
	if resolved, err := filepath.EvalSymlinks(kubeletDir); err == nil {
		kubeletDir = resolved
	}
	t = &Table{podsDir: filepath.Join(kubeletDir, "pods") + "/"}
	if t.polled, err = openChanges(); err == nil {
		t.watched, err = openChanges()
	}
	return t, err
}

// Read returns the CSI mounts, each once. visible is false until some pod's
// volume has been seen: nodeward's own pod has one, so a table with none is
// that of a wrong directory.
func (t *Table) Read() (mounts []Mount, visible bool, err error) {
	csi, subPaths := map[Mount]bool{}, map[Mount]bool{}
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
	// An emptyDir's subPath looks the same as a PV's, so one counts only if the
	// pod's CSI mount has vouched for it. It goes on counting if it outlives that.
	for mount := range subPaths {
		if csi[mount] || t.vouched[mount] {
			csi[mount] = true
		} else {
			delete(subPaths, mount)
		}
	}
	t.vouched = subPaths
	mounts = make([]Mount, 0, len(csi))
	for mount := range csi {
		mounts = append(mounts, mount)
	}
	return mounts, t.visible, nil
}

// describe copies its strings, which would otherwise keep the whole line alive.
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

// classify matches whole paths from the pods directory down, since tenants can
// make any shape further in.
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
