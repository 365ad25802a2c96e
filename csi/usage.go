package csi

// Usage says which volumes the pods on this node have mounted. The zero value knows nothing.
type Usage struct {
	// Visible is false while the mount table cannot be seen.
	Visible bool
	// Complete is true if the labels of every mounted volume are known.
	Complete bool
	// Volumes has each mounted CSI volume that may be one of the driver's PVs, by name.
	Volumes map[string]MountedVolume
	// Needing lists, by label key, the sorted names of the volumes that need the label.
	Needing map[string][]string
	// Unread lists the volumes whose PV has yet to be read, in order. They may need any label.
	Unread []string
	// Err is a gRPC status that says why the table, or one of those PVs, could not be read.
	Err error
}

// MountedVolume is a volume that some pod has mounted.
type MountedVolume struct {
	Handle string
	// Keys are the labels that it needs. It has none if the driver has no PV of its name, or no longer has.
	Keys []string
	// Pods are the UIDs of those that have it mounted.
	Pods []string
}

// InDoubt reports whether a read that is under way, or has failed, may yet show any label to be in use.
func (u Usage) InDoubt() bool {
	return len(u.Unread) > 0 || u.Err != nil
}

// Blind reports whether the mount table should be there to see, and could not be read.
func (u Usage) Blind() bool {
	return !u.Visible && u.Err != nil
}
