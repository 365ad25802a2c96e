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

// server has the Node at one version, or at 0 none. A read takes a second, and the test feeds the watch.
type server struct {
	version, reads atomic.Int64
	events         chan watch.Event
}

func at(version int64) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{ResourceVersion: strconv.FormatInt(version, 10)}}
}

func (s *server) Node(context.Context) (*corev1.Node, error) {
	s.reads.Add(1)
	version := s.version.Load()
	time.Sleep(time.Second)
	if version == 0 {
		return nil, apierrors.NewNotFound(corev1.Resource("nodes"), "node")
	}
	return at(version), nil
}

func (s *server) WatchNode(context.Context, time.Duration) (watch.Interface, error) {
	return watch.NewProxyWatcher(s.events), nil
}

func run(t *testing.T, version int64) (*server, *View) {
	s := &server{events: make(chan watch.Event)}
	s.version.Store(version)
	view := New(s)
	var running sync.WaitGroup
	running.Go(func() { view.Run(t.Context()) })
	t.Cleanup(func() { close(s.events); running.Wait() })
	return s, view
}

func requireAt(t *testing.T, view *View, version int64) {
	t.Helper()
	synctest.Wait()
	node, _ := view.Current()
	require.Equal(t, at(version), node)
}

func TestAStaleCacheIsNeverShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, view := run(t, 9)
		s.events <- watch.Event{Type: watch.Added, Object: at(7)}
		requireAt(t, view, 9)
		view.Observe(at(11))
		s.events <- watch.Event{Type: watch.Modified, Object: at(10)}
		requireAt(t, view, 11)
	})
}

func TestAReadIsBelievedWhenVersionsGoBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, view := run(t, 9)
		s.events <- watch.Event{Type: watch.Added, Object: at(9)}
		s.version.Store(3)
		_, err := view.Refresh(t.Context())
		require.NoError(t, err)
		requireAt(t, view, 3)
	})
}

func TestASilentWatchMeansADeletedNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, view := run(t, 9)
		time.Sleep(2 * time.Second)
		requireAt(t, view, 9)
		s.version.Store(0)
		time.Sleep(10 * time.Second)
		node, _ := view.Current()
		require.Nil(t, node)
	})
}

func TestCallersShareOnlyAReadThatStartsAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, view := run(t, 1)
		synctest.Wait()
		s.version.Store(2)
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				node, err := view.Refresh(t.Context())
				assert.NoError(t, err)
				assert.Equal(t, at(2), node)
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
