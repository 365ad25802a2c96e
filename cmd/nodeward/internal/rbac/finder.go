package rbac

import (
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Finder finds the risks that RBAC gives to service accounts. It evaluates each role and each subject only once,
// however many service accounts share them.
type Finder struct {
	index   Index
	catalog catalog
	// agentConfigs has the sorted names of the ConfigMaps that DaemonSets use, by namespace. The key "" has them all.
	agentConfigs map[string][]string

	roles    map[roleName]evaluatedRole
	subjects map[subject]evaluatedSubject
}

type evaluatedRole struct {
	rules []Rule
	risks []Risk
}

type evaluatedSubject struct{ all, distinct []Risk }

// NewFinder takes a complete index, and the names of the ConfigMaps that DaemonSets use, by namespace.
func NewFinder(index Index, agentConfigs map[string]sets.Set[string]) (Finder, error) {
	c, err := loadCatalog()
	f := Finder{
		index:        index,
		catalog:      c,
		agentConfigs: map[string][]string{},
		roles:        map[roleName]evaluatedRole{},
		subjects:     map[subject]evaluatedSubject{},
	}
	all := sets.New[string]()
	for namespace, names := range agentConfigs {
		f.agentConfigs[namespace] = sets.List(names)
		maps.Copy(all, names)
	}
	f.agentConfigs[""] = sets.List(all)
	return f, err
}

// Danger returns the entry of dangers.yaml with this name, which must be one of this package's constants.
func (f Finder) Danger(name string) *Danger { return f.catalog.danger(name) }

// Risks returns all that the service account may do beyond its node, before any admission policy applies.
func (f Finder) Risks(who serviceaccount.Account) []Risk {
	return f.collect(who, func(s evaluatedSubject) []Risk { return s.all })
}

// DistinctRisks is Risks without those that only repeat another in a further namespace or binding. That is enough
// to find the reach. It keeps the scan fast where every namespace grants a role to all service accounts.
func (f Finder) DistinctRisks(who serviceaccount.Account) []Risk {
	return f.collect(who, func(s evaluatedSubject) []Risk { return s.distinct })
}

func (f Finder) collect(who serviceaccount.Account, choose func(evaluatedSubject) []Risk) (risks []Risk) {
	for _, s := range subjectsOf(who) {
		risks = append(risks, choose(f.subject(s))...)
	}
	return slices.DeleteFunc(risks, func(r Risk) bool {
		return r.Danger.With != nil && !f.mayEverywhere(who, *r.Danger.With)
	})
}

func (f Finder) subject(s subject) evaluatedSubject {
	evaluated, isKnown := f.subjects[s]
	if !isKnown {
		for _, g := range f.index.grants[s] {
			evaluated.all = append(evaluated.all, f.RisksOf(g)...)
		}
		evaluated.distinct = distinct(evaluated.all)
		f.subjects[s] = evaluated
	}
	return evaluated
}

func distinct(risks []Risk) (first []Risk) {
	type key struct {
		request   Request
		danger    *Danger
		isBuiltIn bool
	}
	seen := sets.New[key]()
	for _, r := range risks {
		k := key{r.Request, r.Danger, r.Grant.IsBuiltIn()}
		// How far a token reaches depends on whose it is.
		isForNamedTokens := r.Danger.Name == Tokens && len(r.Names) > 0
		if isForNamedTokens {
			first = append(first, r)
		} else if !seen.Has(k) {
			first = append(first, r)
			seen.Insert(k)
		}
	}
	return first
}

// UnknownVerb is the verb of a permission that stands for whatever a role or a service account allows, if the input
// does not show that.
const UnknownVerb = "unknown"

// RisksOf returns the risks that one binding gives.
func (f Finder) RisksOf(g Grant) []Risk {
	if len(f.index.roles[g.role]) > 0 {
		return f.applyGrant(g, f.role(g.role).risks)
	}
	if f.index.isComplete {
		return nil
	}
	missing := Request{Verb: UnknownVerb, Resource: strings.ToLower(g.role.kind()) + "s"}
	return []Risk{{Request: missing, Names: []string{g.role.name}, Danger: f.Danger(MissingRole), Grant: g}}
}

func (f Finder) role(name roleName) evaluatedRole {
	evaluated, isKnown := f.roles[name]
	if !isKnown {
		evaluated.rules = f.index.rulesOf(name, sets.New[roleName]())
		evaluated.risks = f.catalog.risksOf(plainRules(evaluated.rules))
		f.roles[name] = evaluated
	}
	return evaluated
}

// applyGrant returns those of a role's risks that exist where the binding applies.
func (f Finder) applyGrant(g Grant, risks []Risk) (granted []Risk) {
	for _, r := range risks {
		isForOtherNamespace := r.rule.Namespace != "" && r.rule.Namespace != g.Namespace
		if g.Namespace != "" && (r.rule.ClusterScoped || isForOtherNamespace) {
			continue
		}
		if r.Danger.Name == AgentConfig {
			r.Names = narrowTo(f.agentConfigs[g.Namespace], r.Names)
			if len(r.Names) == 0 {
				continue
			}
		}
		r.Grant = g
		granted = append(granted, r)
	}
	return granted
}

// Grants returns the bindings of the service account and of its groups.
func (f Finder) Grants(who serviceaccount.Account) (grants []Grant) {
	for _, s := range subjectsOf(who) {
		grants = append(grants, f.index.grants[s]...)
	}
	return grants
}

// RulesOf returns the rules of the binding's role, including those that the role aggregates.
func (f Finder) RulesOf(g Grant) Rules { return plainRules(f.role(g.role).rules) }

// RulesThatGrant returns the rules of the binding's role that give the permission.
func (f Finder) RulesThatGrant(g Grant, p Permission) []Rule {
	return slices.DeleteFunc(slices.Clone(f.role(g.role).rules), func(rule Rule) bool {
		isAllowed, names := Rules{rule.PolicyRule}.allow(p.Request)
		return !isAllowed || len(names) > 0 && !slices.Contains(names, p.Name)
	})
}

func (f Finder) mayEverywhere(who serviceaccount.Account, r Request) bool {
	return slices.ContainsFunc(f.Grants(who), func(g Grant) bool {
		if g.Namespace != "" {
			return false
		}
		isAllowed, _ := f.RulesOf(g).allow(r)
		return isAllowed
	})
}

// ImpersonatedRisks returns what the service account may do as someone else, under a verb of constrained
// impersonation such as impersonate:user-info. It also returns the prefix of the verbs that grant those risks.
func (f Finder) ImpersonatedRisks(who serviceaccount.Account, verb string) (risks []Risk, prefix string) {
	prefix = "impersonate-on:" + strings.TrimPrefix(verb, "impersonate:") + ":"
	for _, g := range f.Grants(who) {
		if rules := f.RulesOf(g).withVerbPrefix(prefix); len(rules) > 0 {
			risks = append(risks, f.applyGrant(g, f.catalog.risksOf(rules))...)
		}
	}
	return risks, prefix
}

// EndsAtOwnNode reports whether the risk is gone once a policy restricts it to the objects of the token's node. The
// field is the one by which the policy tells an object's node, or "" if it uses only a label.
func (f Finder) EndsAtOwnNode(r Risk, field string) bool {
	if !IsBuiltIn(r.APIGroup) {
		return r.Danger == f.catalog.OtherWrite
	}
	resource, _, _ := strings.Cut(r.Resource, "/")
	return field != "" && f.catalog.OfANode[resource] == field
}

// NodeWritesAmong returns the ways in which the risks write Nodes.
func NodeWritesAmong(risks []Risk) []Request {
	writes := []Request{
		{"patch", "", "nodes"}, {"patch", "", "nodes/status"}, {"update", "", "nodes"}, {"update", "", "nodes/status"},
		{"delete", "", "nodes"}, {"deletecollection", "", "nodes"}, {"create", "", "nodes"},
	}
	return slices.DeleteFunc(writes, func(write Request) bool {
		return !slices.ContainsFunc(risks, func(r Risk) bool { return r.Request == write })
	})
}

// withVerbPrefix returns the rules that have verbs with the prefix, and removes the prefix from those verbs.
func (rules Rules) withVerbPrefix(prefix string) (matching Rules) {
	for _, rule := range rules {
		var verbs []string
		for _, verb := range rule.Verbs {
			if rest, hasPrefix := strings.CutPrefix(verb, prefix); hasPrefix || verb == rbacv1.VerbAll {
				verbs = append(verbs, rest)
			}
		}
		if len(verbs) > 0 {
			rule.Verbs = verbs
			matching = append(matching, rule)
		}
	}
	return matching
}
