// Package kube builds a REST client for the API server. client-go's typed
// clients would link every API group into a binary that runs on every node.
package kube

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

// NewClient returns a client that knows the given API groups. Its paths start
// at /api/v1; AbsPath reaches the rest.
func NewClient(config *rest.Config, groups ...func(*runtime.Scheme) error) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(groups...)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath = "/api"
	config.GroupVersion = &schema.GroupVersion{Version: "v1"}
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	// Callers bound their own concurrency, and the server's fairness does the rest.
	config.QPS = -1
	return rest.RESTClientFor(config)
}
