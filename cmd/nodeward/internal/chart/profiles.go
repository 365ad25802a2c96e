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

// IsAgentProfile reports whether the name is that of a profile for one particular agent.
func IsAgentProfile(name string) bool { return name != "" && name != OwnNode }

// Profile is what the chart knows of an agent.
type Profile struct {
	Name string
	// Images are the ends of its images' repositories.
	Images []string
	// ServiceAccount is the agent's usual one.
	ServiceAccount cluster.Account
	// Includes lists the profiles of other agents that run under the same service account.
	// Allow and Objects contain their entries too.
	Includes []string
	Allow    Allow
	Objects  struct{ Resources sets.Set[string] }
}

// Restricts reports whether the profile has an entry for writes to the resource. No profile restricts evictions.
func (p Profile) Restricts(r Resource) bool {
	entries := Resources{}
	for key := range p.Objects.Resources {
		entries[key] = Limits{}
	}
	key, _ := entries.On(r)
	return key != ""
}

// ListsWrites reports whether the profile says what one particular agent writes, to its Node or to other objects.
func (p Profile) ListsWrites() bool {
	return IsAgentProfile(p.Name) && (p.Allow.Weight() > 0 || p.Allow.Cordon || len(p.Objects.Resources) > 0)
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
		profile := &(*p)[i]
		for _, name := range profile.Includes {
			included := p.Named(name)
			profile.Allow.Add(included.Allow)
			profile.Objects.Resources = profile.Objects.Resources.Union(included.Objects.Resources)
		}
	}
	return err
}

// DefaultAccounts returns each profile's usual service account, by the name of the profile.
func (p Profiles) DefaultAccounts() map[string]cluster.Account {
	accounts := map[string]cluster.Account{}
	for _, profile := range p {
		accounts[profile.Name] = profile.ServiceAccount
	}
	return accounts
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
