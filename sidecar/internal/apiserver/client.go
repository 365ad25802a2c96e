// Package apiserver holds every request that the sidecar sends. The chart's
// RBAC grants these and no more.
package apiserver

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/internal/kube"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/version"
)

const (
	requestTimeout = 10 * time.Second

	writerManager = "nodeward"
	// probeManager marks probes in the audit log.
	probeManager = "nodeward-probe"
)

// Client talks to the API server about one Node.
type Client struct {
	rest *rest.RESTClient
	node string
}

// New returns a client for the named Node.
func New(config *rest.Config, node string) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "nodeward/" + version.String()
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	return &Client{rest: client, node: node}, nil
}

func send[T runtime.Object](ctx context.Context, req *rest.Request, into T) (T, error) {
	return into, req.Timeout(requestTimeout).Do(ctx).Into(into)
}

// Node reads the Node.
func (c *Client) Node(ctx context.Context) (*corev1.Node, error) {
	return send(ctx, c.rest.Get().Resource("nodes").Name(c.node), &corev1.Node{})
}

// WatchNode starts with the Node as the server's cache has it, so no list is needed.
func (c *Client) WatchNode(ctx context.Context, lifetime time.Duration) (watch.Interface, error) {
	return c.rest.Get().Resource("nodes").
		Param("watch", "true").
		Param("resourceVersion", "0").
		Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", c.node).String()).
		Param("timeoutSeconds", strconv.Itoa(int(lifetime.Seconds()))).
		Watch(ctx)
}

func (c *Client) patchNode(kind types.PatchType, manager string) *rest.Request {
	return c.rest.Patch(kind).Resource("nodes").Name(c.node).Param("fieldManager", manager)
}

type labelPatch struct {
	Metadata labelMetadata `json:"metadata"`
}

type labelMetadata struct {
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Labels          map[string]*string `json:"labels"`
}

func patch[T labelPatch | []taintOperation](ctx context.Context, req *rest.Request, body T) (*corev1.Node, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return send(ctx, req.Body(data), &corev1.Node{})
}

// PatchLabels sets labels, or removes those that map to nil. Given a resource
// version, it does so only if the Node is still at that version.
func (c *Client) PatchLabels(ctx context.Context, labels map[string]*string, resourceVersion string) (*corev1.Node, error) {
	return patch(ctx, c.patchNode(types.StrategicMergePatchType, writerManager),
		labelPatch{labelMetadata{ResourceVersion: resourceVersion, Labels: labels}})
}

// Probe tries a forbidden write as a dry run.
func (c *Client) Probe(ctx context.Context) error {
	// A random value, since setting a label to the value it has would be admitted.
	value := rand.String(8)
	_, err := patch(ctx, c.patchNode(types.StrategicMergePatchType, probeManager).Param("dryRun", metav1.DryRunAll),
		labelPatch{labelMetadata{Labels: map[string]*string{policy.ProbeLabel: &value}}})
	return err
}

type taintOperation struct {
	Op    string         `json:"op"`
	Path  string         `json:"path"`
	Value []corev1.Taint `json:"value"`
}

// ReplaceTaints fails, and changes nothing, unless the taints are still from.
func (c *Client) ReplaceTaints(ctx context.Context, from, to []corev1.Taint) error {
	_, err := patch(ctx, c.patchNode(types.JSONPatchType, writerManager), []taintOperation{
		{Op: "test", Path: "/spec/taints", Value: from},
		{Op: "replace", Path: "/spec/taints", Value: to},
	})
	return err
}

// PersistentVolume reads the named PV.
func (c *Client) PersistentVolume(ctx context.Context, name string) (*corev1.PersistentVolume, error) {
	return send(ctx, c.rest.Get().Resource("persistentvolumes").Name(name), &corev1.PersistentVolume{})
}

// HasDriver reports whether the CSI driver has registered with the node's kubelet.
func (c *Client) HasDriver(ctx context.Context, name string) (bool, error) {
	// Plain JSON, so that one field does not link in the whole storage group.
	type driver struct{ Name string }
	var csiNode struct{ Spec struct{ Drivers []driver } }
	body, err := c.rest.Get().AbsPath("/apis/storage.k8s.io/v1/csinodes", c.node).
		SetHeader("Accept", runtime.ContentTypeJSON).Timeout(requestTimeout).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &csiNode)
	}
	return slices.Contains(csiNode.Spec.Drivers, driver{name}), err
}

// CreateEvent records an Event about the Node.
func (c *Client) CreateEvent(ctx context.Context, eventType, reason, message string) error {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "nodeward-"},
		// The name stands for the UID, as in the kubelet's Events, so that
		// `kubectl describe node` shows them across a new registration.
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: c.node, UID: types.UID(c.node)},
		Source:         corev1.EventSource{Component: "nodeward", Host: c.node},
		Type:           eventType,
		Reason:         reason,
		Message:        message,
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
	_, err := send(ctx, c.rest.Post().Namespace(metav1.NamespaceDefault).Resource("events").Body(event), &corev1.Event{})
	return err
}
