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

// generation is one version of the settings.
type generation struct {
	settings Settings
	// replaced is closed when a newer generation takes the place of this one.
	replaced chan struct{}
}

func newGeneration(s Settings) *generation {
	return &generation{settings: s, replaced: make(chan struct{})}
}

// Open reads the file. An empty path gives the defaults.
func Open(path string) (*Live, error) {
	s, err := load(path)
	if err != nil {
		return nil, err
	}
	l := &Live{path: path}
	l.current.Store(newGeneration(s))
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
	wasFailing := false
	wait.Until(func() {
		err := l.reload()
		if err != nil && !wasFailing {
			klog.ErrorS(err,
				"Cannot load the settings file. nodeward keeps its current settings until the file is fixed")
		}
		wasFailing = err != nil
	}, 5*time.Second, ctx.Done())
}

func (l *Live) reload() error {
	s, err := load(l.path)
	if err != nil {
		return err
	}
	if reflect.DeepEqual(s, l.Get()) {
		return nil
	}
	previous := l.current.Swap(newGeneration(s))
	close(previous.replaced)
	klog.InfoS("The settings file has changed, and nodeward now uses the new settings")
	return nil
}
