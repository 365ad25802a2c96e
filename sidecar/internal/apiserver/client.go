// Package apiserver contains every request that the sidecar sends to the API server. The chart's RBAC objects grant the
// permissions for these requests and no others.
package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/internal/kube"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/version"
)

const (
	requestTimeout = 10 * time.Second
	// writeTimeout is as long as the timeout of a driver's whole call, because a slow response is better than none.
	writeTimeout = 20 * time.Second

	// FieldManager is the name under which the Node's managedFields list the labels that the sidecar has set.
	// Every release has used this name, and the writer relies on it to recognize labels from before an upgrade.
	FieldManager = "nodeward"
	// selfTestManager identifies the dry-run requests of the policy self-test in the audit log.
	selfTestManager = "nodeward-probe"
)

// Client talks to the API server about one Node.
type Client struct {
	rest     *rest.RESTClient
	nodeName string

	access
}

// New returns a client for the named Node.
func New(config *rest.Config, nodeName string) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "nodeward/" + version.String()
	config.ContentType = runtime.ContentTypeProtobuf
	config.Wrap(newThrottle)
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	return &Client{rest: client, nodeName: nodeName, access: access{lost: make(chan struct{}, 1)}}, nil
}

// read sends a GET request. If the API server throttles it, read waits and retries until the timeout.
func read[T runtime.Object](ctx context.Context, req *rest.Request, into T) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		err := req.Do(ctx).Into(into)
		throttled, isThrottled := errors.AsType[Throttled](err)
		if !isThrottled || !throttled.EndsWithin(ctx) {
			return into, err
		}
		select {
		case <-time.After(time.Until(throttled.Until)):
		case <-ctx.Done():
			return into, err
		}
	}
}

// Node reads the Node.
func (c *Client) Node(ctx context.Context) (*corev1.Node, error) {
	node, err := read(ctx, c.rest.Get().Resource("nodes").Name(c.nodeName), &corev1.Node{})
	if isAccessDenied(err) {
		c.recordOutcome(err)
		return nil, err
	}
	return node, err
}

// WatchNode watches the Node. The first event is the Node from the API server's cache, so no list request is needed.
func (c *Client) WatchNode(ctx context.Context, lifetime time.Duration) (watch.Interface, error) {
	return c.rest.Get().Resource("nodes").
		Param("watch", "true").
		Param("resourceVersion", "0").
		Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", c.nodeName).String()).
		Param("timeoutSeconds", strconv.Itoa(int(lifetime.Seconds()))).
		Watch(ctx)
}

// patchNode builds a request that client-go does not retry. An error then describes the only request that was sent, so
// the caller can tell whether the patch may have been applied.
func (c *Client) patchNode(kind types.PatchType, manager string, patch []byte) *rest.Request {
	return c.rest.Patch(kind).Resource("nodes").Name(c.nodeName).
		Param("fieldManager", manager).
		Body(patch).
		MaxRetries(0)
}

// PatchLabels sets labels, and removes the labels whose value is nil. If resourceVersion is not empty, the patch
// applies only if the Node is still at that version.
func (c *Client) PatchLabels(
	ctx context.Context, changes policy.Changes, resourceVersion string,
) (*corev1.Node, error) {
	node := &corev1.Node{}
	request := c.patchNode(types.StrategicMergePatchType, FieldManager, changes.Patch(resourceVersion))
	err := request.Timeout(writeTimeout).Do(ctx).Into(node)
	c.recordOutcome(err)
	return node, err
}

// DryRun sends a forbidden patch of the policy self-test as a dry-run request.
func (c *Client) DryRun(ctx context.Context, trial policy.Trial) error {
	request := c.patchNode(types.MergePatchType, selfTestManager, trial.Patch).Param("dryRun", metav1.DryRunAll)
	err := request.Timeout(requestTimeout).Do(ctx).Error()
	c.recordOutcome(err)
	return err
}

// taintOperation is one operation of a JSON patch.
type taintOperation struct {
	Op    string         `json:"op"`
	Path  string         `json:"path"`
	Value []corev1.Taint `json:"value"`
}

// ReplaceTaints sets the Node's taints. It fails and changes nothing if the current taints differ from the list in
// from.
func (c *Client) ReplaceTaints(ctx context.Context, from, to []corev1.Taint) error {
	patch, err := json.Marshal([]taintOperation{
		{Op: "test", Path: "/spec/taints", Value: from},
		{Op: "replace", Path: "/spec/taints", Value: to},
	})
	if err != nil {
		return err
	}
	return c.patchNode(types.JSONPatchType, FieldManager, patch).Timeout(requestTimeout).Do(ctx).Error()
}

// PersistentVolume reads the named PV.
func (c *Client) PersistentVolume(ctx context.Context, name string) (*corev1.PersistentVolume, error) {
	return read(ctx, c.rest.Get().Resource("persistentvolumes").Name(name), &corev1.PersistentVolume{})
}

// HasDriver reports whether the CSI driver has registered with the node's kubelet.
func (c *Client) HasDriver(ctx context.Context, name string) (bool, error) {
	request := c.rest.Get().AbsPath("/apis/storage.k8s.io/v1/csinodes", c.nodeName)
	csiNode, err := read(ctx, request, &storagev1.CSINode{})
	hasName := func(d storagev1.CSINodeDriver) bool { return d.Name == name }
	return slices.ContainsFunc(csiNode.Spec.Drivers, hasName), err
}

// CreateEvent records an Event about the Node.
func (c *Client) CreateEvent(ctx context.Context, eventType, reason, message string) error {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "nodeward-"},
		// The Node's name is used as its UID, as in the kubelet's Events. `kubectl describe node` then shows the Event
		// even after the Node has been registered again.
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1",
			Kind:       "Node",
			Name:       c.nodeName,
			UID:        types.UID(c.nodeName),
		},
		Source:         corev1.EventSource{Component: "nodeward", Host: c.nodeName},
		Type:           eventType,
		Reason:         reason,
		Message:        message,
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
	request := c.rest.Post().Namespace(metav1.NamespaceDefault).Resource("events").Body(event)
	return request.Timeout(requestTimeout).Do(ctx).Error()
}
