// Package kinds knows which kinds of object run pods or install manifests. The facts are in kinds.yaml.
package kinds

import (
	_ "embed"
	"maps"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

//go:embed kinds.yaml
var file string

// Set has the name of each kind, by RESOURCE.GROUP.
type Set map[string]string

// hasKind ignores the API group, because a pod's owner is usually known only by its kind.
func (s Set) hasKind(kind string) bool {
	for _, known := range s {
		if known == kind {
			return true
		}
	}
	return false
}

func (s Set) resources() (resources []schema.GroupResource) {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		resources = append(resources, schema.ParseGroupResource(key))
	}
	return resources
}

// Catalog is the content of kinds.yaml, which explains the fields.
type Catalog struct {
	EveryNode   Set
	Collections map[string]string
	SomeNodes   Set
	StandIns    []struct {
		Fix   string
		Kinds Set
		Files []string
	}
	RunCode Set
}

// Load reads kinds.yaml.
func Load() (c Catalog, err error) {
	err = yaml.UnmarshalStrict([]byte(file), &c)
	return c, err
}

// RunsOnEveryNode reports whether the kind is DaemonSet, or works like it.
func (c Catalog) RunsOnEveryNode(kind string) bool { return c.EveryNode.hasKind(kind) }

// RunsOnSomeNodes reports whether the kind is Deployment, or another whose pods do not depend on the number of nodes.
func (c Catalog) RunsOnSomeNodes(kind string) bool { return c.SomeNodes.hasKind(kind) }

// FixForKind says how to get the manifests that an object of this kind stands for. It returns "" for other kinds.
func (c Catalog) FixForKind(group, kind string) string {
	for _, standIn := range c.StandIns {
		for key, known := range standIn.Kinds {
			if known == kind && schema.ParseGroupResource(key).Group == group {
				return standIn.Fix
			}
		}
	}
	return ""
}

// FixForFile says how to get the manifests that a file of this name stands for. It returns "" for other files.
func (c Catalog) FixForFile(path string) string {
	for _, standIn := range c.StandIns {
		for _, pattern := range standIn.Files {
			// Match fails only on a malformed pattern.
			if matches, _ := filepath.Match(pattern, filepath.Base(path)); matches {
				return standIn.Fix
			}
		}
	}
	return ""
}

// Workloads returns the resources that have a pod template.
func (c Catalog) Workloads() []schema.GroupResource {
	return slices.Concat(c.EveryNode.resources(), c.SomeNodes.resources())
}

// ControllerInputs returns the other resources through which a writer can have a controller run code or install
// manifests.
func (c Catalog) ControllerInputs() (resources []schema.GroupResource) {
	for _, standIn := range c.StandIns {
		resources = append(resources, standIn.Kinds.resources()...)
	}
	return append(resources, c.RunCode.resources()...)
}
