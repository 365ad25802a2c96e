package rbac

import (
	"cmp"
	_ "embed"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/kinds"
)

//go:embed dangers.yaml
var dangersFile string

// The names of the entries in dangers.yaml that the code refers to.
const (
	Admin          = "admin"
	KubeletAPI     = "kubelet-api"
	NodeWrites     = "nodes"
	LocalGrants    = "local-grants"
	Annotations    = "annotations"
	Tokens         = "tokens"
	TokenSecret    = "token-secret"
	ImpersonateOn  = "impersonate-on"
	AgentConfig    = "agent-config"
	MissingRole    = "missing-role"
	workloads      = "workloads"
	controllerWork = "controllers"
)

// Danger is one way in which a token can go beyond its node. dangers.yaml explains the fields.
type Danger struct {
	Name          string
	Reach         Reach
	Summary       string
	LeadsTo       string
	Fix           string
	Rules         []dangerousRule
	With          *Request
	PastAdmission bool
	// Rank is the danger's place in the file, where the worst come first.
	Rank int
}

type dangerousRule struct {
	rbacv1.PolicyRule
	ClusterScoped bool
	Namespace     string
}

// catalog is the content of dangers.yaml.
type catalog struct {
	Dangers    []*Danger
	OtherWrite *Danger
	WriteVerbs []string
	Harmless   []string
	Shared     []string
	OfANode    map[string]string

	// alwaysDangerous has the requests that a danger lists without any condition.
	alwaysDangerous sets.Set[Request]
}

func loadCatalog() (c catalog, err error) {
	if err := yaml.UnmarshalStrict([]byte(dangersFile), &c); err != nil {
		return c, err
	}
	known, err := kinds.Load()
	if err != nil {
		return c, err
	}
	c.danger(workloads).addWritesOf(known.Workloads())
	c.danger(controllerWork).addWritesOf(known.ControllerInputs())

	c.alwaysDangerous = sets.New[Request]()
	c.OtherWrite.Rank = len(c.Dangers)
	for i, d := range c.Dangers {
		d.Rank = i
		for _, rule := range d.Rules {
			hasCondition := d.With != nil || d.Name == AgentConfig || len(rule.ResourceNames) > 0 || rule.Namespace != ""
			if !hasCondition {
				c.alwaysDangerous.Insert(Rules{rule.PolicyRule}.Requests()...)
			}
		}
	}
	return c, nil
}

func (d *Danger) addWritesOf(resources []schema.GroupResource) {
	for _, r := range resources {
		d.Rules = append(d.Rules, dangerousRule{PolicyRule: rbacv1.PolicyRule{
			APIGroups: []string{r.Group},
			Resources: []string{r.Resource},
			Verbs:     []string{"create", "update", "patch"},
		}})
	}
}

// danger takes a name that is in the file.
func (c catalog) danger(name string) *Danger {
	return c.Dangers[slices.IndexFunc(c.Dangers, func(d *Danger) bool { return d.Name == name })]
}

// Risk is a request that a service account may make, and that goes beyond its node.
type Risk struct {
	Request
	// Names are the objects that the request is limited to. If there are none, it may be for any object.
	Names  []string
	Danger *Danger
	Grant  Grant

	rule dangerousRule
}

// Permissions returns the permissions that make up the risk.
func (r Risk) Permissions() (permissions []Permission) {
	names := r.Names
	if len(names) == 0 {
		names = []string{""}
	}
	for _, name := range names {
		permissions = append(permissions, Permission{
			Request:         r.Request,
			Name:            name,
			Namespace:       r.Grant.Namespace,
			AnnotationsOnly: r.Danger.Name == Annotations,
		})
	}
	if r.Danger.With != nil {
		permissions = append(permissions, Permission{Request: *r.Danger.With})
	}
	return permissions
}

// risksOf returns the risks that the rules would give if they were bound for the whole cluster.
func (c catalog) risksOf(rules Rules) (risks []Risk) {
	add := func(d *Danger, rule dangerousRule, request Request) {
		isAllowed, names := rules.allow(request)
		if isAllowed && len(rule.ResourceNames) > 0 {
			names = narrowTo(rule.ResourceNames, names)
			isAllowed = len(names) > 0
		}
		if isAllowed {
			risks = append(risks, Risk{Request: request, Names: names, Danger: d, rule: rule})
		}
	}
	for _, d := range c.Dangers {
		for _, rule := range d.Rules {
			// This only saves time. Most roles mention few of the API groups that the dangers do.
			if !rules.mentionGroup(rule.APIGroups) {
				continue
			}
			for _, request := range (Rules{rule.PolicyRule}).Requests() {
				add(d, rule, request)
			}
		}
	}
	for _, request := range c.otherWrites(rules) {
		add(c.OtherWrite, dangerousRule{}, request)
	}
	return risks
}

// narrowTo returns those of the wanted names that are allowed. As in RBAC, an empty list allows every name.
func narrowTo(wanted, allowed []string) []string {
	if len(allowed) == 0 {
		return wanted
	}
	return sets.List(sets.New(wanted...).Intersection(sets.New(allowed...)))
}

// otherWrites returns the writes in the rules that no danger lists, in a fixed order.
func (c catalog) otherWrites(rules Rules) (writes []Request) {
	for _, request := range rules.Requests() {
		for _, verb := range c.WriteVerbs {
			write := Request{verb, request.APIGroup, request.Resource}
			hasVerb := request.Verb == verb || request.Verb == rbacv1.VerbAll
			if hasVerb && !c.alwaysDangerous.Has(write) && !c.isHarmless(write) {
				writes = append(writes, write)
			}
		}
	}
	slices.SortFunc(writes, func(a, b Request) int {
		return cmp.Or(
			cmp.Compare(a.APIGroup, b.APIGroup),
			cmp.Compare(a.Resource, b.Resource),
			cmp.Compare(a.Verb, b.Verb))
	})
	return slices.Compact(writes)
}

func (c catalog) isHarmless(r Request) bool {
	return isNeverServed(r) || IsBuiltIn(r.APIGroup) && slices.Contains(c.Harmless, r.Resource)
}

// isNeverServed reports whether roles mention the resource although no request can be for it.
func isNeverServed(r Request) bool {
	name, subresource, _ := strings.Cut(r.Resource, "/")
	switch {
	case r.APIGroup == "extensions": // Kubernetes has removed this group.
	case subresource == "finalizers": // This only permits setting an owner reference.
	case subresource == "*": // RBAC has no wildcard for subresources.
	case name == "" || strings.Contains(name, "."): // No resource can have such a name.
	default:
		return false
	}
	return true
}

// IsBuiltIn reports whether the API group is one of Kubernetes' own.
func IsBuiltIn(group string) bool {
	if group == rbacv1.APIGroupAll {
		return false
	}
	return !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
}
