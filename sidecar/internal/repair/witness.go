package repair

import (
	"errors"
	"io/fs"
	"maps"

	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/csi"
	"github.com/nodeward/nodeward/internal/statefile"
)

// witness remembers the labels that were on the Node while a volume that needs
// them was mounted. Only those are ever restored, so no name that a tenant
// gives to a volume can bring a label to a Node.
type witness struct {
	path string
	// seen maps a PV's name to those labels.
	seen    map[string]map[string]string
	unsaved bool
}

func openWitness(path string) *witness {
	seen, err := statefile.Load[map[string]map[string]string](path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		klog.ErrorS(err, "Labels that were lost while nodeward was down will not be restored")
	}
	if seen == nil {
		seen = map[string]map[string]string{}
	}
	return &witness{path: path, seen: seen}
}

// observe notes which of labels the mounted volumes need, and forgets the
// volumes that are gone.
func (w *witness) observe(usage csi.Usage, labels map[string]string) {
	if !usage.Visible {
		return
	}
	known := len(w.seen)
	maps.DeleteFunc(w.seen, func(pv string, _ map[string]string) bool {
		_, mounted := usage.Volumes[pv]
		return !mounted
	})
	changed := len(w.seen) != known
	for pv, volume := range usage.Volumes {
		for _, key := range volume.Keys {
			value, present := labels[key]
			if before, noted := w.seen[pv][key]; !present || noted && before == value {
				continue
			}
			if w.seen[pv] == nil {
				w.seen[pv] = map[string]string{}
			}
			w.seen[pv][key], changed = value, true
		}
	}
	if changed || w.unsaved {
		err := statefile.Save(w.path, w.seen)
		if err != nil && !w.unsaved {
			klog.ErrorS(err, "Cannot record which labels are in use")
		}
		w.unsaved = err != nil
	}
}

// missing returns the witnessed labels of mounted volumes that are not among labels.
func (w *witness) missing(usage csi.Usage, labels map[string]string) map[string]string {
	lost := map[string]string{}
	for pv, volume := range usage.Volumes {
		for _, key := range volume.Keys {
			value, witnessed := w.seen[pv][key]
			if _, present := labels[key]; witnessed && !present {
				lost[key] = value
			}
		}
	}
	return lost
}
