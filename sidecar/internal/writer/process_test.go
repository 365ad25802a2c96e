package writer

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"testing/fstest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodeward/nodeward/internal/mounttable"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
	"github.com/nodeward/nodeward/sidecar/internal/mountusage"
	"github.com/nodeward/nodeward/sidecar/internal/nodeview"
)

var errNetwork = apierrors.NewInternalError(errors.New("lost on the way"))

// process is one run of the sidecar, from its start until it is killed. It connects a real writer, view and mount
// tracker to the world, by acting as their API server, mount table, state directory and Event recorder.
type process struct {
	*world
	*Writer
	// ctx ends when the process is killed.
	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
	// lastSeenMounts is the content of the mount table at the last call of Changed.
	lastSeenMounts map[mounttable.Mount]time.Time
}

func (w *world) startSidecar() {
	p := &process{world: w}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	live, _ := settings.Open("") // The defaults cannot fail.
	view := nodeview.New(p)
	mounts := mountusage.NewTracker(mountusage.Config{Settings: live, Table: p, GetPV: p.getPV})
	p.Writer = New(Config{
		Settings: live,
		View:     view,
		Mounts:   mounts,
		Store:    p,
		Events:   p,
		Patch:    p.patch,
		Permit:   p.ctx.Err,
	})
	for _, run := range []func(context.Context){view.Run, mounts.Run, p.Run} {
		p.goroutines.Go(func() { run(p.ctx) })
	}
	w.do(func() { w.sidecar = p })
}

// killSidecar gives the sidecar no chance to save anything.
func (w *world) killSidecar() {
	w.do(func() {
		w.sidecar.cancel()
		w.logf("kill")
	})
	w.sidecar.goroutines.Wait()
}

// crossNetwork waits while one request or one response is on its way. It fails if the message is lost.
func (p *process) crossNetwork(ctx context.Context) error {
	var delay time.Duration
	var isLost bool
	p.do(func() { delay, isLost = p.nextMessageFate() })
	if !sleep(ctx, delay) || isLost {
		return errNetwork
	}
	return nil
}

// sleep returns false if ctx has ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (p *process) patch(ctx context.Context, changes policy.Changes, version string) (node *corev1.Node, err error) {
	var beforeApply func()
	var isDropped bool
	p.do(func() {
		// Throttled is the error of a patch that has certainly not been sent.
		if ctx.Err() != nil || p.random.Float64() < p.faultRate/10 {
			err = apiserver.Throttled{Until: time.Now().Add(time.Second)}
			return
		}
		p.logf("sending %s", changes.Patch(version))
		beforeApply = p.onPatch(changes)
		isDropped = p.dropPatches
	})
	if err != nil {
		return nil, err
	}
	if p.crossNetwork(ctx) != nil || isDropped {
		arriveLate := func() { _, _ = p.applyPatch(changes, version, beforeApply) } // Nobody waits for the answer.
		p.do(func() { p.latePatches = append(p.latePatches, arriveLate) })
		return nil, errNetwork
	}
	p.do(func() { node, err = p.applyPatch(changes, version, beforeApply) })
	if networkErr := p.crossNetwork(ctx); networkErr != nil {
		return nil, networkErr
	}
	return node, err
}

// applyPatch does what the API server does when a patch from the sidecar arrives.
func (w *world) applyPatch(changes policy.Changes, version string, beforeApply func()) (*corev1.Node, error) {
	if version != "" && version != w.node().ResourceVersion {
		return nil, apierrors.NewConflict(corev1.Resource("nodes"), "node", errors.New("it has changed"))
	}
	if err := w.admit(changes); err != nil {
		return nil, apierrors.NewForbidden(corev1.Resource("nodes"), "node", err)
	}
	if _, isDenied := changes[w.deniedByWebhook]; isDenied {
		return nil, apierrors.NewForbidden(corev1.Resource("nodes"), "node", errors.New("a webhook denies it"))
	}
	w.logf("applying %s", changes.Patch(version))
	beforeApply()
	w.changeLabelsAs(apiserver.FieldManager, changes)
	return w.node().DeepCopy(), nil
}

