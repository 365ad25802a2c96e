package nodeview

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// fakeAPI is an API server on which a read of the Node takes a second.
type fakeAPI struct {
	// version is the Node's resource version, or 0 if the Node is deleted.
	version atomic.Int64
	reads   atomic.Int64
	// events is the watch. The test sends its events.
	events chan watch.Event
}

func nodeAt(version int64) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{ResourceVersion: strconv.FormatInt(version, 10)}}
}

func (s *fakeAPI) Node(context.Context) (*corev1.Node, error) {
	s.reads.Add(1)
	version := s.version.Load()
	time.Sleep(time.Second)
	if version == 0 {
		return nil, apierrors.NewNotFound(corev1.Resource("nodes"), "node")
	}
	return nodeAt(version), nil
}

func (s *fakeAPI) WatchNode(context.Context, time.Duration) (watch.Interface, error) {
	return watch.NewProxyWatcher(s.events), nil
}

func startView(t *testing.T, version int64) (*fakeAPI, *View) {
	s := &fakeAPI{events: make(chan watch.Event)}
	s.version.Store(version)
	view := New(s)
	var running sync.WaitGroup
	running.Go(func() { view.Run(t.Context()) })
	t.Cleanup(func() {
		close(s.events)
		running.Wait()
	})
	return s, view
}

func requireVersion(t *testing.T, view *View, version int64) {
	t.Helper()
	synctest.Wait()
	node, _ := view.Current()
	require.Equal(t, nodeAt(version), node)
}

func TestAStaleCacheIsNeverShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, view := startView(t, 9)
		s.events <- watch.Event{Type: watch.Added, Object: nodeAt(7)}
		requireVersion(t, view, 9)
		view.Observe(nodeAt(11))
		s.events <- watch.Event{Type: watch.Modified, Object: nodeAt(10)}
		requireVersion(t, view, 11)
	})
}

func TestAReadIsTrustedWhenVersionsGoBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, view := startView(t, 9)
		s.events <- watch.Event{Type: watch.Added, Object: nodeAt(9)}
		s.version.Store(3)
		_, err := view.Refresh(t.Context())
		require.NoError(t, err)
		requireVersion(t, view, 3)
	})
}

func TestADeletedNodeIsNoticedWhenTheWatchStaysSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, view := startView(t, 9)
		time.Sleep(2 * time.Second)
		requireVersion(t, view, 9)
		s.version.Store(0)
		time.Sleep(10 * time.Second)
		node, _ := view.Current()
		require.Nil(t, node)
	})
}

func TestCallersShareOnlyAReadThatStartsAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, view := startView(t, 1)
		synctest.Wait()
		s.version.Store(2)
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				node, err := view.Refresh(t.Context())
				assert.NoError(t, err)
				assert.Equal(t, nodeAt(2), node)
			})
			callers.Go(func() {
				_, err := view.Get(t.Context())
				assert.NoError(t, err)
			})
		}
		callers.Wait()
		require.EqualValues(t, 2, s.reads.Load())
	})
}
