package cluster

import (
	"context"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Node is what the commands keep of a Node.
type Node struct {
	// ObjectMeta has only the name, nodeward's annotations, and the labels that the caller has asked for.
	metav1.ObjectMeta
	RunsTalos bool
}

// Nodes returns the Nodes that run Linux. Neither nodeward nor a FUSE driver runs on any other.
func (c Client) Nodes(ctx context.Context, keepLabel func(key string) bool) (nodes []Node, err error) {
	err = Each(ctx, c, "/api/v1/nodes", metav1.ListOptions{}, func(node *corev1.Node) {
		if os, isKnown := node.Labels[corev1.LabelOSStable]; isKnown && os != string(corev1.Linux) {
			return
		}
		metadata := metav1.ObjectMeta{
			Name:   node.Name,
			Labels: only(node.Labels, keepLabel),
			Annotations: only(node.Annotations, func(key string) bool {
				return strings.HasPrefix(key, "nodeward.io/")
			}),
		}
		runsTalos := strings.HasPrefix(node.Status.NodeInfo.OSImage, "Talos")
		nodes = append(nodes, Node{ObjectMeta: metadata, RunsTalos: runsTalos})
	})
	return nodes, err
}

// CountNodes returns the number of Nodes, without reading them all.
func (c Client) CountNodes(ctx context.Context) (int, error) {
	var page metav1.PartialObjectMetadataList
	err := getJSON(ctx, c.list("/api/v1/nodes", metav1.ListOptions{Limit: 1}), MetadataOnly, &page)
	return len(page.Items) + int(ptr.Deref(page.RemainingItemCount, 0)), err
}

func only(all map[string]string, keep func(string) bool) map[string]string {
	maps.DeleteFunc(all, func(key, _ string) bool { return !keep(key) })
	// Copy the rest, because a map does not free the memory of deleted entries.
	return maps.Collect(maps.All(all))
}

// Finished reports whether the pod has ended for good, and so no longer uses a token.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