// admit returns an error if the Node's restrictions forbid the changes.
func (w *world) admit(changes policy.Changes) error {
	return policy.NewRules(settings.Default()).Open(w.node()).Admit(changes)
}

// Node implements nodeview.API.
func (p *process) Node(ctx context.Context) (node *corev1.Node, err error) {
	p.do(func() {
		p.reads++
		node = p.node().DeepCopy()
		if p.unreadableNode {
			err = errNetwork
		}
	})
	return node, cmp.Or(p.crossNetwork(ctx), err)
}

// WatchNode implements nodeview.API. The watch starts from a cache that may be up to two versions behind.
func (p *process) WatchNode(ctx context.Context, _ time.Duration) (watch.Interface, error) {
	var first int
	p.do(func() { first = max(len(p.nodeVersions)-1-p.random.IntN(3), 0) })
	events := make(chan watch.Event)
	p.goroutines.Go(func() {
		defer close(events)
		p.sendNodeVersions(ctx, first, events)
	})
	return watch.NewProxyWatcher(events), nil
}

// sendNodeVersions sends each version of the Node from the index next on, until ctx ends or the network loses one.
func (p *process) sendNodeVersions(ctx context.Context, next int, events chan<- watch.Event) {
	for ctx.Err() == nil {
		var unsent []*corev1.Node
		var changed <-chan struct{}
		p.do(func() {
			unsent = p.nodeVersions[next:]
			changed = p.changed
		})
		next += len(unsent)
		for _, node := range unsent {
			if p.crossNetwork(ctx) != nil {
				return
			}
			select {
			case events <- watch.Event{Type: watch.Modified, Object: node.DeepCopy()}:
			case <-ctx.Done():
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (p *process) getPV(ctx context.Context, name string) (pv *corev1.PersistentVolume, err error) {
	var delay time.Duration
	p.do(func() {
		p.reads++
		pv = p.pvs[name].DeepCopy()
		delay = p.slowPVs[name]
		if p.unreadablePVs[name] {
			err = errNetwork
		} else if pv == nil {
			err = apierrors.NewNotFound(corev1.Resource("persistentvolumes"), name)
		}
	})
	if p.crossNetwork(ctx) != nil || !sleep(ctx, delay) {
		return nil, errNetwork
	}
	return pv, err
}

// Read implements mountusage.Table.
func (p *process) Read() (mounts []mounttable.Mount, visible bool, err error) {
	p.do(func() {
		err = p.mountTableErr
		if err == nil {
			mounts = slices.Collect(maps.Keys(p.mounts))
		}
	})
	return mounts, err == nil, err
}

// Changed implements mountusage.Table.
func (p *process) Changed() (changed bool) {
	p.do(func() {
		changed = !maps.Equal(p.lastSeenMounts, p.mounts)
		p.lastSeenMounts = maps.Clone(p.mounts)
	})
	return changed
}

// Watch implements mountusage.Table. Like the real table, it may report a change 200 ms late.
func (p *process) Watch(ctx context.Context, changed func()) {
	for ctx.Err() == nil {
		var nextChange <-chan struct{}
		p.do(func() { nextChange = p.changed })
		changed()
		select {
		case <-nextChange:
			sleep(ctx, 200*time.Millisecond)
		case <-ctx.Done():
		}
	}
}

// Open implements Store.
func (p *process) Open(name string) (fs.File, error) { return p.disk.Open(name) }

// Put implements Store. A process that has been killed writes nothing.
func (p *process) Put(name string, data []byte) error {
	p.do(func() {
		if p.ctx.Err() == nil {
			p.disk[name] = &fstest.MapFile{Data: data}
		}
	})
	return nil
}

// Delete implements Store.
func (p *process) Delete(name string) { delete(p.disk, name) }

// Warn implements Events.
func (p *process) Warn(reason, message string) {
	p.do(func() {
		p.events = append(p.events, reason+": "+message)
		p.logf("%s: %.100s", reason, message)
	})
}

// Inform implements Events.
func (p *process) Inform(reason, message string) { p.Warn(reason, message) }
