package chart

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func embeddedProfiles(t *testing.T) Profiles {
	profiles, err := loadProfiles()
	require.NoError(t, err)
	return profiles
}

func TestForImages(t *testing.T) {
	const (
		calico    = "docker.io/calico/node:v3"
		flannel   = "ghcr.io/flannel-io/flannel:v0"
		kured     = "ghcr.io/kubereboot/kured:1"
		fluentBit = "fluent/fluent-bit:5"
	)
	profiles := embeddedProfiles(t)
	for name, c := range map[string]struct {
		images []string
		want   string
	}{
		"a registry and a tag":           {images: []string{calico}, want: "calico-node"},
		"a port and a digest":            {images: []string{"mirror:5000/calico/node@sha256:ab"}, want: "calico-node"},
		"a flattened path":               {images: []string{"mirror/calico-node:v3"}, want: "calico-node"},
		"a mirrored image":               {images: []string{"rancher/mirrored-calico-node:v3"}, want: "calico-node"},
		"a name that only ends the same": {images: []string{"example.com/not-kured:1"}},
		"an unknown image":               {images: []string{"example.com/tuner:1"}},
		"an unknown image beside":        {images: []string{"example.com/tuner:1", kured}, want: "kured"},
		"a log forwarder alone":          {images: []string{fluentBit}, want: "fluent-bit"},
		"a log forwarder beside":         {images: []string{fluentBit, kured}, want: "kured"},
		"two agents with a profile":      {images: []string{calico, flannel}, want: "canal"},
		"two agents without a profile":   {images: []string{calico, kured}},
	} {
		require.Equal(t, c.want, profiles.ForImages(c.images).Name, name)
	}
}

func TestListsWrites(t *testing.T) {
	profiles := embeddedProfiles(t)
	for name, want := range map[string]bool{
		"flannel":  true,  // This profile has only `allow`.
		"multus":   true,  // This profile has only `objects`.
		"canal":    true,  // This profile only includes others.
		"filebeat": false, // This profile has only a fix.
		OwnNode:    false,
		"unknown":  false,
	} {
		require.Equal(t, want, profiles.Named(name).ListsWrites(), name)
	}
}

func TestAProfileHasWhatItIncludes(t *testing.T) {
	profiles := embeddedProfiles(t)
	canal := profiles.Named("canal")
	require.NotEmpty(t, canal.Includes)
	for _, name := range canal.Includes {
		included := profiles.Named(name)
		require.Subset(t, canal.Allow.Changes(), included.Allow.Changes(), name)
		require.Subset(t, canal.Limits(), included.Limits(), name)
		require.Subset(t, canal.Needs, included.Needs, name)
	}
}

func TestAProfileKeepsItsOwnEntryForAResource(t *testing.T) {
	var own, included Profile
	own.Objects.Resources = map[string]ObjectEntry{"pods": {Deny: true}}
	included.Objects.Resources = map[string]ObjectEntry{"pods": {NodeField: "spec.nodeName"}, "secrets": {Deny: true}}
	own.include(included)
	require.Equal(t, Resources{"pods": {Deny: "true"}, "secrets": {Deny: "true"}}, own.Limits())
}

func TestFixFor(t *testing.T) {
	profile := Profile{Fixes: []Fix{{Resources: []string{"secrets"}}, {Resources: []string{"a.apps", "nodes/proxy"}}}}
	require.Same(t, &profile.Fixes[0], profile.FixFor(ParseResource("secrets")))
	require.Same(t, &profile.Fixes[1], profile.FixFor(ParseResource("nodes/proxy")))
	require.Nil(t, profile.FixFor(ParseResource("nodes")))
}

func TestNeedFor(t *testing.T) {
	for _, c := range []struct {
		listed, resource string
		isNeeded         bool
	}{
		{listed: "pods/eviction", resource: "pods/eviction", isNeeded: true},
		{listed: "pods", resource: "pods/eviction"},
		{listed: "*.apps", resource: "daemonsets.apps", isNeeded: true},
		{listed: "*.apps", resource: "secrets"},
		{listed: "*.*", resource: "secrets", isNeeded: true},
	} {
		profile := Profile{Needs: []Need{{Resources: []string{c.listed}, Because: "a reason"}}}
		require.Equal(t, c.isNeeded, profile.NeedFor(ParseResource(c.resource)) == "a reason", c)
	}
}
