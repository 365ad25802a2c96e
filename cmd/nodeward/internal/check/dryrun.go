package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	// checkManager is the field manager of this command's dry runs, which marks them in the audit log. It also serves
	// wherever a request needs a name that nothing in the cluster has, such as that of a label, a node or a pod.
	checkManager = "nodeward-check"
	mastersGroup = "system:masters"
)

// The reasons for which a dry run says nothing about nodeward's policies.
var (
	errNoNode                 = errors.New("the cluster has no Linux Node to test with")
	errCannotImpersonateGroup = errors.New(
		"the service account may not patch Nodes, so the test must impersonate a group that may")
	errRefusedByOther = errors.New("something else, such as another policy or a webhook, refused the request first")
)

// refusedByOther marks a refusal that does not come from the policy which is being tested.
func refusedByOther(refusal error) error { return fmt.Errorf("%w: %w", errRefusedByOther, refusal) }

// dryRunner sends every request by which this package would change an object, and sends each as a dry run.
type dryRunner struct {
	client cluster.Client
	// node is the name of the Node to test with. It is "" if the cluster has no Linux Node.
	node string
}

func newDryRunner(client cluster.Client, nodes []cluster.Node) dryRunner {
	if len(nodes) == 0 {
		return dryRunner{client: client}
	}
	return dryRunner{client: client, node: nodes[0].Name}
}

// otherNode returns the name of a node other than the one to test with. A token's node need not exist, so a cluster
// with one Node is enough.
func (d dryRunner) otherNode() string { return "not-" + d.node }

// write builds a request that changes an object. It takes a client so that it can be sent as different users.
type write func(cluster.Client) *rest.Request

// patchNode returns a JSON merge patch of the Node.
func patchNode(node string, body []byte, subresource ...string) write {
	return func(c cluster.Client) *rest.Request {
		return c.Patch(types.MergePatchType).Resource("nodes").Name(node).SubResource(subresource...).Body(body)
	}
}

// emptyPatch returns a patch of the Node that changes nothing.
func emptyPatch(node string, subresource ...string) write {
	return patchNode(node, []byte(`{}`), subresource...)
}

func asDryRun(request *rest.Request) *rest.Request {
	return request.Param("dryRun", metav1.DryRunAll).Param("fieldManager", checkManager)
}

// wasAllowed takes the result of a dry run that had no error, and reports whether none of the policies denied it.
func wasAllowed(denial policy.Refusal) bool { return denial.Rule == "" }

// isRefusal reports whether the API server received the request and refused it, as a policy or a webhook would.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// send impersonates the user, and returns the denial by one of the chart's policies. The denial is the zero value if
// the request was allowed. A refusal by anything else is an error.
func (d dryRunner) send(ctx context.Context, user rest.ImpersonationConfig, w write) (policy.Refusal, error) {
	client, err := d.client.As(ctx, user)
	if apierrors.IsForbidden(err) && slices.Contains(user.Groups, mastersGroup) {
		return policy.Refusal{}, fmt.Errorf("%w: %w", errCannotImpersonateGroup, err)
	}
	if err != nil {
		return policy.Refusal{}, err
	}
	err = asDryRun(w(client)).Do(ctx).Error()
	if denial, isDenial := policy.DenialOf(err); isDenial {
		return denial, nil
	}
	if isRefusal(err) {
		return policy.Refusal{}, refusedByOther(err)
	}
	return policy.Refusal{}, err
}

// createPod tries to create the pod as the user who runs this command.
func (d dryRunner) createPod(ctx context.Context, namespace string, pod *corev1.Pod) error {
	return asDryRun(d.client.Post().Namespace(namespace).Resource("pods")).Body(pod).Do(ctx).Error()
}

// patchAsKubelet patches the Node as that Node's own kubelet.
func (d dryRunner) patchAsKubelet(ctx context.Context, body []byte) (policy.Refusal, error) {
	if d.node == "" {
		return policy.Refusal{}, errNoNode
	}
	kubelet := rest.ImpersonationConfig{UserName: "system:node:" + d.node, Groups: []string{"system:nodes"}}
	return d.send(ctx, kubelet, patchNode(d.node, body))
}

// emptyEditResult has the denials of one request that changes nothing in a Node, for tokens from two nodes.
type emptyEditResult struct {
	// fromOtherNode should be a denial, and fromOwnNode should not.
	fromOtherNode, fromOwnNode policy.Refusal
}

// sendEmptyEdit uses one of the service account's own permissions, which is a patch or an update of Nodes.
func (d dryRunner) sendEmptyEdit(
	ctx context.Context, who serviceaccount.Account, how rbac.Request,
) (result emptyEditResult, err error) {
	if d.node == "" {
		return result, errNoNode
	}
	edit, err := d.emptyEdit(ctx, how)
	if err != nil {
		return result, err
	}
	result.fromOtherNode, err = d.send(ctx, cluster.PodUser(who, d.otherNode()), edit)
	// If that was allowed, the service account is not restricted, and an error in the second request must not hide it.
	if err != nil || wasAllowed(result.fromOtherNode) {
		return result, err
	}
	result.fromOwnNode, err = d.send(ctx, cluster.PodUser(who, d.node), edit)
	return result, err
}

// emptyEdit returns a patch or an update of the Node that changes nothing.
func (d dryRunner) emptyEdit(ctx context.Context, how rbac.Request) (write, error) {
	subresource := strings.Split(how.Resource, "/")[1:]
	if how.Verb == "patch" {
		return emptyPatch(d.node, subresource...), nil
	}
	var node corev1.Node
	if err := d.client.Get().Resource("nodes").Name(d.node).Do(ctx).Into(&node); err != nil {
		return nil, err
	}
	node.ResourceVersion = "" // Otherwise the update could conflict with one by the kubelet.
	return func(c cluster.Client) *rest.Request {
		return c.Put().Resource("nodes").Name(d.node).SubResource(subresource...).Body(&node)
	}, nil
}

// editFromOtherNode edits the Node with a token of the service account that comes from another node. It works whether
// or not the service account has a permission on Nodes.
func (d dryRunner) editFromOtherNode(ctx context.Context, f facts, who serviceaccount.Account) (policy.Refusal, error) {
	if d.node == "" {
		return policy.Refusal{}, errNoNode
	}
	if how, found := f.wayToEditNodes(who); found {
		edit, err := d.emptyEdit(ctx, how)
		if err != nil {
			return policy.Refusal{}, err
		}
		return d.send(ctx, cluster.PodUser(who, d.otherNode()), edit)
	}
	groups, err := d.groupsThatMayPatchNodes(ctx, who)
	if err != nil {
		return policy.Refusal{}, err
	}
	user := cluster.PodUser(who, d.otherNode())
	user.Groups = groups
	return d.send(ctx, user, emptyPatch(d.node))
}

// groupsThatMayPatchNodes returns groups to impersonate along with a service account that has no permission on Nodes.
// They get the request past RBAC to the policy, which exempts no group. The caller's own groups are preferred, because
// some clusters forbid impersonating system:masters or raise an alarm on it.
func (d dryRunner) groupsThatMayPatchNodes(ctx context.Context, who serviceaccount.Account) ([]string, error) {
	caller, err := d.client.Self(ctx)
	if err != nil {
		return nil, err
	}
	groups := slices.DeleteFunc(caller.Groups, func(group string) bool { return strings.HasPrefix(group, "system:") })
	isAllowed, err := d.client.MayPatchNodes(ctx, who.Username(), groups)
	if err != nil {
		return nil, err
	}
	if isAllowed {
		return groups, nil
	}
	return []string{mastersGroup}, nil
}
