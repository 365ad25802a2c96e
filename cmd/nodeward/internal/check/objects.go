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

const tokenResource = "serviceaccounts/token"

// errUntestable means that there is no existing object, or no suitable permission, to send a dry run with.
var errUntestable = errors.New("no dry-run request is possible")

// checkObjects checks the policies for objects other than Nodes. It compares them with the chart, and tests each
// enforced entry of the values with a dry run that uses one of the service account's own permissions.
func checkObjects(ctx context.Context, client cluster.Client, f facts) ([]Finding, error) {
	findings := objectsInAudit(f.release)
	if changed := changedObjectPolicies(f.release); len(changed) > 0 {
		return append(findings, changed...), nil
	}
	if len(f.release.Objects[installed.Enforce]) == 0 {
		return findings, nil
	}

	var denied, untested []string
	for _, entry := range enforcedEntries(f.release) {
		wasDenied, err := tryEntry(ctx, client, f, entry)
		switch {
		case errors.Is(err, errUntestable):
			untested = append(untested, entry.String())
		case err != nil:
			findings = append(findings, couldNot("test a request for "+entry.String(), err))
		case wasDenied:
			denied = append(denied, entry.String())
		default:
			findings = append(findings, fail(
				"The API server allowed a dry-run request for "+entry.String()+", which the policy should deny.",
				"If an aggregated API server serves that resource, no policy applies to it, so remove it from the "+
					"agent's objects. If not, the policy is not in force. "+f.release.Restore()))
		}
	}
	if len(denied) > 0 {
		findings = passUnlessProblems(findings, pass("The policy denied forbidden dry-run requests for ", denied...))
	}
	if len(untested) > 0 {
		findings = append(findings, info(
			"A dry run needs an existing object and a permission to change it, so these requests were not tested: ",
			"Their policy matches the chart, so nothing is needed.", untested...))
	}
	return findings, f.cluster.RolesErr
}

// objectsInAudit warns about each agent that is enforced for Nodes but in audit for other objects, and about any change
// to the policy that audits those objects.
func objectsInAudit(release installed.Release) (findings []Finding) {
	for _, username := range slices.Sorted(maps.Keys(release.Objects[installed.Audit])) {
		who, _ := serviceaccount.FromUsername(username)
		if release.Action(who) == installed.Enforce {
			findings = append(findings, warn(
				"The service account "+who.String()+" is in audit mode for objects other than Nodes, "+
					"so the policy denies none of its requests for them.",
				"Use `nodeward learn` to see what would be denied. "+
					"Then remove the agent's objects.action from the values."))
		}
	}
	if p := release.ForObjects[installed.Audit]; p != nil {
		findings = append(findings, differences(Warn, p.Name, p.Faults(), release.Restore())...)
	}
	return findings
}

// changedObjectPolicies compares the enforcing policies for objects other than Nodes with what the values ask for.
func changedObjectPolicies(release installed.Release) (findings []Finding) {
	var needed []*installed.Policy
	for _, resources := range release.Objects[installed.Enforce] {
		needed = append(needed, release.ObjectPolicies(installed.Enforce, resources)...)
	}
	for _, p := range []*installed.Policy{release.ForObjects[installed.Enforce], release.PodDeletion} {
		if p == nil {
			continue
		}
		fix := release.Restore()
		if !slices.Contains(needed, p) {
			fix = "Delete this policy and its binding. The values no longer ask for it, " +
				"but a rollback or Argo CD can leave it behind."
		}
		findings = append(findings, differences(Fail, p.Name, p.Faults(), fix)...)
	}
	return findings
}

// objectEntry is one entry of an agent's objects.resources.
type objectEntry struct {
	who serviceaccount.Account
	// key is the entry's resource, such as pods/status.
	key string
}

func (e objectEntry) String() string { return e.key + " by " + e.who.String() }

func enforcedEntries(release installed.Release) (entries []objectEntry) {
	byUsername := release.Objects[installed.Enforce]
	for _, username := range slices.Sorted(maps.Keys(byUsername)) {
		who, _ := serviceaccount.FromUsername(username)
		for _, key := range slices.Sorted(maps.Keys(byUsername[username])) {
			entries = append(entries, objectEntry{who: who, key: key})
		}
	}
	return entries
}

