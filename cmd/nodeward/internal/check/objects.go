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
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// objects checks the policies for objects other than Nodes. It compares them with the chart, and tests each enforced
// entry of the values with a dry run that uses one of the service account's own permissions.
func (f facts) objects(ctx context.Context) (findings []Finding, err error) {
	for _, username := range slices.Sorted(maps.Keys(f.release.Objects[installed.Audit])) {
		if who, _ := serviceaccount.FromUsername(username); f.release.Action(who) == installed.Enforce {
			findings = append(findings, warn(
				"The service account "+who.String()+" is in audit mode for objects other than Nodes, "+
					"so the policy denies none of its requests for them.",
				"Use `nodeward learn` to see what would be denied. "+
					"Then remove the agent's objects.action from the values."))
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
		who, _ := serviceaccount.FromUsername(username)
		resources := f.release.Objects[installed.Enforce][username]
		for _, key := range slices.Sorted(maps.Keys(resources)) {
			what := key + " by " + who.String()
			switch wasDenied, err := f.tryResource(ctx, who, resources, key); {
			case errors.Is(err, cluster.ErrNoObject):
				untried = append(untried, what)
			case err != nil:
				findings = append(findings, couldNot("test a request for "+what, err))
			case !wasDenied:
				findings = append(findings, fail(
					"The API server allowed a dry-run request for "+what+", which the policy should deny.",
					"If an aggregated API server serves that resource, no policy applies to it, so remove it from the "+
						"agent's objects. If not, the policy is not in force. "+f.release.Restore()))
			default:
				denied = append(denied, what)
			}
		}
	}
	if len(denied) > 0 {
		findings = orPass(findings, pass("The policy denied forbidden dry-run requests for ", denied...))
	}
	if len(untried) > 0 {
		findings = append(findings, info(
			"A dry run needs an existing object and a permission to change it, so these requests were not tested: ",
			"Their policy matches the chart, so nothing is needed.", untried...))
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
			changed.Cure = "Delete this policy and its binding. The values no longer ask for it, " +
				"but a rollback or Argo CD can leave it behind."
		}
		findings = append(findings, changed)
	}
	return findings
}

// tryResource reports whether the policy denies a request for the resource. It impersonates the service account on a
// node that does not exist, so that no object belongs to its node.
func (f facts) tryResource(
	ctx context.Context, who serviceaccount.Account, resources chart.Resources, key string,
) (wasDenied bool, err error) {
	for _, risk := range f.verdict.Finder.Risks(who) {
		resource := chart.ResourceOf(risk.APIGroup, risk.Resource)
		entry, limits := resources.On(resource)
		// Some subresources ignore a new label. The request then changes nothing, which onlyAnnotations allows.
		mayChangeNothing := resource.Subresource != "" && limits.OnlyAnnotations != ""
		if entry != key || risk.Danger.PastAdmission || mayChangeNothing {
			continue
		}
		w, err := f.forbiddenWrite(ctx, risk, resource)
		if errors.Is(err, cluster.ErrNoObject) {
			continue
		} else if err != nil {
			return false, err
		}
		denial, err := f.try(ctx, cluster.PodUser(who, checkManager), w)
		// The API server looks for the token's pod after admission, so "not found" means that the policy allowed it.
		if apierrors.IsNotFound(err) && key == "serviceaccounts/token" {
			return false, nil
		}
		return denial.Rule != "", err
	}
	return false, cluster.ErrNoObject
}

// forbiddenWrite builds a request that uses the permission to label an object, delete a pod, or request a bound token.
func (f facts) forbiddenWrite(ctx context.Context, risk rbac.Risk, resource chart.Resource) (write, error) {
	isChange := risk.Verb == "patch" || risk.Verb == "update"
	changesObject := isChange && slices.Contains([]string{"", "status"}, resource.Subresource)
	deletesPod := resource.String() == "pods" && risk.Verb == "delete"
	requestsToken := resource.String() == "serviceaccounts/token" && risk.Verb == "create"
	if !changesObject && !deletesPod && !requestsToken {
		return nil, cluster.ErrNoObject
	}
	var name string
	if len(risk.Names) > 0 {
		name = risk.Names[0]
	}
	object, err := f.client.SomeObject(ctx, cluster.ObjectQuery{
		Group: resource.Group, Resource: resource.Name, Namespace: risk.Grant.Namespace, Name: name,
	})
	if err != nil {
		return nil, err
	}
	at := path.Join(object.Path, resource.Subresource)
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{checkManager: "true"}))
	whole, err := object.MarshalJSON()
	return func(c cluster.Client) *rest.Request {
		switch risk.Verb {
		case "patch":
			body := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, checkManager)
			return c.Patch(types.MergePatchType).AbsPath(at).Body(body)
		case "update":
			return c.Put().AbsPath(at).Body(whole)
		case "delete":
			return c.Delete().AbsPath(at)
		}
		body := fmt.Appendf(nil, `{"spec":{"boundObjectRef":{"apiVersion":"v1","kind":"Pod","name":%q}}}`, checkManager)
		return c.Post().AbsPath(at).Body(body)
	}, err
}
