package main

import (
	"context"
	"encoding/json"
	"os"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeward/nodeward/internal/kube"
)

// nodeLabeler sets and removes the labels of volumes on the plugin's Node, with the same requests as Fluid sends.
type nodeLabeler struct {
	node string
	// volumeClient reads PersistentVolumes, as the pod's service account.
	volumeClient *rest.RESTClient
	// nodeClient patches the Node.
	nodeClient *rest.RESTClient
}

// newNodeLabeler reads the kubeconfig only once, as Fluid does. If that file does not exist, the labeler patches the
// Node as the pod's service account.
func newNodeLabeler(node, kubeconfig string) (*nodeLabeler, error) {
	podConfig, err := rest.InClusterConfig()
	if err != nil {
		return nil, err
	}
	volumeClient, err := kube.NewClient(podConfig)
	if err != nil {
		return nil, err
	}

	nodeConfig := podConfig
	if _, err := os.Stat(kubeconfig); err == nil {
		nodeConfig, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
		if err != nil {
			return nil, err
		}
	}
	nodeClient, err := kube.NewClient(nodeConfig)
	if err != nil {
		return nil, err
	}
	return &nodeLabeler{node: node, volumeClient: volumeClient, nodeClient: nodeClient}, nil
}

// setLabel sets the label of a volume that is being staged.
func (l *nodeLabeler) setLabel(ctx context.Context, key string) error {
	return l.patchLabel(ctx, key, new("true"))
}

// removeLabelOf removes the label of a volume that is being unstaged. The request to unstage a volume has no
// attributes, so the label's key comes from the PersistentVolume.
func (l *nodeLabeler) removeLabelOf(ctx context.Context, volume string) error {
	var pv corev1.PersistentVolume
	err := l.volumeClient.Get().Resource("persistentvolumes").Name(volume).Do(ctx).Into(&pv)
	if apierrors.IsNotFound(err) {
		return nil // Fluid also removes nothing if the PersistentVolume is gone.
	}
	if err != nil {
		return err
	}
	attributes := pv.Spec.CSI.VolumeAttributes
	if attributes[cleanPolicyAttribute] == "OnRuntimeDeleted" {
		return nil
	}
	return l.patchLabel(ctx, attributes[keyAttribute], nil)
}

// patchLabel sets the label to the value, or removes the label if the value is nil.
func (l *nodeLabeler) patchLabel(ctx context.Context, key string, value *string) error {
	var patch struct {
		Metadata struct {
			Labels map[string]*string `json:"labels"`
		} `json:"metadata"`
	}
	patch.Metadata.Labels = map[string]*string{key: value}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return l.nodeClient.Patch(types.StrategicMergePatchType).Resource("nodes").Name(l.node).Body(body).Do(ctx).Error()
}
