package verdict

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
)

// Right is something past its node that an account may do, and that no policy holds.
type Right struct {
	Verbs     []string `json:"verbs"`
	APIGroup  string   `json:"apiGroup"`
	Resources []string `json:"resources"`
	// ResourceNames and Namespace narrow the right, if they are set.
	ResourceNames []string `json:"resourceNames,omitempty"`
	Namespace     string   `json:"namespace,omitempty"`
	Binding       string   `json:"binding"`
	Role          string   `json:"role,omitempty"`
	// Cause names its entry in dangers.yaml.
	Cause string `json:"cause"`
	// Summary is LeadsTo in a few words.
	Summary string `json:"-"`
	LeadsTo string `json:"leadsTo"`
	Cure    string `json:"cure"`
	Extent
}

// Extent is how far a right goes.
type Extent struct {
	Reach rbac.Reach `json:"reach"`
	// Escapes is set if it leads to a write of Nodes that no policy holds.
	Escapes bool `json:"escapes"`
	// Through is the other account's right that decides this, where it only gives a credential.
	Through string `json:"through,omitempty"`
}

func (r Right) String() string {
	resources := slices.Clone(r.Resources)
	for i, resource := range resources {
		if !rbac.IsBuiltIn(r.APIGroup) && r.Cause != rbac.Admin {
			resources[i] = chart.ResourceOf(r.APIGroup, resource).String()
		}
	}
	text := strings.Join(r.Verbs, ", ") + " " + strings.Join(resources, ", ")
	if len(r.ResourceNames) > 0 {
		text += " named " + strings.Join(r.ResourceNames, ", ")
	}
	if r.Namespace != "" {
		text += " in namespace " + r.Namespace
	}
	if r.Through != "" {
		text += ", and so " + r.Through
	}
	return text
}

// add takes in the extent of one more right.
func (e *Extent) add(other Extent) {
	if other.Reach.Compare(e.Reach) > 0 || other.Reach == e.Reach && other.Escapes && !e.Escapes {
		e.Reach, e.Through = other.Reach, other.Through
	}
	e.Escapes = e.Escapes || other.Escapes
}

func extentOf(r rbac.Right) Extent {
	return Extent{Reach: r.Danger.Reach, Escapes: r.Danger.Reach == rbac.Cluster || r.Danger.Name == rbac.NodeWrites}
}

// inRank gives the rights an order that depends on them alone.
func inRank(rights []remaining) []remaining {
	slices.SortStableFunc(rights, func(a, b remaining) int {
		return cmp.Or(a.Danger.Rank-b.Danger.Rank, cmp.Compare(a.Grant.Binding, b.Grant.Binding))
	})
	return rights
}

// rights returns those of the token that go past its node.
func (j judge) rights(t token) (rights []Right) {
	for _, r := range inRank(j.unheld(t)) {
		if extent := j.follow(t.Account, r); extent.Reach != rbac.Node {
			rights = append(rights, describe(r.Right, extent))
		}
	}
	// The verbs on one resource are joined, and then the resources with the same verbs.
	rights = join(rights, func(r *Right) *[]string { return &r.Verbs }, func(r Right) []string { return r.Resources })
	return join(rights, func(r *Right) *[]string { return &r.Resources }, func(r Right) []string { return r.Verbs })
}

func describe(r rbac.Right, extent Extent) Right {
	return Right{
		Verbs: []string{r.Verb}, APIGroup: r.APIGroup, Resources: []string{r.Resource}, ResourceNames: r.Names, Namespace: r.Grant.Namespace,
		Binding: r.Grant.Binding, Role: r.Grant.Role(), Extent: extent,
		Cause: r.Danger.Name, Summary: r.Danger.Summary, LeadsTo: r.Danger.LeadsTo, Cure: r.Danger.Cure,
	}
}

// join merges one list of the rights that are alike in all else.
func join(rights []Right, merged func(*Right) *[]string, other func(Right) []string) []Right {
	type key struct {
		cause, binding, group, names, other string
		Extent
	}
	joined, at := []Right{}, map[key]int{}
	for _, r := range rights {
		k := key{r.Cause, r.Binding, r.APIGroup, strings.Join(r.ResourceNames, "/"), strings.Join(other(r), " "), r.Extent}
		if i, found := at[k]; !found {
			at[k], joined = len(joined), append(joined, r)
		} else if list := merged(&joined[i]); !slices.Contains(*list, (*merged(&r))[0]) {
			*list = append(*list, *merged(&r)...)
		}
	}
	return joined
}
