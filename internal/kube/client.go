// Package kube builds a REST client for the API server. client-go's typed
// clients would link every API group into a binary that runs on every node.
package kube

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

// NewClient returns a client that knows the core group. Its paths start at
// /api/v1; AbsPath reaches the rest.
func NewClient(config *rest.Config) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath = "/api"
	config.GroupVersion = new(corev1.SchemeGroupVersion)
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	// Callers bound their own concurrency, and the server's fairness does the rest.
	config.QPS = -1
	return rest.RESTClientFor(config)
}
