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

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/internal/policy"
)

// checkVersion checks that Kubernetes is new enough for nodeward.
func checkVersion(ctx context.Context, client cluster.Client, _ facts) ([]Finding, error) {
	server, err := client.ServerVersion(ctx)
	if err != nil {
		return []Finding{unreadable(err)}, nil
	}
	return []Finding{judgeVersion(server)}, nil
}

func judgeVersion(server string) Finding {
	parsed, err := utilversion.ParseGeneric(server)
	if err != nil {
		return unreadable(err)
	}
	if parsed.LessThan(utilversion.MajorMinor(1, 30)) {
		return fail("Kubernetes "+server+" is too old. nodeward needs ValidatingAdmissionPolicies, and "+
			"service account tokens that include the name of their node.", "Upgrade the cluster to 1.30 or later.")
	}
	return pass("Kubernetes " + server + " is supported.")
}

// checkNodeRestriction checks for the admission plugin that limits a kubelet to its own Node. It sends a request that
// the plugin refuses: a kubelet setting a label that is reserved for administrators.
func checkNodeRestriction(ctx context.Context, client cluster.Client, f facts) ([]Finding, error) {
	const task = "test the NodeRestriction admission plugin"
	if len(f.nodes) == 0 {
		return nil, errNoNode
	}
	label := corev1.LabelNamespaceNodeRestriction + "/" + checkManager
	body := fmt.Appendf(nil, `{"metadata":{"labels":{%q:""}}}`, label)
	denial, err := newDryRunner(client, f.nodes).patchAsKubelet(ctx, body)
	switch {
	case isRefusalByNodeRestriction(err):
		return []Finding{pass("The NodeRestriction admission plugin limits each kubelet to its own node.")}, nil
	case err != nil:
		return []Finding{couldNot(task, err)}, nil
	case !wasAllowed(denial):
		return []Finding{couldNot(task, refusedByOther(denial))}, nil
	}
	return []Finding{fail(
		"The NodeRestriction admission plugin is off. The API server allowed a kubelet's dry-run request that the "+
			"plugin refuses. So the kubelet's credential on any node can change every Node and pod, whatever "+
			"nodeward restricts.",
		"Add NodeRestriction to the API server's flag --enable-admission-plugins.")}, nil
}

func isRefusalByNodeRestriction(err error) bool {
	return errors.Is(err, errRefusedByOther) && strings.Contains(err.Error(), "is not allowed to modify labels")
}

var (
	errNoPod   = errors.New("no node runs a pod that has a service account")
	errPodGone = errors.New("the pod or its service account has been deleted")
)

// checkNodeClaim checks that a pod's token includes the name of its node, because the policies depend on that. It
// requests a token for some pod, and has the API server review it.
func checkNodeClaim(ctx context.Context, client cluster.Client, f facts) ([]Finding, error) {
	const task = "test a pod's token"
	pods, err := podsWithTokens(ctx, client, f.fleet)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		user, err := userOfPod(ctx, client, pod)
		if errors.Is(err, errPodGone) {
			continue
		}
		if err != nil {
			return []Finding{couldNot(task, err)}, nil
		}
		if !slices.Contains(user.Extra[policy.NodeNameExtra], pod.Spec.NodeName) {
			return []Finding{fail(
				fmt.Sprintf("A token of the pod %s/%s does not include the name of its node, so the policies cannot "+
					"tell which node a request comes from.", pod.Namespace, pod.Name),
				"Turn on the API server's ServiceAccountTokenPodNodeInfo feature gate.")}, nil
		}
		return []Finding{pass("Pods' tokens include the name of their node.")}, nil
	}
	return []Finding{skipped(task, errNoPod, "Run this command again once such a pod is running.")}, nil
}

// podsWithTokens returns some pods that are on a node and can get a token. If the fleet has pods, it looks only in
// their namespace.
func podsWithTokens(ctx context.Context, client cluster.Client, preferred fleet.Fleet) ([]corev1.Pod, error) {
	request := client.Get().Resource("pods").Param("limit", "50").
		Param("fieldSelector", "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed")
	if pods := preferred.Pods(); len(pods) > 0 {
		request = request.Namespace(pods[0].Account.Namespace)
	}
	var list corev1.PodList
	if err := request.Do(ctx).Into(&list); err != nil {
		return nil, err
	}
	// A static pod has no service account, and a terminating pod's token may be refused.
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.Spec.ServiceAccountName == "" || pod.DeletionTimestamp != nil
	}), nil
}

// userOfPod returns the user that the API server sees in a token of the pod, or errPodGone.
func userOfPod(ctx context.Context, client cluster.Client, pod corev1.Pod) (authenticationv1.UserInfo, error) {
	review, err := reviewToken(ctx, client, pod)
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		return authenticationv1.UserInfo{}, errPodGone
	case err != nil:
		return authenticationv1.UserInfo{}, err
	case !review.Authenticated:
		return authenticationv1.UserInfo{}, errPodGone
	}
	return review.User, nil
}

// reviewToken requests the token for an audience that only this command uses, so that it gives access to nothing.
func reviewToken(
	ctx context.Context, client cluster.Client, pod corev1.Pod,
) (authenticationv1.TokenReviewStatus, error) {
	const shortestLifetime = 600 // The API server issues no token for fewer seconds.
	audiences := []string{checkManager}
	token := authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences:         audiences,
		ExpirationSeconds: new(int64(shortestLifetime)),
		BoundObjectRef: &authenticationv1.BoundObjectReference{
			APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID,
		},
	}}
	request := client.Post().Namespace(pod.Namespace).
		Resource("serviceaccounts").Name(pod.Spec.ServiceAccountName).SubResource("token")
	if err := cluster.Create(ctx, request, &token); err != nil {
		return authenticationv1.TokenReviewStatus{}, err
	}
	review := authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token.Status.Token, Audiences: audiences},
	}
	err := cluster.Create(ctx, client.Post().AbsPath("/apis/authentication.k8s.io/v1/tokenreviews"), &review)
	return review.Status, err
}
