package csi

// Usage describes which volumes the pods on this node have mounted. The zero value means that nothing is known.
type Usage struct {
	// Visible is false while the mount table cannot be seen.
	Visible bool
	// Complete is true if the labels of every mounted volume are known.
	Complete bool
	// Volumes has each mounted CSI volume that may be one of the driver's PVs, by name.
	Volumes map[string]MountedVolume
	// Needing maps a label's key to the sorted names of the volumes that need the label.
	Needing map[string][]string
	// Unread has the sorted names of the volumes whose PV has not been read yet. Those volumes may need any label.
	Unread []string
	// Err is a gRPC status that says why the table, or one of those PVs, could not be read.
	Err error
}

// MountedVolume is a volume that some pod has mounted.
type MountedVolume struct {
	Handle string
	// Keys are the labels that the volume needs. The list is empty if the driver has no PV with the volume's name, for
	// example because the PV has been deleted.
	Keys []string
	// Pods are the UIDs of the pods that have the volume mounted.
	Pods []string
}

// InDoubt reports whether a read is pending or has failed. Any label may then turn out to be in use.
func (u Usage) InDoubt() bool {
	return len(u.Unread) > 0 || u.Err != nil
}

// Blind reports whether the sidecar is set to read the mount table, and the read failed.
func (u Usage) Blind() bool {
	return !u.Visible && u.Err != nil
}
