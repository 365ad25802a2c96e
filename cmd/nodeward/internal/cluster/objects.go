package cluster

import (
	"context"
	"errors"
	"path"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ErrNoObject means that the cluster has no object of a resource, or does not serve the resource.
var ErrNoObject = errors.New("there is no such object")

// ObjectQuery says where to look for an object.
type ObjectQuery struct {
	Group string
	// Resource may be *, which stands for the first resource of the group.
	Resource string
	// Namespace and Name narrow the search, and may be empty.
	Namespace, Name string
}

// Object is an object of any kind, together with its path in the API.
type Object struct {
	unstructured.Unstructured
	Path string
}

// SomeObject returns any one object that matches the query, or ErrNoObject.
func (c Client) SomeObject(ctx context.Context, query ObjectQuery) (Object, error) {
	object, err := c.firstObject(ctx, query)
	if apierrors.IsNotFound(err) {
		return Object{}, ErrNoObject
	}
	return object, err
}

func (c Client) firstObject(ctx context.Context, query ObjectQuery) (Object, error) {
	api, err := c.preferredAPI(ctx, query.Group)
	if err != nil {
		return Object{}, err
	}
	resource := query.Resource
	if resource == "*" {
		if resource, err = c.firstResource(ctx, api); err != nil {
			return Object{}, err
		}
	}

	options := metav1.ListOptions{Limit: 1}
	if query.Name != "" {
		options.FieldSelector = metav1.ObjectNameField + "=" + query.Name
	}
	var list unstructured.UnstructuredList
	if err := getJSON(ctx, c.list(collectionPath(api, query.Namespace, resource), options), Whole, &list); err != nil {
		return Object{}, err
	}
	if len(list.Items) == 0 {
		return Object{}, ErrNoObject
	}
	first := list.Items[0]
	collection := collectionPath(api, first.GetNamespace(), resource)
	return Object{Unstructured: first, Path: path.Join(collection, first.GetName())}, nil
}

// preferredAPI returns the path of the group's preferred version, such as /apis/apps/v1.
func (c Client) preferredAPI(ctx context.Context, group string) (string, error) {
	if group == "" {
		return "/api/v1", nil
	}
	var versions metav1.APIGroup
	if err := getJSON(ctx, c.Get().AbsPath("/apis", group), Whole, &versions); err != nil {
		return "", err
	}
	return "/apis/" + versions.PreferredVersion.GroupVersion, nil
}

func (c Client) firstResource(ctx context.Context, api string) (string, error) {
	var served metav1.APIResourceList
	if err := getJSON(ctx, c.Get().AbsPath(api), Whole, &served); err != nil {
		return "", err
	}
	if len(served.APIResources) == 0 {
		return "", ErrNoObject
	}
	return served.APIResources[0].Name, nil
}

func collectionPath(api, namespace, resource string) string {
	if namespace == "" {
		return path.Join(api, resource)
	}
	return path.Join(api, "namespaces", namespace, resource)
}

// Finished reports whether the pod has ended for good, and so no longer uses a token.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
