package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
)

// The forms that EachJSON can ask for.
const (
	// Whole asks for complete objects.
	Whole = "application/json"
	// MetadataOnly accepts no other form, so that the API server never sends more, such as a Secret's data.
	MetadataOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// EachJSON is Each for a collection whose type the client does not know.
func EachJSON[T any](
	ctx context.Context, c Client, collection, form string, options metav1.ListOptions, visit func(T),
) error {
	for options.Limit = 500; ; {
		var page struct {
			Metadata metav1.ListMeta
			Items    []T
		}
		if err := getJSON(ctx, c.list(collection, options), form, &page); err != nil {
			return fmt.Errorf("list %s: %w", path.Base(collection), err)
		}
		for _, item := range page.Items {
			visit(item)
		}
		if options.Continue = page.Metadata.Continue; options.Continue == "" {
			return nil
		}
	}
}

func getJSON[T any](ctx context.Context, request *rest.Request, form string, into *T) error {
	result := request.SetHeader("Accept", form).Do(ctx)
	body, _ := result.Raw() // result.Error is used instead, because it has the API server's own message.
	if err := result.Error(); err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// ErrNoObject means that the cluster has no object of a resource, or does not serve it.
var ErrNoObject = errors.New("there is no such object")

// SomeObject returns any one object of the resource, and its API path. The resource * stands for the group's first
// resource. The namespace and the name narrow the search, and may be empty.
func (c Client) SomeObject(
	ctx context.Context, group, resource, namespace, name string,
) (at string, object *unstructured.Unstructured, err error) {
	orNone := func(err error) error {
		if apierrors.IsNotFound(err) {
			return ErrNoObject
		}
		return cmp.Or(err, ErrNoObject)
	}
	api := "/api/v1"
	if group != "" {
		var versions metav1.APIGroup
		if err := getJSON(ctx, c.Get().AbsPath("/apis", group), Whole, &versions); err != nil {
			return "", nil, orNone(err)
		}
		api = "/apis/" + versions.PreferredVersion.GroupVersion
	}
	if resource == "*" {
		var served metav1.APIResourceList
		if err := getJSON(ctx, c.Get().AbsPath(api), Whole, &served); err != nil || len(served.APIResources) == 0 {
			return "", nil, orNone(err)
		}
		resource = served.APIResources[0].Name
	}
	in := func(namespace string) string {
		if namespace == "" {
			return path.Join(api, resource)
		}
		return path.Join(api, "namespaces", namespace, resource)
	}
	options := metav1.ListOptions{Limit: 1}
	if name != "" {
		options.FieldSelector = metav1.ObjectNameField + "=" + name
	}
	var list unstructured.UnstructuredList
	if err := getJSON(ctx, c.list(in(namespace), options), Whole, &list); err != nil || len(list.Items) == 0 {
		return "", nil, orNone(err)
	}
	object = &list.Items[0]
	return path.Join(in(object.GetNamespace()), object.GetName()), object, nil
}
