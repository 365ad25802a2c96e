// Package repair puts back a label that someone else removed while a pod had
// its volume mounted. That does not heal the pod, whose FUSE daemon has gone;
// it lets new pods on the node mount, which nothing else would.
package repair

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/csi"
	"github.com/nodeward/nodeward/internal/rules"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/calls"
	"github.com/nodeward/nodeward/sidecar/internal/events"
	"github.com/nodeward/nodeward/sidecar/internal/labeler"
	"github.com/nodeward/nodeward/sidecar/internal/metrics"
	"github.com/nodeward/nodeward/sidecar/internal/nodeview"
)

const (
	// A refusal is tried again slowly, since not every cure changes the Node.
	retryPause, refusalPause = 2 * time.Second, time.Minute
	// A label that keeps going is put back ever more slowly, up to longestTruce.
	firstTruce, longestTruce = time.Second, 5 * time.Minute
)

// Repairer follows the Node and the mount table.
type Repairer struct {
	Settings    *settings.Live
	WitnessFile string
	View        *nodeview.View
	Mounts      *csi.Mounts
	Labeler     csi.Labeler
	Events      *events.Recorder
	Metrics     *metrics.Metrics

	witness *witness
	truce   *flowcontrol.Backoff
	// previous holds the owned labels as of the last pass.
	previous map[string]string
	// lost maps each label that has been reported to the last refusal to restore it.
	lost map[string]string
}

// Run repairs until ctx ends.
func (r *Repairer) Run(ctx context.Context) error {
	r.witness, r.truce, r.lost = openWitness(r.WitnessFile), flowcontrol.NewBackOff(firstTruce, longestTruce), map[string]string{}
	mounted := make(chan struct{}, 1)
	watched := make(chan error, 1)
	go func() {
		watched <- r.Mounts.Watch(ctx, func() {
			select {
			case mounted <- struct{}{}:
			default:
			}
		})
	}()
	for {
		_, changed := r.View.Current()
		var retry <-chan time.Time
		if unfinished := r.pass(ctx); unfinished {
			retry = time.After(retryPause)
		} else if len(r.lost) > 0 {
			retry = time.After(refusalPause)
		}
		select {
		case <-changed:
		case <-mounted:
		case <-retry:
		case err := <-watched:
			return err
		}
	}
}

// pass reports whether there is work that no change will announce.
func (r *Repairer) pass(ctx context.Context) (unfinished bool) {
	ctx, cancel := context.WithTimeout(ctx, calls.Timeout)
	defer cancel()
	node, _ := r.View.Current()
	usage, err := r.Mounts.Scan(ctx)
	if err != nil {
		klog.V(1).InfoS("Cannot tell which labels are in use", "err", err)
	}
	var current map[string]string
	if node != nil {
		current = rules.New(r.Settings.Get()).Owned(node.Labels)
	}
	// A label that has only just gone was still there when a new mount came.
	recent := map[string]string{}
	maps.Copy(recent, r.previous)
	maps.Copy(recent, current)
	r.witness.observe(usage, recent)
	r.previous = current
	if node == nil {
		return err != nil
	}

	missing := r.witness.missing(usage, current)
	maps.DeleteFunc(r.lost, func(key, _ string) bool { _, still := missing[key]; return !still })
	if len(missing) > len(r.lost) {
		// The watch may have started from an old state, so ask before raising the alarm.
		fresh, err := r.View.Refresh(ctx)
		if err != nil {
			return true
		}
		missing = r.witness.missing(usage, fresh.Labels)
		r.report(missing, usage)
	}
	return r.Settings.Get().Mounts.Repair && r.restore(ctx, missing) || err != nil
}

func (r *Repairer) report(missing map[string]string, usage csi.Usage) {
	for key := range missing {
		if _, reported := r.lost[key]; !reported {
			r.lost[key] = ""
			r.Metrics.LabelsLost.Inc()
			r.Events.Warn("LabelLost", fmt.Sprintf("Label %s was removed while in use by %s. Their mounts stay broken: restart those pods.",
				key, labeler.DescribePods(usage.Pods[key])))
		}
	}
}

// restore sends the labels side by side, so that they share a PATCH but not a refusal.
func (r *Repairer) restore(ctx context.Context, missing map[string]string) (unfinished bool) {
	r.truce.GC()
	var group sync.WaitGroup
	var mu sync.Mutex
	waiting := false
	for key, value := range missing {
		if r.truce.IsInBackOffSinceUpdate(key, time.Now()) {
			waiting = true
			continue
		}
		group.Go(func() {
			err := r.Labeler.Change(ctx, rules.Changes{key: &value}, nil)
			mu.Lock()
			defer mu.Unlock()
			unfinished = r.conclude(key, err) || unfinished
		})
	}
	group.Wait()
	return unfinished || waiting
}

func (r *Repairer) conclude(key string, err error) (retry bool) {
	switch refusal := status.Convert(err); refusal.Code() {
	case codes.OK:
		delete(r.lost, key)
		r.truce.Next(key, time.Now())
		r.Metrics.LabelsRestored.Inc()
		r.Events.Inform("LabelRestored", fmt.Sprintf("Put label %s back, so that new pods can mount. If it goes again, the next repair waits up to %s.", key, r.truce.Get(key)))
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		return true
	default:
		if r.lost[key] != refusal.Message() {
			r.lost[key] = refusal.Message()
			r.Events.Warn("LabelNotRestored", fmt.Sprintf("Cannot put label %s back: %s", key, refusal.Message()))
		}
	}
	return false
}
