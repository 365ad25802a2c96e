package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/internal/policy"
)

func serverVersion(ctx context.Context, client cluster.Client) Finding {
	server, err := client.ServerVersion(ctx)
	if err != nil {
		return unreadable(err)
	}
	switch parsed, err := utilversion.ParseGeneric(server); {
	case err != nil:
		return unreadable(err)
	case parsed.LessThan(utilversion.MajorMinor(1, 30)):
		return fail("Kubernetes "+server+" is too old. nodeward needs ValidatingAdmissionPolicies, and "+
			"service account tokens that include the name of their node.", "Upgrade the cluster to 1.30 or later.")
	}
	return pass("Kubernetes " + server + " is supported.")
}

// nodeRestriction checks for the admission plugin that limits a kubelet to its own Node. It sends a request that the
// plugin refuses: a kubelet setting a label that is reserved for administrators.
func (f facts) nodeRestriction(ctx context.Context) ([]Finding, error) {
	if len(f.nodes) == 0 {
		return nil, errNoNode
	}
	node := f.nodes[0].Name
	label := corev1.LabelNamespaceNodeRestriction + "/" + checkManager
	denial, err := f.try(ctx, kubeletOf(node), patch(node, fmt.Appendf(nil, `{"metadata":{"labels":{%q:""}}}`, label)))
	switch {
	case errors.Is(err, errAnsweredFirst) && strings.Contains(err.Error(), "is not allowed to modify labels"):
		return []Finding{pass("The NodeRestriction admission plugin limits each kubelet to its own node.")}, nil
	case err == nil && denial.Rule != "":
		err = fmt.Errorf("%w: %w", errAnsweredFirst, denial)
	case err == nil:
		return []Finding{fail(
			"The NodeRestriction admission plugin is off. The API server allowed a kubelet's dry-run request that the "+
				"plugin refuses. So the kubelet's credential on any node can change every Node and pod, whatever "+
				"nodeward restricts.",
			"Add NodeRestriction to the API server's flag --enable-admission-plugins.")}, nil
	}
	return []Finding{couldNot("test the NodeRestriction admission plugin", err)}, nil
}

func kubeletOf(node string) rest.ImpersonationConfig {
	return rest.ImpersonationConfig{UserName: "system:node:" + node, Groups: []string{"system:nodes"}}
}

// nodeClaim checks that a pod's token includes the name of its node, since the policies depend on that. It requests a
// token, and has the API server review it.
func (f facts) nodeClaim(ctx context.Context) ([]Finding, error) {
	const task = "test a pod's token"
	request := f.client.Get().Resource("pods").Param("limit", "50").
		Param("fieldSelector", "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed")
	if pods := f.fleet.Pods(); len(pods) > 0 {
		request = request.Namespace(pods[0].Account.Namespace)
	}
	var pods corev1.PodList
	if err := request.Do(ctx).Into(&pods); err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		// A static pod has no service account, and a terminating pod's token may be refused.
		if pod.Spec.ServiceAccountName == "" || pod.DeletionTimestamp != nil {
			continue
		}
		switch review, err := f.reviewToken(ctx, pod); {
		case apierrors.IsNotFound(err) || apierrors.IsConflict(err) || err == nil && !review.Authenticated:
			continue // The pod or its service account has been deleted.
		case err != nil:
			return []Finding{couldNot(task, err)}, nil
		case !slices.Contains(review.User.Extra[policy.NodeNameExtra], pod.Spec.NodeName):
			return []Finding{fail(
				fmt.Sprintf("A token of the pod %s/%s does not include the name of its node, so the policies cannot "+
					"tell which node a request comes from.", pod.Namespace, pod.Name),
				"Turn on the API server's ServiceAccountTokenPodNodeInfo feature gate.")}, nil
		}
		return []Finding{pass("Pods' tokens include the name of their node.")}, nil
	}
	return []Finding{skipped(task, errNoPod, "Run this command again once such a pod is running.")}, nil
}

var errNoPod = errors.New("no node runs a pod that has a service account")

// reviewToken requests the token for an audience that only this command uses, so that it gives access to nothing.
func (f facts) reviewToken(ctx context.Context, pod corev1.Pod) (authenticationv1.TokenReviewStatus, error) {
	audiences := []string{checkManager}
	token := authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences: audiences, ExpirationSeconds: new(int64(600)),
		BoundObjectRef: &authenticationv1.BoundObjectReference{
			APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID,
		},
	}}
	request := f.client.Post().Namespace(pod.Namespace).
		Resource("serviceaccounts").Name(pod.Spec.ServiceAccountName).SubResource("token")
	if err := cluster.Create(ctx, request, &token); err != nil {
		return authenticationv1.TokenReviewStatus{}, err
	}
	review := authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token.Status.Token, Audiences: audiences},
	}
	err := cluster.Create(ctx, f.client.Post().AbsPath("/apis/authentication.k8s.io/v1/tokenreviews"), &review)
	return review.Status, err
}
