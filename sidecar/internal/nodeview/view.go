// Package nodeview keeps the newest known state of the own Node.
package nodeview

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
)

// API is the part of the API server that the view needs.
type API interface {
	Node(ctx context.Context) (*corev1.Node, error)
	WatchNode(ctx context.Context, lifetime time.Duration) (watch.Interface, error)
}

// View merges what the watch, reads and writes learn about the Node. The Nodes
// that it hands out are shared and must not be changed.
type View struct {
	api API

	mu      sync.Mutex
	node    *corev1.Node
	version string
	changed chan struct{}
}

// New returns an empty view; Run fills it.
func New(api API) *View {
	return &View{api: api, changed: make(chan struct{})}
}

// Current returns the Node, or nil while it is unknown or deleted, and a
// channel that closes at its next change.
func (v *View) Current() (*corev1.Node, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.node, v.changed
}

// Observe takes in a state of the Node, unless a newer one is known.
func (v *View) Observe(node *corev1.Node) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.advance(trim(node), node.ResourceVersion)
}

// Refresh reads the Node from the API server.
func (v *View) Refresh(ctx context.Context) (*corev1.Node, error) {
	before, _ := v.Current()
	node, err := v.api.Node(ctx)
	v.mu.Lock()
	defer v.mu.Unlock()
	if apierrors.IsNotFound(err) && before != nil && v.node == before {
		v.replace(nil)
	}
	if err != nil {
		return nil, err
	}
	// A read is the truth even when its version is lower, as after etcd was restored.
	if v.node == before && v.version != node.ResourceVersion {
		v.version = ""
	}
	v.advance(trim(node), node.ResourceVersion)
	return node, nil
}

func (v *View) advance(node *corev1.Node, version string) {
	if order, err := resourceversion.CompareResourceVersion(version, v.version); err == nil && order <= 0 {
		return
	}
	v.version = version
	v.replace(node)
}

func (v *View) replace(node *corev1.Node) {
	v.node = node
	close(v.changed)
	v.changed = make(chan struct{})
}

// trim drops the largest part of a Node, which nothing here reads.
func trim(node *corev1.Node) *corev1.Node {
	node.ManagedFields = nil
	return node
}

// Run watches the Node until ctx ends.
func (v *View) Run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		// The server ends a watch after its lifetime, which spreads them over its replicas.
		lifetime, started := wait.Jitter(30*time.Minute, 1), time.Now()
		if err := v.watch(ctx, lifetime); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "The watch of the Node failed; starting it again")
		}
		lasted := time.Since(started)
		if lasted > lifetime-time.Minute {
			continue
		}
		// Every node loses its watch at once, so each waits 1 to 10 s, and 5 to 20 s in
		// a longer outage. Writes do not wait for the watch.
		pause := wait.Jitter(time.Second, 9)
		if lasted > time.Minute {
			failures = 0
		}
		if failures++; failures > 2 {
			pause = wait.Jitter(5*time.Second, 3)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (v *View) watch(ctx context.Context, lifetime time.Duration) error {
	// The deadline is for a watch that has stalled.
	ctx, cancel := context.WithTimeout(ctx, lifetime+time.Minute)
	defer cancel()
	watcher, err := v.api.WatchNode(ctx, lifetime)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	// A watch opens with the Node. Silence is all that it says of one deleted in between.
	silence := time.AfterFunc(5*time.Second, func() { _, _ = v.Refresh(ctx) }) // The view takes in the outcome.
	defer silence.Stop()
	for event := range watcher.ResultChan() {
		silence.Stop()
		node, ok := event.Object.(*corev1.Node)
		switch {
		case !ok:
			return apierrors.FromObject(event.Object)
		case event.Type == watch.Deleted:
			v.mu.Lock()
			v.advance(nil, node.ResourceVersion)
			v.mu.Unlock()
		default:
			v.Observe(node)
		}
	}
	return nil
}
