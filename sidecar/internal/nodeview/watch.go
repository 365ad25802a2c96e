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
	for failures := 0; ctx.Err() == nil; {
		// The server ends a watch after its lifetime, which spreads them over its replicas.
		lifetime, started := wait.Jitter(30*time.Minute, 1), time.Now()
		if err := v.watch(ctx, lifetime); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "The watch of this Node failed. nodeward will start it again, so nothing is needed unless this repeats")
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
	// A watch starts from a cache, which may be older than what an earlier sidecar has written.
	if _, err := v.Get(ctx); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	watcher, err := v.api.WatchNode(ctx, lifetime)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	// A watch opens with the Node. Silence is all that it says of one deleted in between.
	silence := time.AfterFunc(5*time.Second, func() { _, _ = v.Refresh(ctx) }) // The view takes in the outcome.
	defer silence.Stop()
	opening := true
	for event := range watcher.ResultChan() {
		silence.Stop()
		node, ok := event.Object.(*corev1.Node)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		version := node.ResourceVersion
		if event.Type == watch.Deleted {
			node = nil
		}
		v.mu.Lock()
		current := v.advance(node, version)
		v.mu.Unlock()
		// Either this server's cache lags, or etcd was restored and versions went back. A read tells which.
		if opening && !current {
			if _, err := v.Refresh(ctx); err != nil {
				return err
			}
		}
		opening = false
	}
	return nil
}
