package chart

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/manifests"
)

// OwnNode is the profile for a DaemonSet that has none.
const OwnNode = "own-node"

// Allow is what an agent may change on its Node: exact keys, or prefixes that end in *.
type Allow struct {
	Labels, Annotations, AddTaints, RemoveTaints, Conditions, Finalizers []string
	Fields, DropFields                                                   []string
	Cordon                                                               bool
}

// List is one of an Allow's lists.
type List struct {
	// Name is the list's in the chart's values, Annotation in the audit log, and Word in the policy's changes.
	Name, Annotation, Word string
	Keys                   *[]string
}

// Lists returns them in the order of values.yaml.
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

// Add takes in all that the other allows.
func (a *Allow) Add(other Allow) {
	for i, list := range a.Lists() {
		*list.Keys = append(*list.Keys, *other.Lists()[i].Keys...)
	}
	a.Fields, a.DropFields = append(a.Fields, other.Fields...), append(a.DropFields, other.DropFields...)
	a.Cordon = a.Cordon || other.Cordon
}

// Weight counts the keys as the chart's limit does, with each prefix as 20.
func (a *Allow) Weight() (weight int) {
	weight = len(a.Fields) + len(a.DropFields)
	for _, list := range a.Lists() {
		for _, key := range *list.Keys {
			if weight++; strings.HasSuffix(key, "*") {
				weight += 19
			}
		}
	}
	return weight
}

// Profile is what the chart knows of an agent.
type Profile struct {
	Name string
	// Images are the ends of its images' repositories.
	Images []string
	// ServiceAccount is the agent's usual one.
	ServiceAccount cluster.Account
	// Includes names the profiles of the agents that share its account. Allow has their keys too.
	Includes []string
	Allow    Allow
	Objects  struct{ Resources map[string]struct{} }
}

// Profiles are in the order of their names.
type Profiles []Profile

func (p *Profiles) load() error {
	files, err := fs.Glob(manifests.FS(), "chart/files/profiles/*.yaml")
	for _, file := range files {
		profile := Profile{Name: strings.TrimSuffix(path.Base(file), ".yaml")}
		if err := read(file, &profile); err != nil {
			return err
		}
		*p = append(*p, profile)
	}
	for i := range *p {
		for _, name := range (*p)[i].Includes {
			(*p)[i].Allow.Add(p.Named(name).Allow)
		}
	}
	return err
}

// Named returns the profile of that name, or an empty one.
func (p Profiles) Named(name string) Profile {
	return p.find(func(profile Profile) bool { return profile.Name == name })
}

// ForImages returns the profile that fits all the known agents among the images, or an empty one.
func (p Profiles) ForImages(images []string) Profile {
	var agents []string
	for _, profile := range p {
		if slices.ContainsFunc(profile.Images, func(known string) bool {
			return slices.ContainsFunc(images, func(image string) bool { return isImage(image, known) })
		}) {
			agents = append(agents, profile.Name)
		}
	}
	return p.find(func(profile Profile) bool {
		return slices.Equal(agents, []string{profile.Name}) || len(agents) > 1 && sets.New(profile.Includes...).HasAll(agents...)
	})
}

func (p Profiles) find(match func(Profile) bool) Profile {
	if i := slices.IndexFunc(p, match); i >= 0 {
		return p[i]
	}
	return Profile{}
}

// isImage ignores the registry, tag and digest. Mirrors that allow no nested
// path write calico/node as calico-node, or as mirrored-calico-node.
func isImage(image, known string) bool {
	repository, _, _ := strings.Cut(image, "@")
	dir, base := path.Split(repository)
	base, _, _ = strings.Cut(base, ":")
	flat := strings.ReplaceAll(known, "/", "-")
	return strings.HasSuffix("/"+dir+base, "/"+known) || base == flat || strings.HasPrefix(base, "mirrored-") && strings.HasSuffix(base, "-"+flat)
}
