package writer

import (
	"encoding/json"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
)

// A record says what nodeward did to a label. It cannot say what other clients did while nodeward was stopped,
// or while its watch was broken. The Node's managedFields can: the API server lists each label under the field
// manager that last added it or changed its value.
//
// managedFields do not show a request that sets a label to the value that it already has. They also do not tell
// one sidecar from another. The time of an entry is of no use here, because all of a manager's fields share it.

// ownership tells which labels of one version of the Node were last set by nodeward.
type ownership struct {
	// keys parses managedFields on its first call. Most decisions never need them.
	keys func() sets.Set[string]
}

func ownershipOf(node *corev1.Node) ownership {
	return ownership{keys: sync.OnceValue(func() sets.Set[string] { return labelsManagedOnlyByNodeward(node) })}
}

// lastSetByNodeward is false if the Node does not show who set the label, as when its managedFields were cleared.
func (o ownership) lastSetByNodeward(key string) bool {
	return o.keys().Has(key)
}

// labelsManagedOnlyByNodeward leaves out a label that another manager lists too. That happens when a client sets
// the same value with server-side apply.
func labelsManagedOnlyByNodeward(node *corev1.Node) sets.Set[string] {
	byNodeward := sets.New[string]()
	byOthers := sets.New[string]()
	for _, entry := range node.ManagedFields {
		if entry.Manager == apiserver.FieldManager {
			byNodeward.Insert(labelKeysOf(entry)...)
		} else {
			byOthers.Insert(labelKeysOf(entry)...)
		}
	}
	return byNodeward.Difference(byOthers)
}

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
