package rig

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Define makes sure that the cluster serves RESOURCE.GROUP, in namespaces. It takes any field,
// has the versions v1 and v2 and the subresources status and scale, and its kind is KindOf it.
func (c *Cluster) Define(t T, name string) {
	r := schema.ParseGroupResource(name)
	const version = `served: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}},
    subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}`
	served := func() error {
		return c.Discovery().RESTClient().Get().AbsPath("/apis", r.Group, "v2", r.Resource).Do(t.Context()).Error()
	}
	if served() == nil {
		return
	}
	c.Kubectl(t, fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s}, spec: {group: %s, scope: Namespaced, names: {plural: %s, kind: %s},
  versions: [{name: v1, storage: true, %s}, {name: v2, storage: false, %[5]s}]}}`, name, r.Group, r.Resource, KindOf(name), version), "create", "--validate=false", "-f", "-")
	Await(t, name, served)
}

// KindOf returns the kind of a resource that Define has made.
func KindOf(name string) string {
	resource, _, _ := strings.Cut(name, ".")
	return "X" + strings.ReplaceAll(resource, "-", "")
}
