// Package taint removes the startup taint from a new Node, so that pods are scheduled there only once they can mount
// their volumes.
package taint

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
	"github.com/nodeward/nodeward/sidecar/internal/events"
	"github.com/nodeward/nodeward/sidecar/internal/nodeview"
)

// Remover removes the startup taint whenever the Node has it and both the CSI driver and the sidecar are ready.
type Remover struct {
	Settings *settings.Live
	API      *apiserver.Client
	View     *nodeview.View
	// Ready returns nil if the sidecar is ready.
	Ready  func() error
	Events *events.Recorder
	// Present is set to 1 while the Node has the taint, and otherwise to 0.
	Present prometheus.Gauge
}

// Run watches for the taint until ctx ends. It sends requests to the API server only while the Node has the taint.
func (r *Remover) Run(ctx context.Context) {
	backoff := newBackoff()
	lastReason := ""
	var lastRemoval time.Time
	for r.waitForTaint(ctx) {
		// The pause grows while the taint stays or keeps coming back. It is reset if the last removal was long ago.
		if !lastRemoval.IsZero() && time.Since(lastRemoval) > time.Minute {
			backoff = newBackoff()
			lastRemoval = time.Time{}
		}
		if err := r.remove(ctx); err == nil {
			lastReason = ""
			lastRemoval = time.Now()
		} else if err.Error() != lastReason {
			lastReason = err.Error()
			klog.InfoS("The startup taint stays on the Node for now. nodeward will try again to remove it",
				"reason", lastReason)
		}
		select {
		case <-time.After(backoff.Step()):
		case <-ctx.Done():
		}
	}
}

func newBackoff() wait.Backoff {
	return wait.Backoff{Duration: 250 * time.Millisecond, Factor: 1.5, Jitter: 0.5, Steps: 8}
}

// waitForTaint returns true as soon as the Node has the startup taint, and false once ctx has ended.
func (r *Remover) waitForTaint(ctx context.Context) bool {
	for ctx.Err() == nil {
		node, nodeChanged := r.View.Current()
		settingsChanged := r.Settings.Changed()
		if node != nil && slices.ContainsFunc(node.Spec.Taints, r.isStartupTaint) {
			r.Present.Set(1)
			return true
		}
		r.Present.Set(0)
		select {
		case <-nodeChanged:
		case <-settingsChanged:
		case <-ctx.Done():
		}
	}
	return false
}

func (r *Remover) isStartupTaint(taint corev1.Taint) bool {
	return taint.Key == r.Settings.Get().StartupTaint.Key
}

// remove returns nil if the taint is gone, and otherwise the reason why the taint stays.
func (r *Remover) remove(ctx context.Context) error {
	if err := r.Ready(); err != nil {
		return err
	}
	current := r.Settings.Get()
	registered, err := r.API.HasDriver(ctx, current.Driver.Name)
	if err != nil {
		return fmt.Errorf("cannot read this node's CSINode object: %w", err)
	}
	if !registered {
		return fmt.Errorf("CSI driver %s has not registered with the kubelet. "+
			"If this continues, check the driver's pod on this node", current.Driver.Name)
	}
	// A patch replaces the whole list of taints, and other agents remove their own startup taints at about this time.
	// So read the list as late as possible, and replace it only if it has not changed since.
	node, err := r.View.Refresh(ctx)
	if err != nil {
		return err
	}
	otherTaints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), r.isStartupTaint)
	if len(otherTaints) == len(node.Spec.Taints) {
		return nil
	}
	if err := r.API.ReplaceTaints(ctx, node.Spec.Taints, otherTaints); err != nil {
		return err
	}
	r.Events.Inform("StartupTaintRemoved", fmt.Sprintf("Removed the startup taint %s, "+
		"because CSI driver %s has registered with the kubelet and nodeward is ready. Nothing is needed.",
		current.StartupTaint.Key, current.Driver.Name))
	return nil
}
