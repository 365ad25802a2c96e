package nodeview

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
)

// Run watches the Node until ctx ends.
func (v *View) Run(ctx context.Context) {
	failuresInARow := 0
	for ctx.Err() == nil {
		// The API server ends the watch after this time. Reconnecting spreads the nodes' watches over its replicas.
		lifetime := wait.Jitter(30*time.Minute, 1)
		started := time.Now()
		if err := v.watch(ctx, lifetime); err != nil && ctx.Err() == nil {
			klog.ErrorS(err,
				"The watch of this Node failed. nodeward will start it again, so nothing is needed unless this repeats")
		}
		lasted := time.Since(started)
		if endedAsPlanned := lasted > lifetime-time.Minute; endedAsPlanned {
			continue
		}
		if lasted > time.Minute {
			failuresInARow = 0
		}
		failuresInARow++
		select {
		case <-ctx.Done():
		case <-time.After(pauseAfter(failuresInARow)):
		}
	}
}

// pauseAfter returns how long to wait before the next watch. When an API server stops, every node loses its watch at
// once. Each sidecar therefore waits a random 1 to 10 seconds, or 5 to 20 seconds in a longer outage. Label changes do
// not wait for the watch.
func pauseAfter(failuresInARow int) time.Duration {
	if failuresInARow > 2 {
		return wait.Jitter(5*time.Second, 3)
	}
	return wait.Jitter(time.Second, 9)
}

func (v *View) watch(ctx context.Context, lifetime time.Duration) error {
	// The deadline ends a watch that has stalled without being closed.
	ctx, cancel := context.WithTimeout(ctx, lifetime+time.Minute)
	defer cancel()
	// Read the Node first. A watch starts from a cache, which may not have the last patch of the previous sidecar yet.
	if _, err := v.Get(ctx); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	watcher, err := v.api.WatchNode(ctx, lifetime)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	// A watch normally starts with an event for the Node. If the Node has just been deleted, no event comes, so read
	// the Node after a short silence. Refresh stores the result in the view.
	readAfterSilence := time.AfterFunc(5*time.Second, func() { _, _ = v.Refresh(ctx) })
	defer readAfterSilence.Stop()
	isFirstEvent := true
	for event := range watcher.ResultChan() {
		readAfterSilence.Stop()
		node, ok := event.Object.(*corev1.Node)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		version := node.ResourceVersion
		if event.Type == watch.Deleted {
			node = nil
		}
		isOlder := v.storeIfNewer(node, version)
		// If the first event is older than the known Node, either this API server's cache is behind, or etcd was
		// restored and the versions went back. A read shows which is true.
		if isFirstEvent && isOlder {
			if _, err := v.Refresh(ctx); err != nil {
				return err
			}
		}
		isFirstEvent = false
	}
	return nil
}
