package rbac

import (
	"cmp"
	_ "embed"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

//go:embed dangers.yaml
var dangersFile string

// Reach is how far a right, or a token, goes beyond its node.
type Reach string

// The reaches.
const (
	Node    Reach = "node"
	Others  Reach = "others"
	Unknown Reach = "unknown"
	Cluster Reach = "cluster"
)

// Compare orders reaches from the nearest to the farthest. What is unknown may be anything but worse than Cluster.
func (r Reach) Compare(other Reach) int {
	order := []Reach{Node, Others, Unknown, Cluster}
	return slices.Index(order, r) - slices.Index(order, other)
}

// The dangers that the code knows by name.
const (
	Admin         = "admin"
	KubeletAPI    = "kubelet-api"
	NodeWrites    = "nodes"
	LocalGrants   = "local-grants"
	Annotations   = "annotations"
	Tokens        = "tokens"
	ImpersonateOn = "impersonate-on"
)

// Danger is one way past a node. dangers.yaml explains the fields.
type Danger struct {
	Name, Summary, LeadsTo, Cure string
	Reach                        Reach
	Rules                        []dangerousRule
	With                         *Request
	PastAdmission                bool
	// Rank is its place in the file.
	Rank int
}

type dangerousRule struct {
	rbacv1.PolicyRule
	ClusterScoped bool
	Namespace     string
}

// catalog is dangers.yaml.
type catalog struct {
	Dangers    []*Danger
	OtherWrite *Danger
	Harmless   []string
	OfANode    map[string]string
	WriteVerbs []string

	// listed are the requests that a danger speaks for in full.
	listed sets.Set[Request]
}

func loadCatalog() (c catalog, err error) {
	if err := yaml.UnmarshalStrict([]byte(dangersFile), &c); err != nil {
		return c, err
	}
	c.listed, c.OtherWrite.Rank = sets.New[Request](), len(c.Dangers)
	for i, d := range c.Dangers {
		d.Rank = i
		for _, rule := range d.Rules {
			if d.With == nil && len(rule.ResourceNames) == 0 && rule.Namespace == "" {
				c.listed.Insert(Rules{rule.PolicyRule}.Spelled()...)
			}
		}
	}
	return c, nil
}

// Right is a request past its node that an account may make.
type Right struct {
	Request
	// Names narrow it, if there are any.
	Names  []string
	Danger *Danger
	Grant  Grant

	rule dangerousRule
}

// rightsOf returns what the rules would give, were they bound for the whole cluster.
func (c catalog) rightsOf(rules Rules) (rights []Right) {
	add := func(d *Danger, rule dangerousRule, r Request) {
		allowed, names := rules.allow(r)
		if wanted := rule.ResourceNames; len(wanted) > 0 {
			names = slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return len(names) > 0 && !slices.Contains(names, name) })
			allowed = allowed && len(names) > 0
		}
		if allowed {
			rights = append(rights, Right{Request: r, Names: names, Danger: d, rule: rule})
		}
	}
	for _, d := range c.Dangers {
		for _, rule := range d.Rules {
			for _, r := range (Rules{rule.PolicyRule}).Spelled() {
				add(d, rule, r)
			}
		}
	}
	for _, r := range c.otherWrites(rules) {
		add(c.OtherWrite, dangerousRule{}, r)
	}
	return rights
}

// otherWrites returns, in order, the writes that the rules spell out and that no danger speaks for.
func (c catalog) otherWrites(rules Rules) (writes []Request) {
	for _, spelled := range rules.Spelled() {
		for _, verb := range c.WriteVerbs {
			r := Request{verb, spelled.APIGroup, spelled.Resource}
			if (spelled.Verb == verb || spelled.Verb == rbacv1.VerbAll) && !c.listed.Has(r) && !c.isHarmless(r) {
				writes = append(writes, r)
			}
		}
	}
	slices.SortFunc(writes, func(a, b Request) int {
		return cmp.Or(cmp.Compare(a.APIGroup, b.APIGroup), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Verb, b.Verb))
	})
	return slices.Compact(writes)
}

func (c catalog) isHarmless(r Request) bool {
	// None of these is served: a group that has been removed, what only permits an owner reference, and a wildcard that RBAC does not have.
	if r.APIGroup == "extensions" || strings.HasSuffix(r.Resource, "/finalizers") || strings.HasSuffix(r.Resource, "/*") {
		return true
	}
	return IsBuiltIn(r.APIGroup) && slices.Contains(c.Harmless, r.Resource)
}

// Danger returns the one of that name, which must be in the file.
func (f Finder) Danger(name string) *Danger {
	return f.catalog.Dangers[slices.IndexFunc(f.catalog.Dangers, func(d *Danger) bool { return d.Name == name })]
}

// EndsAtANode reports whether the right would do no harm, were it only for the objects that are tied to the token's node, by that field if by any.
func (f Finder) EndsAtANode(r Right, field string) bool {
	if !IsBuiltIn(r.APIGroup) {
		return r.Danger == f.catalog.OtherWrite
	}
	resource, _, _ := strings.Cut(r.Resource, "/")
	return field != "" && f.catalog.OfANode[resource] == field
}

// IsBuiltIn reports whether the API group is one of Kubernetes' own.
func IsBuiltIn(group string) bool {
	return group != rbacv1.APIGroupAll && (!strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io"))
}
