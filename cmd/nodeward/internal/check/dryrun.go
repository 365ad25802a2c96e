package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/internal/policy"
)

const (
	// checkManager marks this command's dry runs in the audit log.
	checkManager = "nodeward-check"
	masters      = "system:masters"
)

var (
	errNoNode    = errors.New("the cluster has no Linux Node to test with")
	errNoMasters = errors.New(
		"the service account may not patch Nodes, so the test must impersonate a group that may")
	errAnsweredFirst = errors.New("something else, such as another policy or a webhook, refused the request first")
)

// write builds a request that changes an object. It takes a client so that it can be sent as different users.
type write func(cluster.Client) *rest.Request

func patch(node string, body []byte, subresource ...string) write {
	return func(c cluster.Client) *rest.Request {
		return c.Patch(types.MergePatchType).Resource("nodes").Name(node).SubResource(subresource...).Body(body)
	}
}

// noChange returns a patch or an update of the Node that changes nothing.
func (f facts) noChange(ctx context.Context, how rbac.Request, name string) (write, error) {
	subresource := strings.Split(how.Resource, "/")[1:]
	if how.Verb == "patch" {
		return patch(name, []byte(`{}`), subresource...), nil
	}
	var node corev1.Node
	err := f.client.Get().Resource("nodes").Name(name).Do(ctx).Into(&node)
	node.ResourceVersion = ""
	return func(c cluster.Client) *rest.Request {
		return c.Put().Resource("nodes").Name(name).SubResource(subresource...).Body(&node)
	}, err
}

func dryRun(request *rest.Request) *rest.Request {
	return request.Param("dryRun", metav1.DryRunAll).Param("fieldManager", checkManager)
}

// try sends the request as a dry run, impersonating the user. It returns the denial by one of the chart's policies.
// The denial's Rule is empty if the request was allowed.
func (f facts) try(ctx context.Context, user rest.ImpersonationConfig, w write) (policy.Refusal, error) {
	client, err := f.client.As(ctx, user)
	if apierrors.IsForbidden(err) && slices.Contains(user.Groups, masters) {
		err = fmt.Errorf("%w: %w", errNoMasters, err)
	}
	if err != nil {
		return policy.Refusal{}, err
	}
	err = dryRun(w(client)).Do(ctx).Error()
	if denial, denied := policy.DenialOf(err); denied {
		return denial, nil
	}
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return policy.Refusal{}, fmt.Errorf("%w: %w", errAnsweredFirst, err)
	}
	return policy.Refusal{}, err
}

// groupsThatMayPatchNodes returns groups to impersonate along with a service account that has no permission on Nodes.
// They get the request past RBAC to the policy, which exempts no group. The caller's own groups come first, because
// some clusters forbid impersonating system:masters or raise an alarm on it.
func (f facts) groupsThatMayPatchNodes(ctx context.Context, who serviceaccount.Account) ([]string, error) {
	caller, err := f.client.Self(ctx)
	if err != nil {
		return nil, err
	}
	groups := slices.DeleteFunc(caller.Groups, func(group string) bool { return strings.HasPrefix(group, "system:") })
	if allowed, err := f.mayPatchNodesAs(ctx, who.Username(), groups); err != nil || allowed {
		return groups, err
	}
	return []string{masters}, nil
}

// mayPatchNodesAs asks all of the cluster's authorizers.
func (f facts) mayPatchNodesAs(ctx context.Context, user string, groups []string) (bool, error) {
	review := authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               user,
		Groups:             groups,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "patch", Resource: "nodes"},
	}}
	err := cluster.Create(ctx, f.client.Post().AbsPath("/apis/authorization.k8s.io/v1/subjectaccessreviews"), &review)
	return review.Status.Allowed, err
}

// mutation explains the denial of a request that changes nothing. The likely cause is that something added a change
// before the policy saw the request.
func mutation(who serviceaccount.Account, denial policy.Refusal) Finding {
	what, _, _ := strings.Cut(denial.Message, ";")
	return fail(
		fmt.Sprintf("The policy denies every change that %s makes to its Node, because a mutating webhook or policy "+
			"adds a change of its own. The denial says: %s.", who, strings.TrimSuffix(what, ".")),
		"Exempt the service account "+who.String()+" from the mutating webhook or policy that makes this change.")
}
