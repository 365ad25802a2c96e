// Package hostpath tells which of the host's files a pod mounts, and knows where a host keeps its kubelet's credential.
package hostpath

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Of returns the path on the host of the pod's volume with that name, or "" if the pod has no such hostPath volume.
func Of(pod corev1.PodSpec, volume string) string {
	i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == volume })
	if i < 0 || pod.Volumes[i].HostPath == nil {
		return ""
	}
	return path.Clean(pod.Volumes[i].HostPath.Path)
}

// Within reports whether file is dir, or lies below dir. Nothing is within an empty dir.
func Within(file, dir string) bool {
	return dir != "" && strings.HasPrefix(withFinalSlash(file), withFinalSlash(dir))
}

// withFinalSlash ends the path with one slash, so that /run/a is not a prefix of /run/ab.
func withFinalSlash(name string) string {
	return strings.TrimSuffix(path.Clean(name), "/") + "/"
}

// Overlap reports whether a mount of one of the paths shows at least a part of the other.
func Overlap(a, b string) bool {
	return Within(a, b) || Within(b, a)
}
