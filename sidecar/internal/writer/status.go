package writer

import (
	"context"
	"maps"
	"slices"

	"github.com/nodeward/nodeward/internal/settings"
)

// Label describes one of the driver's labels on the Node.
type Label struct {
	Key   string
	Value string
	// Pods are the UIDs of the pods that have mounted a volume that needs the label.
	Pods []string
	// Idle is true only if it is certain that no pod needs the label.
	Idle bool
}

// Labels returns the driver's labels, sorted by key. It first waits until the PVs of the mounted volumes have been
// read, or ctx ends.
func (w *Writer) Labels(ctx context.Context) (labels []Label) {
	w.waitForPVs(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.currentFactsLocked()
	if f.node == nil {
		return nil
	}
	owned := w.rules().Owned(f.node.Labels)
	for _, key := range slices.Sorted(maps.Keys(owned)) {
		r := w.records[key].updatedFrom(key, f)
		pods := podsOf(r.mountedUsers(key, f.usage), f.usage)
		hasNoMount := len(pods) == 0 && f.usage.Complete
		// A shared label is never idle. Another volume may need it and be published by a symbolic link, with no mount.
		idle := hasNoMount && r.WasMounted && !w.isSharedLabel(key)
		labels = append(labels, Label{Key: key, Value: owned[key], Pods: pods, Idle: idle})
	}
	return labels
}

// waitForPVs returns once the PVs of all mounted volumes have been read, a read has failed, or ctx has ended.
func (w *Writer) waitForPVs(ctx context.Context) {
	for ctx.Err() == nil {
		usage, changed := w.config.Mounts.Scan()
		if len(usage.UnreadPVs) == 0 || usage.Err != nil {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (w *Writer) isSharedLabel(key string) bool {
	sharedLabels := w.config.Settings.Get().Driver.Volumes.ExtraLabels
	return slices.ContainsFunc(sharedLabels, func(shared settings.ExtraLabel) bool { return shared.Key == key })
}

// Counts has the numbers for the writer's metrics.
type Counts struct {
	// Waiting is the number of calls that have no result yet.
	Waiting int
	// Lost is how often a label that a mount needed has been lost since the process started.
	Lost int
	// Restored is how often a label has been restored since the process started.
	Restored int
	// Missing is the number of labels that have been reported as lost, and are not back yet.
	Missing int
}

// Counts returns the current numbers.
func (w *Writer) Counts() Counts {
	w.mu.Lock()
	defer w.mu.Unlock()
	return Counts{
		Waiting:  len(w.queue.snapshot()),
		Lost:     w.repairer.lostCount,
		Restored: w.repairer.restoredCount,
		Missing:  len(w.repairer.missing),
	}
}
