package chart

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCovers(t *testing.T) {
	labels := func(entries ...string) Allow { return Allow{Labels: entries} }
	conditions := func(entries ...string) Allow { return Allow{Conditions: entries} }
	for name, c := range map[string]struct {
		allow           Allow
		change          string
		isReservedLabel bool
		want            bool
	}{
		"an exact key":                 {allow: labels("a"), change: "label a", want: true},
		"a longer key":                 {allow: labels("a"), change: "label ab"},
		"a key in another case":        {allow: labels("a*"), change: "label A"},
		"a key of another list":        {allow: labels("*"), change: "annotation a"},
		"a prefix":                     {allow: labels("example.com/*"), change: "label example.com/a", want: true},
		"a key that equals the prefix": {allow: labels("a*"), change: "label a", want: true},
		"the other list of taints":     {allow: Allow{AddTaints: []string{"a"}}, change: "remove taint a"},

		"a reserved domain by *":              {allow: labels("*"), change: "label kubernetes.io/a"},
		"a reserved subdomain by *":           {allow: labels("*"), change: "label a.nodeward.io/b"},
		"a reserved domain in capitals":       {allow: labels("*"), change: "label K8S.io/a"},
		"a reserved domain after a space":     {allow: conditions("*"), change: "condition a k8s.io/b"},
		"a reserved domain by a part of it":   {allow: labels("k8s.i*"), change: "label k8s.io/a"},
		"a reserved domain by all of it":      {allow: labels("k8s.io*"), change: "label k8s.io/a", want: true},
		"a reserved domain without a slash":   {allow: labels("*"), change: "label k8s.io", want: true},
		"a domain that only ends like one":    {allow: labels("*"), change: "label a-k8s.io/b", want: true},
		"a reserved subdomain of that prefix": {allow: labels("k8s.io*"), change: "label k8s.io.k8s.io/a"},

		"a condition of Kubernetes by a prefix": {allow: conditions("Ready*"), change: "condition Ready"},
		"a condition of Kubernetes by name":     {allow: conditions("Ready"), change: "condition Ready", want: true},
		"a label with the name of a condition":  {allow: labels("*"), change: "label Ready", want: true},
		"a reserved label by a prefix":          {allow: labels("a*"), change: "label a", isReservedLabel: true},
		"a reserved label by name": {
			allow: labels("a"), change: "label a", isReservedLabel: true, want: true,
		},

		"a cordon":                 {allow: Allow{Cordon: true}, change: "field spec.unschedulable", want: true},
		"a cordon that is not set": {allow: labels("*"), change: "field spec.unschedulable"},
		"another field by cordon":  {allow: Allow{Cordon: true}, change: "field spec.providerID"},
		"a field":                  {allow: Allow{Fields: []string{"spec.a"}}, change: "field spec.a", want: true},
		"a field that may only be dropped": {
			allow: Allow{DropFields: []string{"status.a"}}, change: "field status.a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, c.want, c.allow.Covers(c.change, c.isReservedLabel))
		})
	}
}

func TestListOfPointsIntoTheAllow(t *testing.T) {
	var allow Allow
	list, key, isKey := allow.ListOf("remove taint example.com/a")
	require.True(t, isKey)
	require.Equal(t, "removeTaints", list.Name)
	*list.Keys = append(*list.Keys, key)
	require.Equal(t, Allow{RemoveTaints: []string{"example.com/a"}}, allow)

	_, _, isKey = allow.ListOf("field spec.providerID")
	require.False(t, isKey)
}

func TestIsReserved(t *testing.T) {
	for change, want := range map[string]bool{
		"label example.com/a":            false,
		"label Ready":                    false,
		"add taint node.kubernetes.io/a": true,
		"annotation Nodeward.io/a":       true,
		"condition Ready":                true,
		"condition KernelDeadlock":       false,
	} {
		list, key, _ := new(Allow).ListOf(change)
		require.Equal(t, want, list.IsReserved(key), change)
	}
}

func TestChanges(t *testing.T) {
	allow := Allow{Labels: []string{"a", "b*"}, AddTaints: []string{"c"}, Cordon: true}
	require.Equal(t, []string{"label a", "label b*", "add taint c", "field spec.unschedulable"}, allow.Changes())
}

func TestAdd(t *testing.T) {
	allow := Allow{Labels: []string{"a"}, Cordon: true}
	allow.Add(Allow{Labels: []string{"b"}, Finalizers: []string{"c"}, DropFields: []string{"status.d"}})
	require.Equal(t, Allow{
		Labels:     []string{"a", "b"},
		Finalizers: []string{"c"},
		DropFields: []string{"status.d"},
		Cordon:     true,
	}, allow)
}

func TestWeight(t *testing.T) {
	for name, c := range map[string]struct {
		allow Allow
		want  int
	}{
		"a cordon":   {allow: Allow{Cordon: true}, want: 0},
		"exact keys": {allow: Allow{Labels: []string{"a"}, Conditions: []string{"B", "C"}}, want: 3},
		"a prefix":   {allow: Allow{Annotations: []string{"a", "b*"}}, want: 21},
		"fields":     {allow: Allow{Fields: []string{"spec.a"}, DropFields: []string{"status.b"}}, want: 2},
	} {
		require.Equal(t, c.want, c.allow.Weight(), name)
	}
}
