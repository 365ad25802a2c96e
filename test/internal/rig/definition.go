package rig

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// definitionTemplate is a CustomResourceDefinition. Its arguments are the name, the group, the plural and the kind.
const definitionTemplate = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: %s
  scope: Namespaced
  names: {plural: %s, kind: %s}
  versions:
    - name: v1
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
      subresources: &subresources
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
    - name: v2
      served: true
      storage: false
      schema: *schema
      subresources: *subresources
`

// Define makes sure that the cluster serves a namespaced custom resource, whose name has the form RESOURCE.GROUP.
// The resource accepts any field. It has the versions v1 and v2, and the subresources status and scale.
// KindOf returns its kind.
func (c *Cluster) Define(t T, name string) {
	r := schema.ParseGroupResource(name)
	list := func() error {
		return c.Discovery().RESTClient().Get().AbsPath("/apis", r.Group, "v2", r.Resource).Do(t.Context()).Error()
	}
	if list() == nil {
		return
	}
	definition := fmt.Sprintf(definitionTemplate, name, r.Group, r.Resource, KindOf(name))
	c.Kubectl(t, definition, "create", "--validate=false", "-f", "-")
	Await(t, name, list)
}

// KindOf returns the kind of a resource that Define has made.
func KindOf(name string) string {
	resource, _, _ := strings.Cut(name, ".")
	return "X" + strings.ReplaceAll(resource, "-", "")
}
