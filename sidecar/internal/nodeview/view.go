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

	// Reads are numbered, so that a caller can tell whether another caller's read is recent enough to share.

	// lastStartedRead is the number of the last read that has started.
	lastStartedRead atomic.Int64
	// lastFinishedRead is the number of the read that returned lastReadNode.
	lastFinishedRead atomic.Int64
	// readLock allows one read at a time, and guards lastReadNode. It is a channel so that a wait can be cancelled.
	readLock     chan struct{}
	lastReadNode *corev1.Node

	// mu guards the fields below.
	mu   sync.Mutex
	node *corev1.Node
	// version is the newest resource version that has been seen. It stays set while the Node is deleted.
	version string
	changed chan struct{}
}

// New returns an empty view, which Run keeps up to date.
func New(api API) *View {
	return &View{api: api, readLock: make(chan struct{}, 1), changed: make(chan struct{})}
}

// Current returns the Node, or nil while the Node is unknown or deleted. The channel is closed at the next change.
func (v *View) Current() (*corev1.Node, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.node, v.changed
}

// Observe records a state of the Node, unless the view already has a newer one.
func (v *View) Observe(node *corev1.Node) {
	v.storeIfNewer(node, node.ResourceVersion)
}

// Get returns the Node, and reads it if it is unknown.
func (v *View) Get(ctx context.Context) (*corev1.Node, error) {
	if node, _ := v.Current(); node != nil {
		return node, nil
	}
	// A read that has already started is recent enough.
	return v.readAfter(ctx, v.lastFinishedRead.Load())
}

// Refresh returns the Node from a read that started after this call did. Concurrent callers share one read, so that
// many callers need no more memory than one.
func (v *View) Refresh(ctx context.Context) (*corev1.Node, error) {
	return v.readAfter(ctx, v.lastStartedRead.Load())
}

// readAfter returns the Node from a read whose number is above tooOld.
func (v *View) readAfter(ctx context.Context, tooOld int64) (*corev1.Node, error) {
	select {
	case v.readLock <- struct{}{}:
		defer func() { <-v.readLock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if v.lastFinishedRead.Load() > tooOld {
		return v.lastReadNode, nil
	}
	number := v.lastStartedRead.Add(1)
	node, err := v.read(ctx)
	if err != nil {
		return nil, err
	}
	v.lastReadNode = node
	v.lastFinishedRead.Store(number)
	return node, nil
}

// read gets the Node from the API server, and updates the view.
func (v *View) read(ctx context.Context) (*corev1.Node, error) {
	before, _ := v.Current()
	node, err := v.api.Node(ctx)
	v.mu.Lock()
	defer v.mu.Unlock()
	// If the watch or a patch has changed the view during the read, the view may be newer than the read's result.
	viewIsUnchanged := v.node == before
	if apierrors.IsNotFound(err) && viewIsUnchanged && v.node != nil {
		v.replaceLocked(nil)
	}
	if err != nil {
		return nil, err
	}
	// Trust a read even if its resource version is lower than the known one, which happens after etcd is restored.
	if viewIsUnchanged && v.version != node.ResourceVersion {
		v.version = ""
	}
	v.storeIfNewerLocked(node, node.ResourceVersion)
	return node, nil
}

// storeIfNewer stores the Node, or nil for a deleted Node, unless the view already has this version or a newer one. It
// reports whether the version is older than the known one.
func (v *View) storeIfNewer(node *corev1.Node, version string) (isOlder bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.storeIfNewerLocked(node, version)
}

func (v *View) storeIfNewerLocked(node *corev1.Node, version string) (isOlder bool) {
	// The comparison fails while no version is known. Any version then counts as newer.
	order, err := resourceversion.CompareResourceVersion(version, v.version)
	if err == nil && order <= 0 {
		return order < 0
	}
	v.version = version
	v.replaceLocked(node)
	return false
}

func (v *View) replaceLocked(node *corev1.Node) {
	v.node = node
	close(v.changed)
	v.changed = make(chan struct{})
}
