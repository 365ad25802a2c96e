package writer

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/sidecar/internal/mountusage"
)

// facts are the current state of the Node and the mounts. The Node must be read before the mounts. Otherwise a volume
// could be mounted and its label removed between the two reads, and the label would look unused.
type facts struct {
	now   time.Time
	node  *corev1.Node
	usage mountusage.Usage
	// deletedPVs is empty unless the repairer has just read the PVs of the label in question.
	deletedPVs deletedPVs
	// lastSetters parses the Node's managedFields on its first call. Most decisions never need them.
	lastSetters func() map[string]setter
}

// deletedPVs has the PVs that were found to be deleted.
type deletedPVs struct {
	names []string
	// readAt is when the reads of the PVs started.
	readAt time.Time
}

// factsAbout returns the facts that the Node gives. The caller adds the mounts.
func factsAbout(node *corev1.Node) facts {
	return facts{
		now:         time.Now(),
		node:        node,
		lastSetters: sync.OnceValue(func() map[string]setter { return lastSetters(node) }),
	}
}

// currentFactsLocked returns the current facts. Their Node is nil while it is unknown or deleted.
func (w *Writer) currentFactsLocked() facts {
	node, _ := w.config.View.Current()
	f := factsAbout(node)
	f.usage, _ = w.config.Mounts.Scan()
	return f
}

func (f facts) isOnNode(key string) bool {
	_, found := f.node.Labels[key]
	return found
}

// mountsNeeding returns the mounted volumes whose PVs show that they need the label.
func (f facts) mountsNeeding(key string) []string {
	return f.usage.VolumesByLabel[key]
}
