package writer

import (
	"context"
	"maps"
	"slices"

	"github.com/nodeward/nodeward/internal/settings"
)

// Label is an owned label on the Node.
type Label struct {
	Key, Value string
	// Pods have a volume mounted that needs it.
	Pods []string
	// Idle is true only if it is known that no pod needs it.
	Idle bool
}

// Labels returns them in the order of their keys. Until ctx ends, it waits for mounted volumes that are being read.
func (w *Writer) Labels(ctx context.Context) (labels []Label) {
	for usage, changed := w.config.Mounts.Scan(); len(usage.Unread) > 0 && usage.Err == nil && ctx.Err() == nil; usage, changed = w.config.Mounts.Scan() {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.look()
	if f.node == nil {
		return nil
	}
	owned := w.rules().Owned(f.node.Labels)
	for _, key := range slices.Sorted(maps.Keys(owned)) {
		r := w.records[key].follow(key, f)
		// The mounts of one volume do not show how the others that share a label are published.
		shared := slices.ContainsFunc(w.config.Settings.Get().Driver.Volumes.ExtraLabels, func(extra settings.ExtraLabel) bool { return extra.Key == key })
		pods := podsOf(r.users(key, f.usage), f.usage)
		labels = append(labels, Label{key, owned[key], pods, len(pods) == 0 && f.usage.Complete && r.Mounted && !shared})
	}
	return labels
}

// Counts are the writer's figures.
type Counts struct {
	// Waiting counts the changes that have not had their answer.
	Waiting int
	// Lost and Restored count labels since the start, and Missing those that are lost now.
	Lost, Restored, Missing int
}

// Counts returns them as of now.
func (w *Writer) Counts() Counts {
	w.mu.Lock()
	defer w.mu.Unlock()
	return Counts{len(w.queue.snapshot()), w.repairer.losses, w.repairer.restores, len(w.repairer.missing)}
}
