// Package kube builds the REST client that the sidecar and the commands share.
package kube

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

// NewClient returns a client whose paths start at /api/v1. Use AbsPath for other API groups. The client can decode the
// core and storage types, and the types that addTypes registers.
func NewClient(config *rest.Config, addTypes ...func(*runtime.Scheme) error) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	builder := append(runtime.SchemeBuilder{corev1.AddToScheme, storagev1.AddToScheme}, addTypes...)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath = "/api"
	config.GroupVersion = new(corev1.SchemeGroupVersion)
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	// Turn off client-side rate limiting. Callers limit their own concurrency, and API Priority and Fairness protects
	// the server.
	config.QPS = -1
	return rest.RESTClientFor(config)
}
