package cluster

import (
	"context"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Nodes returns the Nodes that run Linux, as nodeward's and a FUSE driver's pods need. Each
// has only its name, nodeward's annotations and the labels that keep accepts.
func (c Client) Nodes(ctx context.Context, keep func(label string) bool) (nodes []metav1.ObjectMeta, err error) {
	err = Each(ctx, c, "/api/v1/nodes", metav1.ListOptions{}, func(node *corev1.Node) {
		if os, known := node.Labels[corev1.LabelOSStable]; !known || os == string(corev1.Linux) {
			nodes = append(nodes, metav1.ObjectMeta{
				Name:        node.Name,
				Labels:      only(node.Labels, keep),
				Annotations: only(node.Annotations, func(key string) bool { return strings.HasPrefix(key, "nodeward.io/") }),
			})
		}
	})
	return nodes, err
}

func only(all map[string]string, keep func(string) bool) map[string]string {
	maps.DeleteFunc(all, func(key, _ string) bool { return !keep(key) })
	// A new map, since the old one holds on to its room.
	return maps.Collect(maps.All(all))
}

// Finished reports whether the pod has ended for good, and so holds no token.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
