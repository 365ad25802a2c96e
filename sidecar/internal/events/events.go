// Package events reports what operators need to know as Kubernetes Events on the Node, and logs the same messages.
package events

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
)

// maxQueued limits how many Events can wait for the API server. When a Node with the default maximum of 1,000 labels is
// registered again, each label causes two Events, and all of those fit.
const maxQueued = 2048

// Create sends one Event.
type Create func(ctx context.Context, eventType, reason, message string) error

type event struct{ eventType, reason, message string }

// Recorder sends Events in the background, so that reporting an Event never blocks.
type Recorder struct {
	create Create
	queue  chan *event
}

// New returns a recorder. It sends Events only while Run is running.
func New(create Create) *Recorder {
	return &Recorder{create: create, queue: make(chan *event, maxQueued)}
}

// Warn reports something that a person should look at.
func (r *Recorder) Warn(reason, message string) {
	klog.ErrorS(nil, message, "event", reason)
	r.enqueue(&event{eventType: corev1.EventTypeWarning, reason: reason, message: message})
}

// Inform reports something that happened as expected.
func (r *Recorder) Inform(reason, message string) {
	klog.InfoS(message, "event", reason)
	r.enqueue(&event{eventType: corev1.EventTypeNormal, reason: reason, message: message})
}

// enqueue drops the Event if the queue is full. Its message has already been logged.
func (r *Recorder) enqueue(e *event) {
	select {
	case r.queue <- e:
	default:
	}
}

// Run sends Events until ctx ends. While the API server is unavailable, Run keeps retrying the current Event.
func (r *Recorder) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-r.queue:
			r.deliver(ctx, e)
		}
	}
}

func (r *Recorder) deliver(ctx context.Context, e *event) {
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 1, Steps: 4}
	for {
		err := r.create(ctx, e.eventType, e.reason, e.message)
		if err == nil {
			return
		}
		if apiserver.Refused(err) {
			klog.ErrorS(err, "The API server refused an Event, so it appears only in this log. "+
				"Check that nodeward's service account may create Events in the default namespace", "event", e.reason)
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(backoff.Step()):
		}
	}
}
