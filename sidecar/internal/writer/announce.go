package writer

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// told is what operators have heard of a label that is still lost, so that they hear it once.
type told struct {
	loss     bool
	obstacle string
}

func (r *repairer) announceLoss(key, node string, pods []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.missing[key].loss || r.records[key].State != lost {
		return
	}
	r.missing[key] = told{loss: true}
	r.losses++
	r.config.Events.Warn("LabelLost", fmt.Sprintf("Label %s was removed while in use by %s. If that stopped the FUSE pod, their mounts are broken: "+
		"Fluid's FuseRecovery can heal them once the label is back, and otherwise they must restart. To find them: "+
		"kubectl get pods -A --field-selector spec.nodeName=%s -o custom-columns=:metadata.namespace,:metadata.name,:metadata.uid | grep -F -e %s",
		key, describePods(pods), node, strings.Join(pods, " -e ")))
}

func (r *repairer) announceObstacle(key string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	cause := status.Convert(err)
	obstacle := cause.Message()
	// An outage has another wording at each try.
	if code := cause.Code(); code == codes.Unavailable || code == codes.DeadlineExceeded {
		obstacle = codes.Unavailable.String()
	}
	if heard := r.missing[key]; heard.obstacle != obstacle && r.records[key].State == lost {
		r.missing[key] = told{heard.loss, obstacle}
		r.config.Events.Warn("LabelNotRestored", fmt.Sprintf("Cannot put label %s back: %s", key, cause.Message()))
	}
}

// announceRestored does nothing if operators have heard of it already. The caller holds mu.
func (r *repairer) announceRestored(key string) {
	if _, missing := r.missing[key]; !missing {
		return
	}
	delete(r.missing, key)
	r.fights.Next(key, time.Now())
	r.restores++
	r.config.Events.Inform("LabelRestored", fmt.Sprintf("Put label %s back, so that new pods can mount. If it goes again, the next repair waits up to %s.", key, r.fights.Get(key)))
}

func (r *repairer) announceWithdrawn(key string, was record) {
	why := "which a patch that arrived late had brought back"
	if was.State == restored {
		why = "which nodeward had put back, since PersistentVolume " + was.Volumes[0] + " or its source has been deleted"
	}
	r.config.Events.Inform("LabelWithdrawn", fmt.Sprintf("Removed label %s, %s.", key, why))
}
