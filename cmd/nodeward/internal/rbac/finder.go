package rbac

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
)

// Finder says what accounts hold. It looks at each role and each subject once, however many accounts share them.
type Finder struct {
	index    Index
	catalog  catalog
	roles    map[roleName]resolved
	subjects map[subject]Held
}

type resolved struct {
	rules  Rules
	rights []Right
}

// Held is what an account's bindings give.
type Held struct {
	Rights []Right
	// Missing are the grants whose role is not in the index, with the role's name.
	Missing []MissingRole
}

func (h *Held) add(more Held) {
	h.Rights, h.Missing = append(h.Rights, more.Rights...), append(h.Missing, more.Missing...)
}

// NodeWrites returns the ways in which the rights write some Node.
func (h Held) NodeWrites() []Request {
	return slices.DeleteFunc([]Request{
		{"patch", "", "nodes"}, {"patch", "", "nodes/status"}, {"update", "", "nodes"}, {"update", "", "nodes/status"},
		{"delete", "", "nodes"}, {"deletecollection", "", "nodes"}, {"create", "", "nodes"},
	}, func(write Request) bool {
		return !slices.ContainsFunc(h.Rights, func(r Right) bool { return r.Request == write })
	})
}

// MissingRole is a role that a grant names.
type MissingRole struct {
	Grant
	Name string
}

// NewFinder takes an index that is complete.
func NewFinder(index Index) (Finder, error) {
	c, err := loadCatalog()
	return Finder{index, c, map[roleName]resolved{}, map[subject]Held{}}, err
}

// Held returns the account's rights past its node, before any policy.
func (f Finder) Held(who cluster.Account) (all Held) {
	for _, s := range subjectsOf(who) {
		all.add(f.heldBy(s))
	}
	all.Rights = slices.DeleteFunc(all.Rights, func(r Right) bool { return r.Danger.With != nil && !f.mayEverywhere(who, *r.Danger.With) })
	return all
}

func (f Finder) heldBy(s subject) Held {
	held, known := f.subjects[s]
	if !known {
		for _, g := range f.index.grants[s] {
			held.add(f.Through(g))
		}
		f.subjects[s] = held
	}
	return held
}

// Through returns what one grant gives.
func (f Finder) Through(g Grant) Held {
	if len(f.index.roles[g.role]) == 0 {
		return Held{Missing: []MissingRole{{g, g.role.name}}}
	}
	return Held{Rights: through(g, f.role(g.role).rights)}
}

func (f Finder) role(name roleName) resolved {
	r, known := f.roles[name]
	if !known {
		r.rules = f.index.rules(name, sets.New[roleName]())
		r.rights = f.catalog.rightsOf(r.rules)
		f.roles[name] = r
	}
	return r
}

// through returns those of a role's rights that hold where the grant applies.
func through(g Grant, rights []Right) (held []Right) {
	for _, r := range rights {
		if g.Namespace == "" || !r.rule.ClusterScoped && (r.rule.Namespace == "" || r.rule.Namespace == g.Namespace) {
			r.Grant = g
			held = append(held, r)
		}
	}
	return held
}

// Grants returns what the bindings give to the account, by its name or by its groups.
func (f Finder) Grants(who cluster.Account) (grants []Grant) {
	for _, s := range subjectsOf(who) {
		for _, g := range f.index.grants[s] {
			g.Rules = f.role(g.role).rules
			grants = append(grants, g)
		}
	}
	return grants
}

func (f Finder) mayEverywhere(who cluster.Account, r Request) bool {
	return slices.ContainsFunc(subjectsOf(who), func(s subject) bool {
		return slices.ContainsFunc(f.index.grants[s], func(g Grant) bool {
			if g.Namespace != "" {
				return false
			}
			allowed, _ := f.role(g.role).rules.allow(r)
			return allowed
		})
	})
}

// Impersonated returns the rights that the account may use as someone else under a verb of
// constrained impersonation, such as impersonate:user-info.
func (f Finder) Impersonated(who cluster.Account, verb string) (rights []Right) {
	prefix := "impersonate-on:" + strings.TrimPrefix(verb, "impersonate:") + ":"
	for _, g := range f.Grants(who) {
		var rules Rules
		for _, rule := range g.Rules {
			var verbs []string
			for _, verb := range rule.Verbs {
				if on, found := strings.CutPrefix(verb, prefix); found || verb == rbacv1.VerbAll {
					verbs = append(verbs, on)
				}
			}
			if rule.Verbs = verbs; len(verbs) > 0 {
				rules = append(rules, rule)
			}
		}
		if len(rules) > 0 {
			rights = append(rights, through(g, f.catalog.rightsOf(rules))...)
		}
	}
	return rights
}
