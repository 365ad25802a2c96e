package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// ServerVersion returns the API server's version, such as v1.34.3.
func (c Client) ServerVersion(ctx context.Context) (string, error) {
	var info struct{ GitVersion string }
	err := getJSON(ctx, c.Get().AbsPath("/version"), Whole, &info)
	return info.GitVersion, err
}

// OldestVersion returns the oldest version among the API server and the kubelets.
func (c Client) OldestVersion(ctx context.Context) (*version.Version, error) {
	server, err := c.ServerVersion(ctx)
	if err != nil {
		return nil, err
	}
	oldest, err := version.ParseGeneric(server)
	if err != nil {
		return nil, err
	}
	err = Each(ctx, c, "/api/v1/nodes", metav1.ListOptions{}, func(node *corev1.Node) {
		// A Node has no version until its kubelet has started.
		kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
		if err == nil && kubelet.LessThan(oldest) {
			oldest = kubelet
		}
	})
	if err != nil {
		return nil, err
	}
	return oldest, nil
}
