package settings

import (
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// Live is a settings file that is reloaded while the sidecar runs. When the sidecar runs in the CSI plugin's pod, an
// upgrade of nodeward's chart does not restart it.
type Live struct {
	path    string
	current atomic.Pointer[generation]
}

type generation struct {
	settings Settings
	replaced chan struct{}
}

// Open reads the file. An empty path gives the defaults.
func Open(path string) (*Live, error) {
	s, err := load(path)
	if err != nil {
		return nil, err
	}
	l := &Live{path: path}
	l.current.Store(&generation{settings: s, replaced: make(chan struct{})})
	return l, nil
}

// Get returns the current settings, which callers must not change.
func (l *Live) Get() Settings {
	return l.current.Load().settings
}

// Changed returns a channel that closes at the next change.
func (l *Live) Changed() <-chan struct{} {
	return l.current.Load().replaced
}

// Follow rereads the file until ctx ends.
func (l *Live) Follow(ctx context.Context) {
	failing := false
	wait.Until(func() {
		s, err := load(l.path)
		if err != nil && !failing {
			klog.ErrorS(err,
				"Cannot load the settings file. nodeward keeps its current settings until the file is fixed")
		}
		if failing = err != nil; !failing && !reflect.DeepEqual(s, l.Get()) {
			close(l.current.Swap(&generation{settings: s, replaced: make(chan struct{})}).replaced)
			klog.InfoS("The settings file has changed, and nodeward now uses the new settings")
		}
	}, 5*time.Second, ctx.Done())
}
