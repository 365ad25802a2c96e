package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/internal/policy"
)

func serverVersion(ctx context.Context, client cluster.Client) Finding {
	var server version.Info
	body, err := client.Get().AbsPath("/version").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &server)
	}
	if err != nil {
		return unreadable(err)
	}
	switch parsed, err := utilversion.ParseGeneric(server.GitVersion); {
	case err != nil:
		return unreadable(err)
	case parsed.LessThan(utilversion.MajorMinor(1, 30)):
		return fail("Kubernetes "+server.GitVersion+" is too old. nodeward needs ValidatingAdmissionPolicies, and "+
			"service account tokens that include the name of their node.", "Upgrade the cluster to 1.30 or later.")
	}
	return pass("Kubernetes " + server.GitVersion + " is supported.")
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
