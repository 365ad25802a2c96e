package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Finding is something beyond its node that a service account may do, and that no policy restricts. It stands for
// each of its verbs on each of its resources.
type Finding struct {
	Verbs     []string
	APIGroup  string
	Resources []string
	// ResourceNames are the objects that the finding is limited to, if any.
	ResourceNames []string
	// Grant is the binding that allows it. The finding is limited to the grant's namespace, if that has one.
	Grant  rbac.Grant
	Danger *rbac.Danger
	Extent
	// Through describes the worst that can be done with the other credential, if the finding only gives one.
	Through string
	// Permissions are all that the user must accept for this finding. Those that the binding grants come first,
	// followed by those of any other credential.
	Permissions []Permission
}

// Permission is one permission of a finding.
type Permission struct {
	rbac.Permission
	Extent
	// IsAccepted is true if the service account's entry in `accepted` covers the permission.
	IsAccepted bool
}

func (f Finding) String() string {
	if f.Danger.Name == rbac.MissingRole {
		return "whatever the role " + f.ResourceNames[0] + " allows"
	}
	resources := slices.Clone(f.Resources)
	if !rbac.IsBuiltIn(f.APIGroup) && f.Danger.Name != rbac.Admin {
		for i, resource := range resources {
			resources[i] = chart.ResourceOf(f.APIGroup, resource).String()
		}
	}
	text := strings.Join(f.Verbs, ", ") + " " + strings.Join(resources, ", ")
	if len(f.ResourceNames) > 0 {
		text += " named " + strings.Join(f.ResourceNames, ", ")
	}
	if f.Grant.Namespace != "" {
		text += " in namespace " + f.Grant.Namespace
	}
	if f.Through != "" {
		text += ", and so " + f.Through
	}
	return text
}

// IsAccepted reports whether all of the finding's permissions are accepted.
func (f Finding) IsAccepted() bool {
	return !slices.ContainsFunc(f.Permissions, func(p Permission) bool { return !p.IsAccepted })
}

// PermissionsOf returns the permissions of all the findings.
func PermissionsOf(findings []Finding) (permissions []Permission) {
	for _, f := range findings {
		permissions = append(permissions, f.Permissions...)
	}
	return permissions
}

// Plain returns the permissions without their extent.
func Plain(permissions []Permission) []rbac.Permission {
	plain := make([]rbac.Permission, len(permissions))
	for i, p := range permissions {
		plain[i] = p.Permission
	}
	return plain
}

func (j judge) allFindings(who serviceaccount.Account) []Finding {
	findings := j.findings(who, j.finder.Risks(who))
	j.markAccepted(who, findings)
	return findings
}

// findings returns what remains of the service account's risks under the policies, with the worst first.
func (j judge) findings(who serviceaccount.Account, risks []rbac.Risk) (findings []Finding) {
	for _, r := range withoutRepeats(inRankOrder(j.unrestricted(j.tokenOf(who), risks))) {
		if f := j.findingFor(who, r); f.Reach != rbac.Node {
			findings = append(findings, f)
		}
	}
	findings = joinVerbs(findings)
	findings = joinResources(findings, j.knownProfile(who))
	findings = append(findings, j.mountedTokens(who)...)
	slices.SortStableFunc(findings, func(a, b Finding) int { return b.Reach.Compare(a.Reach) })
	return findings
}

// inRankOrder sorts the risks, so that the order of the input does not affect the output.
func inRankOrder(risks []remainingRisk) []remainingRisk {
	slices.SortStableFunc(risks, func(a, b remainingRisk) int {
		return cmp.Or(a.Danger.Rank-b.Danger.Rank, cmp.Compare(a.Grant.Binding, b.Grant.Binding))
	})
	return risks
}

// withoutRepeats keeps only the first danger for a request that has several, such as updating a mounted ConfigMap.
func withoutRepeats(risks []remainingRisk) []remainingRisk {
	type key struct {
		request        rbac.Request
		names, binding string
	}
	seen := sets.New[key]()
	return slices.DeleteFunc(risks, func(r remainingRisk) bool {
		k := key{r.Request, strings.Join(r.Names, "/"), r.Grant.Binding}
		isRepeat := seen.Has(k)
		seen.Insert(k)
		return isRepeat
	})
}

// newFinding returns the finding for one verb on one resource.
func newFinding(r rbac.Risk, extent Extent) Finding {
	f := Finding{
		Verbs:         []string{r.Verb},
		APIGroup:      r.APIGroup,
		Resources:     []string{r.Resource},
		ResourceNames: r.Names,
		Grant:         r.Grant,
		Danger:        r.Danger,
		Extent:        extent,
	}
	for _, p := range r.Permissions() {
		f.Permissions = append(f.Permissions, Permission{Permission: p, Extent: extent})
	}
	return f
}

func joinVerbs(findings []Finding) []Finding {
	return join(findings,
		func(f Finding) []string { return f.Resources },
		func(into *Finding, f Finding) { into.Verbs = append(into.Verbs, f.Verbs...) })
}

// joinResources keeps resources apart that the agent's profile treats differently, so that a finding has one fix.
func joinResources(findings []Finding, profile chart.Profile) []Finding {
	limits := profile.Limits()
	return join(findings,
		func(f Finding) []string {
			resource := chart.ResourceOf(f.APIGroup, f.Resources[0])
			entry, _ := limits.On(resource)
			// A fix has no name, so its address identifies it.
			fix := fmt.Sprintf("%p", profile.FixFor(resource))
			return append([]string{entry, fix, profile.NeedFor(resource)}, f.Verbs...)
		},
		func(into *Finding, f Finding) { into.Resources = append(into.Resources, f.Resources...) })
}

// join merges the findings that have the same list, and the same cause and extent.
func join(findings []Finding, list func(Finding) []string, merge func(into *Finding, f Finding)) (joined []Finding) {
	type key struct {
		danger                               *rbac.Danger
		extent                               Extent
		binding, group, names, through, list string
	}
	indexOf := map[key]int{}
	for _, f := range findings {
		k := key{
			danger:  f.Danger,
			extent:  f.Extent,
			binding: f.Grant.Binding,
			group:   f.APIGroup,
			names:   strings.Join(f.ResourceNames, "/"),
			through: f.Through,
			list:    strings.Join(list(f), " "),
		}
		if i, isKnown := indexOf[k]; isKnown {
			merge(&joined[i], f)
			joined[i].Permissions = append(joined[i].Permissions, f.Permissions...)
		} else {
			indexOf[k] = len(joined)
			joined = append(joined, f)
		}
	}
	return joined
}
