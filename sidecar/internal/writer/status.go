package writer

import (
	"context"
	"maps"
	"slices"

	"github.com/nodeward/nodeward/internal/settings"
)

// Label describes one of the driver's labels on the Node.
type Label struct {
	Key, Value string
	// Pods are the UIDs of the pods that have mounted a volume that needs the label.
	Pods []string
	// Idle is true only if it is certain that no pod needs the label.
	Idle bool
}

// Labels returns the driver's labels, sorted by key. It first waits until the PVs of the mounted volumes have been
// read, or ctx ends.
func (w *Writer) Labels(ctx context.Context) (labels []Label) {
	usage, changed := w.config.Mounts.Scan()
	for len(usage.UnreadPVs) > 0 && usage.Err == nil && ctx.Err() == nil {
		select {
		case <-changed:
		case <-ctx.Done():
		}
		usage, changed = w.config.Mounts.Scan()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.currentFacts()
	if f.node == nil {
		return nil
	}
	owned := w.rules().Owned(f.node.Labels)
	for _, key := range slices.Sorted(maps.Keys(owned)) {
		r := w.records[key].follow(key, f)
		// A shared label is never idle. Another volume may need it and be published by a symbolic link, with no mount.
		shared := slices.ContainsFunc(w.config.Settings.Get().Driver.Volumes.ExtraLabels,
			func(extra settings.ExtraLabel) bool { return extra.Key == key })
		pods := podsOf(r.users(key, f.usage), f.usage)
		idle := len(pods) == 0 && f.usage.Complete && r.Mounted && !shared
		labels = append(labels, Label{Key: key, Value: owned[key], Pods: pods, Idle: idle})
	}
	return labels
}

// Counts has the numbers for the writer's metrics.
type Counts struct {
	// Waiting is the number of calls that have no result yet.
	Waiting int
	// Lost and Restored count labels since the process started. Missing is the number of labels that are lost now.
	Lost, Restored, Missing int
}

// Counts returns the current numbers.
func (w *Writer) Counts() Counts {
	w.mu.Lock()
	defer w.mu.Unlock()
	return Counts{len(w.queue.snapshot()), w.repairer.losses, w.repairer.restores, len(w.repairer.missing)}
}
