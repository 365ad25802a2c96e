package cluster

import (
	"context"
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
			Name:        node.Name,
			Labels:      filterKeys(node.Labels, keepLabel),
			Annotations: filterKeys(node.Annotations, isNodewardAnnotation),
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

func isNodewardAnnotation(key string) bool { return strings.HasPrefix(key, "nodeward.io/") }

// filterKeys returns a new map, because deleting entries from the original would not free their memory.
func filterKeys(all map[string]string, keep func(key string) bool) map[string]string {
	kept := map[string]string{}
	for key, value := range all {
		if keep(key) {
			kept[key] = value
		}
	}
	return kept
}
