// Package nodeview keeps the newest known state of the own Node.
package nodeview

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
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

	// reads counts those that have started, and finished is the number of lastRead.
	// reading is a lock whose wait can be cancelled, and guards lastRead.
	reads, finished atomic.Int64
	reading         chan struct{}
	lastRead        *corev1.Node

	mu      sync.Mutex
	node    *corev1.Node
	version string
	changed chan struct{}
}

// New returns an empty view; Run fills it.
func New(api API) *View {
	return &View{api: api, reading: make(chan struct{}, 1), changed: make(chan struct{})}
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
	v.advance(node, node.ResourceVersion)
}

// Get returns the Node, and reads it if it is unknown.
func (v *View) Get(ctx context.Context) (*corev1.Node, error) {
	if node, _ := v.Current(); node != nil {
		return node, nil
	}
	// A read that is under way will do.
	return v.readAfter(ctx, v.finished.Load())
}

// Refresh returns the Node from a read that started after this call did. Callers
// that wait together share one, so that many of them cost no more memory than one.
func (v *View) Refresh(ctx context.Context) (*corev1.Node, error) {
	return v.readAfter(ctx, v.reads.Load())
}

// readAfter returns the Node from a read whose number is above earlier.
func (v *View) readAfter(ctx context.Context, earlier int64) (*corev1.Node, error) {
	select {
	case v.reading <- struct{}{}:
		defer func() { <-v.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if v.finished.Load() <= earlier {
		number := v.reads.Add(1)
		node, err := v.read(ctx)
		if err != nil {
			return nil, err
		}
		v.lastRead = node
		v.finished.Store(number)
	}
	return v.lastRead, nil
}

func (v *View) read(ctx context.Context) (*corev1.Node, error) {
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
	v.advance(node, node.ResourceVersion)
	return node, nil
}

// advance reports false for a version that is older than the known one.
func (v *View) advance(node *corev1.Node, version string) bool {
	if order, err := resourceversion.CompareResourceVersion(version, v.version); err == nil && order <= 0 {
		return order == 0
	}
	v.version = version
	v.replace(node)
	return true
}

func (v *View) replace(node *corev1.Node) {
	v.node = node
	close(v.changed)
	v.changed = make(chan struct{})
}
