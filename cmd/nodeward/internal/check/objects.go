package check

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
)

// objects compares the policies of other objects, and tries each enforced entry with a right that its account holds.
func (f facts) objects(ctx context.Context) (findings []Finding, err error) {
	for _, username := range slices.Sorted(maps.Keys(f.release.Objects[installed.Audit])) {
		if who, _ := cluster.ParseUsername(username); f.release.Action(who) == installed.Enforce {
			findings = append(findings, warn("the other objects of "+who.String()+" are in audit, so none of those writes is denied",
				"see what `nodeward learn` reports of them, then unset the agent's objects.action"))
		}
	}
	if p := f.release.ForObjects[installed.Audit]; p != nil {
		findings = append(findings, f.compared(p, p.Faults(), warn)...)
	}
	if changed := f.changedObjectPolicies(); len(changed) > 0 {
		return append(findings, changed...), nil
	}
	if len(f.release.Objects[installed.Enforce]) == 0 {
		return findings, nil
	}

	var denied, untried []string
	for _, username := range slices.Sorted(maps.Keys(f.release.Objects[installed.Enforce])) {
		who, _ := cluster.ParseUsername(username)
		resources := f.release.Objects[installed.Enforce][username]
		for _, key := range slices.Sorted(maps.Keys(resources)) {
			what := key + " of " + who.String()
			switch held, err := f.tryResource(ctx, who, resources, key); {
			case errors.Is(err, cluster.ErrNoObject):
				untried = append(untried, what)
			case err != nil:
				findings = append(findings, couldNot("the dry run on "+what, err))
			case !held:
				findings = append(findings, fail("a forbidden dry run was admitted on "+what,
					"if an aggregated API server serves that, it applies no policy, so take the entry out; otherwise "+f.release.Restore()))
			default:
				denied = append(denied, what)
			}
		}
	}
	if len(denied) > 0 {
		findings = orPass(findings, pass("dry runs were denied on ", denied...))
	}
	if len(untried) > 0 {
		findings = append(findings, info("these were compared and not tried, for want of an object or of a right to change one: ", untried...))
	}
	return findings, f.cluster.RolesErr
}

// changedObjectPolicies compares the enforcing policies for objects other than Nodes with what the values ask for.
func (f facts) changedObjectPolicies() (findings []Finding) {
	var needed []*installed.Policy
	for _, resources := range f.release.Objects[installed.Enforce] {
		needed = append(needed, f.release.ObjectPolicies(installed.Enforce, resources)...)
	}
	for _, p := range []*installed.Policy{f.release.ForObjects[installed.Enforce], f.release.PodDeletion} {
		if p == nil || len(p.Faults()) == 0 {
			continue
		}
		changed := f.compared(p, p.Faults(), fail)[0]
		if !slices.Contains(needed, p) {
			changed.Cure = "no value asks for it, as after a rollback or under Argo CD: delete it and its binding"
		}
		findings = append(findings, changed)
	}
	return findings
}

// tryResource acts as the account on a node that does not exist, so that no object is its own.
func (f facts) tryResource(ctx context.Context, who cluster.Account, resources chart.Resources, key string) (held bool, err error) {
	for _, right := range f.verdict.Finder.Held(who).Rights {
		resource := chart.ResourceOf(right.APIGroup, right.Resource)
		// Some subresources ignore a new label, and only a tie or deny stops a write that changes nothing.
		if on, limits := resources.On(resource); on != key || right.Danger.PastAdmission || resource.Subresource != "" && limits.OnlyAnnotations != "" {
			continue
		}
		w, err := f.forbiddenWrite(ctx, right, resource)
		if errors.Is(err, cluster.ErrNoObject) {
			continue
		} else if err != nil {
			return false, err
		}
		denial, err := f.try(ctx, who.On(checkManager), w)
		// Admission comes before the search for the pod that a token is to be bound to.
		if apierrors.IsNotFound(err) && key == "serviceaccounts/token" {
			return false, nil
		}
		return denial.Rule != "", err
	}
	return false, cluster.ErrNoObject
}

// forbiddenWrite uses the right to label some object, to delete a pod, or to ask for a bound token.
func (f facts) forbiddenWrite(ctx context.Context, right rbac.Right, resource chart.Resource) (write, error) {
	changes := slices.Contains([]string{"", "status"}, resource.Subresource) && (right.Verb == "patch" || right.Verb == "update")
	deletes, asks := resource.String() == "pods" && right.Verb == "delete", resource.String() == "serviceaccounts/token" && right.Verb == "create"
	if !changes && !deletes && !asks {
		return nil, cluster.ErrNoObject
	}
	var name string
	if len(right.Names) > 0 {
		name = right.Names[0]
	}
	at, object, err := f.client.SomeObject(ctx, resource.Group, resource.Name, right.Grant.Namespace, name)
	if err != nil {
		return nil, err
	}
	at = path.Join(at, resource.Subresource)
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{checkManager: "true"}))
	whole, err := object.MarshalJSON()
	return func(c cluster.Client) *rest.Request {
		switch right.Verb {
		case "patch":
			return c.Patch(types.MergePatchType).AbsPath(at).Body(fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, checkManager))
		case "update":
			return c.Put().AbsPath(at).Body(whole)
		case "delete":
			return c.Delete().AbsPath(at)
		}
		return c.Post().AbsPath(at).Body(fmt.Appendf(nil, `{"spec":{"boundObjectRef":{"apiVersion":"v1","kind":"Pod","name":%q}}}`, checkManager))
	}, err
}
