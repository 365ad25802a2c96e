// Package hostpath tells which of the host's files a pod mounts, and knows where a host keeps its kubelet's credential.
package hostpath

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Of returns the host's path of the pod's volume with that name. It returns "" unless that is a hostPath volume.
func Of(pod corev1.PodSpec, volume string) string {
	i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == volume })
	if i < 0 || pod.Volumes[i].HostPath == nil {
		return ""
	}
	return path.Clean(pod.Volumes[i].HostPath.Path)
}

// Within reports whether file is dir, or lies below it.
func Within(file, dir string) bool {
	return dir != "" && strings.HasPrefix(path.Clean(file)+"/", strings.TrimSuffix(path.Clean(dir), "/")+"/")
}

// Overlap reports whether a mount of one of the paths shows at least a part of the other.
func Overlap(a, b string) bool {
	return Within(a, b) || Within(b, a)
}
