// Package nodeview keeps the newest known state of the sidecar's own Node.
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

// View combines the states of the Node that come from the watch, from reads and from the responses to patches. The Node
// objects that it returns are shared, so callers must not change them.
type View struct {
	api API

	// Reads are numbered. reads is the number of the last read that has started, and finished is the number of the read
	// that returned lastRead. reading is the lock for lastRead. It is a channel so that a wait can be cancelled.
	reads, finished atomic.Int64
	reading         chan struct{}
	lastRead        *corev1.Node

	mu      sync.Mutex
	node    *corev1.Node
	version string
	changed chan struct{}
}

// New returns an empty view, which Run keeps up to date.
func New(api API) *View {
	return &View{api: api, reading: make(chan struct{}, 1), changed: make(chan struct{})}
}

// Current returns the Node, or nil while the Node is unknown or deleted. The channel is closed at the next change.
func (v *View) Current() (*corev1.Node, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.node, v.changed
}

// Observe records a state of the Node, unless the view already has a newer one.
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
	// A read that has already started is recent enough.
	return v.readAfter(ctx, v.finished.Load())
}

// Refresh returns the Node from a read that started after this call did. Concurrent callers share one read, so that
// many callers need no more memory than one.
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
	// Trust a read even if its resource version is lower than the known one, which happens after etcd is restored.
	if v.node == before && v.version != node.ResourceVersion {
		v.version = ""
	}
	v.advance(node, node.ResourceVersion)
	return node, nil
}

// advance stores the Node if its version is newer than the known one. It returns false if the version is older.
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
