package chart

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheFormsOfAResource(t *testing.T) {
	for _, c := range []struct {
		key, group, inRBAC string
		wantMatched        []string
	}{
		{key: "secrets", inRBAC: "secrets", wantMatched: []string{"secrets/*"}},
		{key: "pods", inRBAC: "pods", wantMatched: []string{"pods/*", "bindings"}},
		{key: "pods/binding", inRBAC: "pods/binding", wantMatched: []string{"pods/binding", "bindings"}},
		{key: "pods/status", inRBAC: "pods/status", wantMatched: []string{"pods/status"}},
		{key: "pods.example.com", group: "example.com", inRBAC: "pods", wantMatched: []string{"pods/*"}},
		{key: "a.example.com/scale", group: "example.com", inRBAC: "a/scale", wantMatched: []string{"a/scale"}},
		{key: "*.apps", group: "apps", inRBAC: "*", wantMatched: []string{"*/*"}},
	} {
		t.Run(c.key, func(t *testing.T) {
			resource := ParseResource(c.key)
			require.Equal(t, ResourceOf(c.group, c.inRBAC), resource)
			require.Equal(t, c.key, resource.String())
			require.Equal(t, c.inRBAC, resource.InRBAC())
			require.Equal(t, c.wantMatched, resource.Matched())
		})
	}
}

func TestOnFindsTheMostSpecificEntry(t *testing.T) {
	ownNode := Limits{NodeField: "spec.nodeName"}
	deny := Limits{Deny: "true"}
	widgets := Resources{"widgets.example.com": deny, "widgets.example.com/status": ownNode}
	for name, c := range map[string]struct {
		entries          Resources
		written, wantKey string
	}{
		"the resource":          {entries: widgets, written: "widgets.example.com", wantKey: "widgets.example.com"},
		"another resource":      {entries: widgets, written: "parts.example.com"},
		"the whole group":       {entries: Resources{"*.apps": deny}, written: "daemonsets.apps", wantKey: "*.apps"},
		"another group":         {entries: Resources{"*.apps": deny}, written: "pods"},
		"the older bindings":    {entries: Resources{"pods": ownNode}, written: "bindings", wantKey: "pods"},
		"an eviction":           {entries: Resources{"pods": ownNode}, written: "pods/eviction"},
		"an eviction with deny": {entries: Resources{"pods": deny}, written: "pods/eviction", wantKey: "pods"},
		"a subresource with an entry": {
			entries: widgets, written: "widgets.example.com/status", wantKey: "widgets.example.com/status",
		},
		"a subresource without an entry": {
			entries: widgets, written: "widgets.example.com/scale", wantKey: "widgets.example.com",
		},
	} {
		t.Run(name, func(t *testing.T) {
			key, limits := c.entries.On(ParseResource(c.written))
			require.Equal(t, c.wantKey, key)
			require.Equal(t, c.entries[c.wantKey], limits)
		})
	}
}

func TestAnEntryBecomesText(t *testing.T) {
	for _, c := range []struct {
		entry          ObjectEntry
		want           Limits
		wantForOwnNode bool
	}{
		{entry: ObjectEntry{}, want: Limits{}},
		{entry: ObjectEntry{Deny: true}, want: Limits{Deny: "true"}},
		{entry: ObjectEntry{OnlyUnbound: true}, want: Limits{OnlyUnbound: "true"}},
		{entry: ObjectEntry{OnlyAnnotations: []string{"a", "b"}}, want: Limits{OnlyAnnotations: "a,b"}},
		{entry: ObjectEntry{NodeField: "a"}, want: Limits{NodeField: "a"}, wantForOwnNode: true},
		{entry: ObjectEntry{NodeLabel: "a"}, want: Limits{NodeLabel: "a"}, wantForOwnNode: true},
	} {
		require.Equal(t, c.want, c.entry.Limits())
		require.Equal(t, c.wantForOwnNode, c.entry.Limits().IsForOwnNode(), c.entry)
	}
}
