package installed

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

// Objects are a cluster's policies and bindings.
type Objects struct {
	Policies []admissionv1.ValidatingAdmissionPolicy
	Bindings []admissionv1.ValidatingAdmissionPolicyBinding
}

// Releases returns the releases that the policies belong to, sorted by policy name. It compares each release with the
// chart that is built into this command.
func (o Objects) Releases(builtIn chart.Chart) (releases []Release) {
	for _, p := range o.Policies {
		r, isEnforcingPolicy := releaseOf(p)
		if !isEnforcingPolicy {
			continue
		}
		c := comparison{live: o, chart: builtIn, baseName: p.Name}
		r.compareNodePolicies(c)
		r.compareObjectPolicies(c)
		releases = append(releases, r)
	}
	slices.SortFunc(releases, func(a, b Release) int { return cmp.Compare(a.metadata.Name, b.metadata.Name) })
	return releases
}

// releaseOf reads the record of a release. Only a release's enforcing policy has such a record.
func releaseOf(p admissionv1.ValidatingAdmissionPolicy) (r Release, hasRecord bool) {
	if p.Labels[SystemLabel] != "true" {
		return Release{}, false
	}
	if json.Unmarshal([]byte(p.Annotations[installationAnnotation]), &r.Installation) != nil {
		return Release{}, false
	}
	r.metadata = p.ObjectMeta
	// Argo CD can overwrite the label with the name of its Application, so the label comes after Helm's annotation.
	r.Name = cmp.Or(r.ReleaseName, p.Annotations[helmNameAnnotation], p.Labels[instanceLabel], p.Name)
	return r, true
}

// compareNodePolicies sets Enforcing, Auditing and Kubelets.
func (r *Release) compareNodePolicies(c comparison) {
	r.Enforcing = c.compare(r.expectedForNodes(c.chart.Enforcing, Enforce))
	if len(r.usernames(Audit)) > 0 || r.Unlisted.Action == Audit {
		r.Auditing = c.compare(r.expectedForNodes(c.chart.Auditing, Audit))
	}
	if r.ConfineKubelets || r.HasKubeletPolicy {
		r.Kubelets = c.compare(expected{Policy: c.chart.Kubelets})
	}
}

// compareObjectPolicies sets ForObjects and PodDeletion. A policy that is bound counts even if the values list nothing
// for it, because a rollback can leave such a policy behind.
func (r *Release) compareObjectPolicies(c comparison) {
	r.ForObjects = map[string]*Policy{}
	for action, template := range map[string]chart.Policy{Enforce: c.chart.Objects, Audit: c.chart.ObjectsAuditing} {
		want := expectedForObjects(template, r.Objects[action])
		if len(want.objects) > 0 || c.isBound(want) {
			r.ForObjects[action] = c.compare(want)
		}
	}

	want := expectedForObjects(c.chart.PodDeletion, podEntries(r.Objects[Enforce]))
	isNeeded := len(want.objects) > 0 && !c.objectsPolicyJudgesPodDeletion()
	if isNeeded || c.isBound(want) {
		r.PodDeletion = c.compare(want)
	}
}

// objectsPolicyJudgesPodDeletion reports whether the objects policy has a binding that excludes no request, as in the
// chart 0.2.0. Such a release needs no separate policy for the deletion of pods.
func (c comparison) objectsPolicyJudgesPodDeletion() bool {
	excludingNothing := expected{Policy: c.chart.Objects}
	excludingNothing.BindingMatch = admissionv1.MatchResources{}
	return c.isBound(excludingNothing)
}

func (r Release) expectedForNodes(template chart.Policy, action string) expected {
	return expected{Policy: template.For(r.usernames(action), r.exemptFromUnlisted(action))}
}

// expectedForObjects takes the agents' `objects` entries by username.
func expectedForObjects(template chart.Policy, objects map[string]chart.Resources) expected {
	return expected{Policy: template.For(slices.Sorted(maps.Keys(objects)), nil), objects: objects}
}

// podEntries takes `objects` entries by username, and keeps those for pods, as the chart's templates do.
func podEntries(all map[string]chart.Resources) map[string]chart.Resources {
	pods := map[string]chart.Resources{}
	for username, resources := range all {
		if limits, found := resources["pods"]; found {
			pods[username] = chart.Resources{"pods": limits}
		}
	}
	return pods
}

// usernames returns the usernames of the service accounts that have the action, in order.
func (r Release) usernames(action string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.Actions)), func(username string) bool {
		return r.Actions[username] != action
	})
}

// exemptFromUnlisted returns the usernames that `unlisted` does not apply to, or nil if `unlisted` has another action.
func (r Release) exemptFromUnlisted(action string) []string {
	if r.Unlisted.Action != action {
		return nil
	}
	return sets.List(sets.KeySet(r.Actions).Insert(r.Unlisted.Except...))
}