// tryEntry reports whether the policy denies a request that the entry forbids, or returns errUntestable. It
// impersonates the service account on a node that does not exist, so that no object belongs to its node.
func tryEntry(ctx context.Context, client cluster.Client, f facts, entry objectEntry) (wasDenied bool, err error) {
	for _, permission := range permissionsToTry(f, entry) {
		object, err := client.SomeObject(ctx, objectsCoveredBy(permission))
		if errors.Is(err, cluster.ErrNoObject) {
			continue
		}
		if err != nil {
			return false, err
		}
		w, err := forbiddenWrite(permission, object)
		if err != nil {
			return false, err
		}
		denial, err := newDryRunner(client, f.nodes).send(ctx, cluster.PodUser(entry.who, checkManager), w)
		// The API server looks for the token's pod after admission, so "not found" means that the policy allowed it.
		if apierrors.IsNotFound(err) && entry.key == tokenResource {
			return false, nil
		}
		return !wasAllowed(denial), err
	}
	return false, errUntestable
}

// permissionsToTry returns the service account's permissions that the entry restricts, and that a dry run can use.
func permissionsToTry(f facts, entry objectEntry) (permissions []rbac.Risk) {
	resources := f.release.Objects[installed.Enforce][entry.who.Username()]
	for _, permission := range f.verdict.Finder.Risks(entry.who) {
		resource := resourceOf(permission)
		key, limits := resources.On(resource)
		isRestrictedByEntry := key == entry.key && !permission.Danger.PastAdmission
		// Some subresources ignore a new label. The request then changes nothing, which onlyAnnotations allows.
		mayChangeNothing := resource.Subresource != "" && limits.OnlyAnnotations != ""
		if isRestrictedByEntry && !mayChangeNothing && hasForbiddenWrite(permission) {
			permissions = append(permissions, permission)
		}
	}
	return permissions
}

func resourceOf(permission rbac.Risk) chart.Resource {
	return chart.ResourceOf(permission.APIGroup, permission.Resource)
}

func objectsCoveredBy(permission rbac.Risk) cluster.ObjectQuery {
	resource := resourceOf(permission)
	query := cluster.ObjectQuery{Group: resource.Group, Resource: resource.Name, Namespace: permission.Grant.Namespace}
	if len(permission.Names) > 0 {
		query.Name = permission.Names[0]
	}
	return query
}

// hasForbiddenWrite reports whether forbiddenWrite can build a request for the permission.
func hasForbiddenWrite(permission rbac.Risk) bool {
	resource := resourceOf(permission)
	switch permission.Verb {
	case "patch", "update":
		return resource.Subresource == "" || resource.Subresource == "status"
	case "delete":
		return resource.String() == "pods"
	case "create":
		return resource.String() == tokenResource
	}
	return false
}

// forbiddenWrite builds a request that uses the permission to label an object, delete a pod, or request a bound token.
func forbiddenWrite(permission rbac.Risk, object cluster.Object) (write, error) {
	target := path.Join(object.Path, resourceOf(permission).Subresource)
	switch permission.Verb {
	case "patch":
		body := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, checkManager)
		return func(c cluster.Client) *rest.Request {
			return c.Patch(types.MergePatchType).AbsPath(target).Body(body)
		}, nil
	case "update":
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{checkManager: "true"}))
		body, err := object.MarshalJSON()
		return func(c cluster.Client) *rest.Request { return c.Put().AbsPath(target).Body(body) }, err
	case "delete":
		return func(c cluster.Client) *rest.Request { return c.Delete().AbsPath(target) }, nil
	default:
		body := fmt.Appendf(nil, `{"spec":{"boundObjectRef":{"apiVersion":"v1","kind":"Pod","name":%q}}}`, checkManager)
		return func(c cluster.Client) *rest.Request { return c.Post().AbsPath(target).Body(body) }, nil
	}
}
