package chart

import (
	"reflect"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/internal/keymatch"
)

// Allow is what an agent may change on its own Node. It has a field for each list in the chart's files/allow.yaml,
// which also says how to add a list.
//
// The methods take a change in the form in which the policy describes it, such as "label example.com/a".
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

// List is one of an Allow's lists of exact keys and prefixes.
type List struct {
	ListFormat
	// Keys points to the field of the Allow.
	Keys *[]string
}

// entries returns a pointer to the field for the list.
func (a *Allow) entries(list ListFormat) *[]string {
	return reflect.ValueOf(a).Elem().Field(list.fieldIndex).Addr().Interface().(*[]string)
}

// Lists returns the lists of keys. It leaves out the lists of whole fields.
func (a *Allow) Lists() (lists []List) {
	for _, list := range format().KeyLists {
		lists = append(lists, List{ListFormat: list, Keys: a.entries(list)})
	}
	return lists
}

// ListOf returns the list that could allow the change, and the changed key. For a change to a whole field, it returns
// false.
func (a *Allow) ListOf(change string) (list List, key string, isKey bool) {
	for _, list := range a.Lists() {
		if key, isKey := strings.CutPrefix(change, list.Word+" "); isKey {
			return list, key, true
		}
	}
	return List{}, "", false
}

// Changes returns the changes that the lists of keys allow, and any cordon.
func (a *Allow) Changes() (changes []string) {
	for _, list := range a.Lists() {
		for _, key := range *list.Keys {
			changes = append(changes, list.Change(key))
		}
	}
	if a.Cordon {
		changes = append(changes, CordonChange())
	}
	return changes
}

// Covers reports whether the policy would admit the change. The caller must say whether the change is to one of the CSI
// driver's labels, or to a label that selects a pool, because no prefix covers those.
func (a *Allow) Covers(change string, isReservedLabel bool) bool {
	if list, key, isKey := a.ListOf(change); isKey {
		return list.key(key, isReservedLabel).IsCoveredBy(*list.Keys)
	}
	if a.Cordon && change == CordonChange() {
		return true
	}
	return slices.ContainsFunc(format().FieldLists, func(list ListFormat) bool {
		field, isOfList := strings.CutPrefix(change, list.Word+" ")
		return isOfList && slices.Contains(*a.entries(list), field)
	})
}

// IsReserved reports whether Kubernetes or nodeward acts on the key on every cluster, so that * does not cover it.
func (l List) IsReserved(key string) bool { return l.key(key, false).IsReserved() }

func (l List) key(name string, isReservedLabel bool) keymatch.Key {
	return keymatch.Key{Name: name, IsCondition: l.Name == "conditions", IsReservedLabel: isReservedLabel}
}

// Add adds everything that the other Allow has.
func (a *Allow) Add(other Allow) {
	for _, list := range format().allLists() {
		entries := a.entries(list)
		*entries = append(*entries, *other.entries(list)...)
	}
	a.Cordon = a.Cordon || other.Cordon
}

// Weight counts the entries of all the lists as the chart does for its limit, MaxKeys. It does not count a cordon.
func (a *Allow) Weight() int {
	weight := 0
	for _, list := range format().allLists() {
		for _, entry := range *a.entries(list) {
			if strings.HasSuffix(entry, "*") {
				weight += format().PrefixWeight
			} else {
				weight++
			}
		}
	}
	return weight
}
