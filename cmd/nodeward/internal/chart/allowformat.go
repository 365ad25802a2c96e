package chart

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
)

// allowFormat is the content of the chart's files/allow.yaml, which explains the fields.
type allowFormat struct {
	KeyLists, FieldLists  []ListFormat
	CordonChange          string
	MaxKeys, PrefixWeight int
}

// ListFormat describes one of the lists that an `allow` can have.
type ListFormat struct {
	// Name is the list's name in the chart's values.
	Name string
	// Word comes before a key when the policy describes a change, as in "add taint example.com/a".
	Word string
	// Variable is the policy's variable that lists the changed keys, and AuditKey is the audit annotation that records
	// them. Both are empty for dropFields.
	Variable, AuditKey string

	// fieldIndex is the position of the list's field in the struct Allow.
	fieldIndex int
}

// Change returns the policy's description of a change to the key.
func (l ListFormat) Change(key string) string { return l.Word + " " + key }

// format returns the embedded file. It panics on a mistake in that file, which any test of this package would show.
var format = sync.OnceValue(func() allowFormat {
	var f allowFormat
	if err := readYAML("chart/files/allow.yaml", &f); err != nil {
		panic(err)
	}
	for _, lists := range [][]ListFormat{f.KeyLists, f.FieldLists} {
		for i := range lists {
			lists[i].fieldIndex = fieldIndexOf(lists[i].Name)
		}
	}
	return f
})

func fieldIndexOf(listName string) int {
	for field := range reflect.TypeFor[Allow]().Fields() {
		if field.Tag.Get("json") == listName {
			return field.Index[0]
		}
	}
	panic(fmt.Sprintf("files/allow.yaml defines the list %s. Add a field with the tag `json:%[1]q` to chart.Allow",
		listName))
}

func (f allowFormat) allLists() []ListFormat { return slices.Concat(f.KeyLists, f.FieldLists) }

// AuditedLists returns the lists whose changed keys or fields the auditing policy records in an annotation.
func AuditedLists() []ListFormat {
	return slices.DeleteFunc(format().allLists(), func(list ListFormat) bool { return list.AuditKey == "" })
}

// CordonChange returns the policy's description of a cordon or an uncordon.
func CordonChange() string { return format().CordonChange }

// MaxKeys returns the chart's limit on the entries for one service account. A cordon counts as one entry.
func MaxKeys() int { return format().MaxKeys }
