package writer

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
)

// A record says what nodeward did to a label. It cannot say what other clients did while nodeward was stopped,
// or while its watch was broken. The Node's managedFields can: the API server lists each label under the field
// manager that last added it or changed its value.
//
// managedFields do not show a request that sets a label to the value that it already has. They also do not tell
// one sidecar from another. The time of an entry is of no use here, because all of a manager's fields share it.

// setter is who last set a label, according to managedFields.
type setter int

const (
	// unknownSetter means that no manager lists the label. Once a Node's managedFields
	// are empty, the API server records no further update or patch in them.
	unknownSetter setter = iota
	// nodewardAlone means that nodeward is the only manager that lists the label.
	nodewardAlone
	// anotherClient means that another manager lists the label. That includes a client that has set nodeward's value
	// again, with server-side apply.
	anotherClient
)

// lastSetters returns the setter of each label of the Node, by key.
func lastSetters(node *corev1.Node) map[string]setter {
	setters := map[string]setter{}
	for _, entry := range node.ManagedFields {
		for _, key := range labelKeysOf(entry) {
			if entry.Manager != apiserver.FieldManager {
				setters[key] = anotherClient
			} else if setters[key] == unknownSetter {
				setters[key] = nodewardAlone
			}
		}
	}
	return setters
}

// wasLastSetByNodeward reports whether nodeward may treat the label on the Node as its own.
func (r record) wasLastSetByNodeward(key string, f facts) bool {
	last := f.lastSetters()[key]
	if last == unknownSetter {
		// This process has watched the Node since its own patch. A record from before a restart proves nothing.
		return r.addedSinceStart
	}
	return last == nodewardAlone
}

// labelKeysOf returns the labels that the entry lists, or nothing if the entry cannot be parsed.
func labelKeysOf(entry metav1.ManagedFieldsEntry) []string {
	var fields struct {
		Metadata struct {
			Labels map[string]struct{} `json:"f:labels"`
		} `json:"f:metadata"`
	}
	if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
		return nil
	}
	var keys []string
	for field := range fields.Metadata.Labels {
		if key, isLabel := strings.CutPrefix(field, "f:"); isLabel {
			keys = append(keys, key)
		}
	}
	return keys
}
