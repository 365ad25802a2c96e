package writer

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/internal/rules"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
)

// doubt remembers patches that got no answer. One may still be on its way, and
// could undo a later change that has been acknowledged. Its precondition rules
// that out as soon as the Node's version moves on.
type doubt struct {
	version string
	// changes holds only what would alter the Node at that version.
	changes rules.Changes
}

func (d *doubt) add(node *corev1.Node, changes rules.Changes) {
	if d.version != node.ResourceVersion {
		*d = doubt{version: node.ResourceVersion, changes: rules.Changes{}}
	}
	for key, value := range changes {
		if alters(node, key, value) {
			d.changes[key] = value
		}
	}
}

func alters(node *corev1.Node, key string, value *string) bool {
	current, present := node.Labels[key]
	if value == nil {
		return present
	}
	return !present || current != *value
}

// settle covers the one case that the precondition does not: changes that leave
// the Node, and so its version, as it is, while a patch in doubt says otherwise.
// It applies that older change now, which makes the lost patch obsolete.
func (w *Writer) settle(ctx context.Context, node *corev1.Node, changes rules.Changes) (*corev1.Node, error) {
	if w.doubt.version != node.ResourceVersion {
		return node, nil
	}
	contested := rules.Changes{}
	for key, value := range changes {
		if alters(node, key, value) {
			return node, nil
		}
		if older, ok := w.doubt.changes[key]; ok {
			contested = rules.Changes{key: older}
		}
	}
	if len(contested) == 0 {
		return node, nil
	}
	written, err := w.send(ctx, node, contested, true)
	if apiserver.RefusedContent(err) {
		return node, nil // The lost patch would be refused as well.
	}
	return written, err
}
