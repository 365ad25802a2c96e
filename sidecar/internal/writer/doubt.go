package writer

import (
	"maps"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nodeward/nodeward/internal/rules"
)

// doubtLifetime is the API server's own limit on a request.
const doubtLifetime = time.Minute

// doubts remembers, by key, the changes in patches that got no answer. Such a
// patch may still arrive, and undo a later change that has been acknowledged.
// Its precondition rules that out once the Node's version has moved on, but a
// change that leaves the Node as it is does not move the version.
type doubts map[string]doubt

type doubt struct {
	value *string
	// version is the patch's precondition, if it had one.
	version string
	expiry  time.Time
}

func (d doubts) add(node *corev1.Node, changes rules.Changes, version string) {
	for key, value := range changes {
		current, present := node.Labels[key]
		if alters := present != (value != nil) || present && current != *value; alters || version == "" {
			d[key] = doubt{value: value, version: version, expiry: time.Now().Add(doubtLifetime)}
		}
	}
}

// prune forgets the patches that can no longer be applied to node.
func (d doubts) prune(node *corev1.Node) {
	maps.DeleteFunc(d, func(_ string, old doubt) bool {
		return old.version != "" && old.version != node.ResourceVersion || time.Now().After(old.expiry)
	})
}

// check refuses changes that a patch in doubt could undo.
func (d doubts) check(changes rules.Changes) error {
	for key, value := range changes {
		if old, ok := d[key]; ok && !ptr.Equal(old.value, value) {
			return status.Errorf(codes.Unavailable, "an earlier change of %s got no answer, and could undo this one: repeat it in a minute", key)
		}
	}
	return nil
}
