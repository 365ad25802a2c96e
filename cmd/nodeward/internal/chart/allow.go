package chart

import (
	"slices"
	"strings"

	"github.com/nodeward/nodeward/internal/settings"
)

// Allow is what an agent may change on its own Node. Its lists have exact keys, and prefixes that end in *.
type Allow struct {
	Labels       []string `json:"labels"`
	Annotations  []string `json:"annotations"`
	AddTaints    []string `json:"addTaints"`
	RemoveTaints []string `json:"removeTaints"`
	Conditions   []string `json:"conditions"`
	Finalizers   []string `json:"finalizers"`
	Fields       []string `json:"fields"`
	DropFields   []string `json:"dropFields"`
	Cordon       bool     `json:"cordon"`
}

// CordonChange is how the policy words a cordon or an uncordon.
const CordonChange = "field spec.unschedulable"

// List is one of an Allow's lists of keys.
type List struct {
	// Name is the list's name in the chart's values.
	Name string
	// Annotation is the audit annotation that has the changed keys of this kind.
	Annotation string
	// Word comes before a key when the policy words a change, as in "add taint example.com/a".
	Word string
	Keys *[]string
}

// Lists returns the lists of keys, in the order of values.yaml.
func (a *Allow) Lists() []List {
	return []List{
		{"labels", "labels", "label", &a.Labels},
		{"annotations", "annotations", "annotation", &a.Annotations},
		{"addTaints", "add-taints", "add taint", &a.AddTaints},
		{"removeTaints", "remove-taints", "remove taint", &a.RemoveTaints},
		{"conditions", "conditions", "condition", &a.Conditions},
		{"finalizers", "finalizers", "finalizer", &a.Finalizers},
	}
}

// ListOf takes a change in the policy's words. It returns the list that could allow the change, and the key.
// For a change to a whole field, it returns false.
func (a *Allow) ListOf(change string) (list List, key string, isKey bool) {
	for _, list := range a.Lists() {
		if key, isKey := strings.CutPrefix(change, list.Word+" "); isKey {
			return list, key, true
		}
	}
	return List{}, "", false
}

// Words returns the allowed keys, and any cordon, in the policy's words.
func (a *Allow) Words() (changes []string) {
	for _, list := range a.Lists() {
		for _, key := range *list.Keys {
			changes = append(changes, list.Word+" "+key)
		}
	}
	if a.Cordon {
		changes = append(changes, CordonChange)
	}
	return changes
}

// Covers reports whether the policy would admit the change, as its variable `refused` decides. The caller must say
// whether the change is to a label of the driver's, or one that a pool selects on. No prefix covers those.
func (a *Allow) Covers(change string, isReservedLabel bool) bool {
	list, key, isKey := a.ListOf(change)
	if !isKey {
		return change == CordonChange && a.Cordon || slices.Contains(a.Fields, strings.TrimPrefix(change, "field "))
	}
	if slices.Contains(*list.Keys, key) {
		return true
	}
	if isReservedLabel || list.isKubernetesCondition(key) {
		return false
	}
	// A prefix covers a key in a reserved domain only if it spells out the whole domain.
	domain, _, _ := strings.Cut(key, "/")
	return slices.ContainsFunc(*list.Keys, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return isPrefix && strings.HasPrefix(key, prefix) && (!list.IsReserved(key) || len(prefix) >= len(domain))
	})
}

// IsReserved reports whether Kubernetes or nodeward acts on the key, so that the prefix * does not cover it.
func (l List) IsReserved(key string) bool {
	return settings.InReservedDomain(strings.ToLower(key)) || l.isKubernetesCondition(key)
}

func (l List) isKubernetesCondition(key string) bool {
	conditions := []string{"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"}
	return l.Word == "condition" && slices.Contains(conditions, key)
}

// Add adds everything that the other allows.
func (a *Allow) Add(other Allow) {
	for i, list := range a.Lists() {
		*list.Keys = append(*list.Keys, *other.Lists()[i].Keys...)
	}
	a.Fields = append(a.Fields, other.Fields...)
	a.DropFields = append(a.DropFields, other.DropFields...)
	a.Cordon = a.Cordon || other.Cordon
}

// prefixWeight is how many keys a prefix counts for, because the policy takes longer to match one.
const prefixWeight = 20

// Weight counts the keys as the chart's limit does.
func (a *Allow) Weight() int {
	weight := len(a.Fields) + len(a.DropFields)
	for _, list := range a.Lists() {
		for _, key := range *list.Keys {
			if strings.HasSuffix(key, "*") {
				weight += prefixWeight
			} else {
				weight++
			}
		}
	}
	return weight
}
