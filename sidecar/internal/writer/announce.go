package writer

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// sentEvents records which Events have been sent about a label that is still lost, so that each is sent only once.
type sentEvents struct {
	// loss is true once the LabelLost Event has been sent.
	loss bool
	// obstacle identifies the cause that the last LabelNotRestored Event gave.
	obstacle string
}

func (r *repairer) announceLoss(key, node string, pods []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.missing[key].loss || r.records[key].State != stateLost {
		return
	}
	r.missing[key] = sentEvents{loss: true}
	r.lostCount++
	r.config.Events.Warn("LabelLost", fmt.Sprintf("Label %s was removed from the Node while it was in use by %s. "+
		"If the removal stopped the FUSE pod, the mounts of those pods are broken. "+
		"Fluid's FuseRecovery feature can repair the mounts once the label is back. Otherwise, restart the pods. "+
		"To find the pods, run: "+
		"kubectl get pods -A --field-selector spec.nodeName=%s -o "+
		"custom-columns=:metadata.namespace,:metadata.name,:metadata.uid | grep -F -e %s",
		key, describePods(pods), node, strings.Join(pods, " -e ")))
}

// announceObstacle reports that err keeps the label from being restored.
func (r *repairer) announceObstacle(key string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	cause := status.Convert(err)
	obstacle := cause.Message()
	// The error's text differs at each attempt during an outage. Treat all such errors as one, to send only one Event.
	if code := cause.Code(); code == codes.Unavailable || code == codes.DeadlineExceeded {
		obstacle = codes.Unavailable.String()
	}
	sent := r.missing[key]
	if sent.obstacle == obstacle || r.records[key].State != stateLost {
		return
	}
	sent.obstacle = obstacle
	r.missing[key] = sent
	r.config.Events.Warn("LabelNotRestored", fmt.Sprintf(
		"Cannot restore label %s, so new pods may fail to mount its volume. nodeward keeps trying. The cause: %s",
		key, cause.Message()))
}

func (r *repairer) announceRestored(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.announceRestoredLocked(key)
}

// announceRestoredLocked sends the LabelRestored Event, unless it has been sent already. It also lengthens the backoff
// before the label's next repair.
func (r *repairer) announceRestoredLocked(key string) {
	if _, missing := r.missing[key]; !missing {
		return
	}
	delete(r.missing, key)
	r.repairBackoff.Next(key, time.Now())
	r.restoredCount++
	r.config.Events.Inform("LabelRestored", fmt.Sprintf("Restored label %s, so that new pods can mount its volume. "+
		"If the label is removed again, nodeward waits up to %s before restoring it.", key, r.repairBackoff.Get(key)))
}

func (r *repairer) announceWithdrawn(key string, before record) {
	why := "The label had already been removed, but an earlier patch from nodeward arrived late and set it again"
	if before.State == stateRestored {
		why = "nodeward had restored the label for PersistentVolume " + before.Volumes[0] +
			", but that volume, or the volume that it refers to, has been deleted"
	}
	r.config.Events.Inform("LabelWithdrawn", fmt.Sprintf("Removed label %s. %s. Nothing is needed.", key, why))
}
