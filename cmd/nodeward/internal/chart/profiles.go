package chart

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/manifests"
)

// OwnNode is the profile for a DaemonSet that has none of its own.
const OwnNode = "own-node"

// IsAgentProfile reports whether the name is that of a profile for one particular agent.
func IsAgentProfile(name string) bool { return name != "" && name != OwnNode }

// Profile is what the chart knows about an agent. CONTRIBUTING.md explains the fields with an example.
type Profile struct {
	Name   string
	Source struct{ Repository, Release, Commit string }
	// Tested is "run" if the real agent has run with the profile, and "read" if only its source has been read.
	Tested string
	// Reach is what a scan of the agent's own manifests shows, before and after everything that the scan suggests is
	// applied.
	Reach struct{ Before, After string }
	// Images are the ends of the repositories of the agent's images.
	Images []string
	DefaultAccount
	// Includes lists the profiles of other agents that run as the same service account. Allow, Objects and Needs
	// contain their entries too.
	Includes []string
	Allow    Allow
	Objects  struct{ Resources map[string]ObjectEntry }
	Fixes    []Fix
	Needs    []Need
}

// DefaultAccount is the service account for an entry in `agents` that does not spell one out.
type DefaultAccount struct {
	ServiceAccount serviceaccount.Account
	// OtherServiceAccountNames are the names that other ways of installing the agent use. The entry applies to all.
	OtherServiceAccountNames []string
}

// Fix is a known way to get rid of an agent's permissions on some resources. Exactly one of Helm, Objects and Patch
// is set.
type Fix struct {
	// Resources are written as the keys of `objects.resources` are.
	Resources []string
	// Helm has values for the agent's own chart, as KEY=VALUE.
	Helm []string
	// Objects is the entry to give each of the Resources in the agent's `objects`.
	Objects *ObjectEntry
	// Patch removes the Resources from the agent's role, and puts those of ReplaceWith in their place.
	Patch *struct{ ReplaceWith []string }
	// Cost says in whole sentences what stops working.
	Cost string
	// CheckedWith says which version of the agent's chart or manifests the fix was checked against.
	CheckedWith string
	// Kubernetes is the oldest version that the API server and every kubelet may have, or "" for any.
	Kubernetes string
}

// Need says why an agent cannot do without its permissions on some resources.
type Need struct {
	// Resources are written as the keys of `objects.resources` are. The key *.* stands for all.
	Resources []string
	Because   string
}

// FixFor returns the fix for the agent's permissions on the resource, or nil.
func (p Profile) FixFor(r Resource) *Fix {
	for i, fix := range p.Fixes {
		if slices.Contains(fix.Resources, r.String()) {
			return &p.Fixes[i]
		}
	}
	return nil
}

// NeedFor returns the reason why the agent needs its permissions on the resource, or "".
func (p Profile) NeedFor(r Resource) string {
	for _, need := range p.Needs {
		if sets.New(need.Resources...).HasAny(r.String(), "*."+r.Group, "*.*") {
			return need.Because
		}
	}
	return ""
}

// Limits returns the profile's `objects` as the policy would have them.
func (p Profile) Limits() Resources {
	resources := Resources{}
	for key, entry := range p.Objects.Resources {
		resources[key] = entry.Limits()
	}
	return resources
}

// ListsWrites reports whether the profile says what one particular agent writes, to its Node or to other objects.
// A profile that only has fixes or needs does not.
func (p Profile) ListsWrites() bool {
	listsNodeChanges := p.Allow.Weight() > 0 || p.Allow.Cordon
	listsObjects := len(p.Objects.Resources) > 0
	return IsAgentProfile(p.Name) && (listsNodeChanges || listsObjects)
}

// Profiles is a list of profiles, sorted by name.
type Profiles []Profile

func loadProfiles() (profiles Profiles, err error) {
	files, err := fs.Glob(manifests.FS(), "chart/files/profiles/*.yaml")
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		text, err := fs.ReadFile(manifests.FS(), file)
		if err != nil {
			return nil, err
		}
		profile := Profile{Name: strings.TrimSuffix(path.Base(file), ".yaml")}
		if err := yaml.UnmarshalStrict(text, &profile); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		profiles = append(profiles, profile)
	}
	for i := range profiles {
		for _, name := range profiles[i].Includes {
			profiles[i].include(profiles.Named(name))
		}
	}
	return profiles, nil
}

// include adds what the other profile allows and needs. If both have an entry for a resource, p keeps its own.
func (p *Profile) include(other Profile) {
	p.Allow.Add(other.Allow)
	p.Needs = append(p.Needs, other.Needs...)
	resources := map[string]ObjectEntry{}
	maps.Copy(resources, other.Objects.Resources)
	maps.Copy(resources, p.Objects.Resources)
	p.Objects.Resources = resources
}

// DefaultAccounts returns each profile's default service account, by the name of the profile.
func (p Profiles) DefaultAccounts() map[string]DefaultAccount {
	accounts := map[string]DefaultAccount{}
	for _, profile := range p {
		accounts[profile.Name] = profile.DefaultAccount
	}
	return accounts
}

// Named returns the profile with that name, or an empty one.
func (p Profiles) Named(name string) Profile {
	return p.first(func(profile Profile) bool { return profile.Name == name })
}

// ForImages returns the profile for a pod with these images. If the pod runs several known agents, that is the profile
// that includes all of theirs. If no profile fits, the result is empty.
func (p Profiles) ForImages(images []string) Profile {
	matching := slices.DeleteFunc(slices.Clone(p), func(profile Profile) bool { return !profile.matchesAny(images) })
	// An agent may have a log forwarder beside it, whose own profile says nothing about writes.
	if slices.ContainsFunc(matching, Profile.ListsWrites) {
		matching = slices.DeleteFunc(matching, func(profile Profile) bool { return !profile.ListsWrites() })
	}
	switch len(matching) {
	case 0:
		return Profile{}
	case 1:
		return matching[0]
	}
	return p.first(func(combined Profile) bool { return combined.includesAll(matching) })
}

func (p Profile) includesAll(parts Profiles) bool {
	for _, part := range parts {
		if !slices.Contains(p.Includes, part.Name) {
			return false
		}
	}
	return true
}

func (p Profiles) first(matches func(Profile) bool) Profile {
	if i := slices.IndexFunc(p, matches); i >= 0 {
		return p[i]
	}
	return Profile{}
}

func (p Profile) matchesAny(images []string) bool {
	return slices.ContainsFunc(p.Images, func(known string) bool {
		return slices.ContainsFunc(images, func(image string) bool { return isImage(image, known) })
	})
}

// isImage reports whether the image is from the known repository, whatever its registry, tag and digest are.
func isImage(image, known string) bool {
	withTag, _, _ := strings.Cut(image, "@")
	dir, base := path.Split(withTag)
	base, _, _ = strings.Cut(base, ":")
	if strings.HasSuffix("/"+dir+base, "/"+known) {
		return true
	}
	// A mirror that allows no nested paths writes calico/node as calico-node, or as mirrored-calico-node.
	flattened := strings.ReplaceAll(known, "/", "-")
	isMirrored := strings.HasPrefix(base, "mirrored-") && strings.HasSuffix(base, "-"+flattened)
	return base == flattened || isMirrored
}
