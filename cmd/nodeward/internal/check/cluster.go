package check

import (
	"context"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"

	"github.com/nodeward/nodeward/internal/policy"
)

func (i *inspector) version(ctx context.Context) ([]Finding, error) {
	server, err := decode[version.Info](ctx, i.api.Get().AbsPath("/version"))
	if err != nil {
		return nil, err
	}
	parsed, err := utilversion.ParseGeneric(server.GitVersion)
	if err != nil {
		return nil, err
	}
	if parsed.LessThan(utilversion.MajorMinor(1, 30)) {
		return fail("Kubernetes "+server.GitVersion+" has neither ValidatingAdmissionPolicy nor tokens that name their node", "upgrade the cluster to 1.30 or later"), nil
	}
	return pass("Kubernetes " + server.GitVersion), nil
}

// nodeClaim asks for a pod's token and has the API server read it back. The
// token's audience is this command's own, so it opens nothing.
func (i *inspector) nodeClaim(ctx context.Context) ([]Finding, error) {
	pod, err := i.samplePod(ctx)
	if err != nil {
		return nil, err
	}
	if pod == nil {
		return warn("no pod is on a node, so no token could be tried", "run this again once one is"), nil
	}
	audiences, who := []string{checkManager}, accountOf(pod.Namespace, pod.Spec)
	token, err := post(ctx, i.api.Post().Namespace(who.Namespace).Resource("serviceaccounts").Name(who.Name).SubResource("token"),
		authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			Audiences: audiences, ExpirationSeconds: new(int64(600)),
			BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
		}})
	if err != nil {
		return nil, err
	}
	review, err := post(ctx, i.api.Post().AbsPath("/apis/authentication.k8s.io/v1/tokenreviews"),
		authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token.Status.Token, Audiences: audiences}})
	if err != nil {
		return nil, err
	}
	if !slices.Contains(review.Status.User.Extra[policy.NodeNameExtra], pod.Spec.NodeName) {
		return fail(fmt.Sprintf("a token of pod %s/%s does not name its node", pod.Namespace, pod.Name), "turn on the API server's ServiceAccountTokenPodNodeInfo feature gate"), nil
	}
	return pass("pods' tokens name their node"), nil
}

func (i *inspector) samplePod(ctx context.Context) (*corev1.Pod, error) {
	var pods []corev1.Pod
	for _, w := range slices.Concat(i.own, i.plugins) {
		pods = append(pods, w.pods...)
	}
	if len(pods) == 0 {
		page, err := decode[corev1.PodList](ctx, i.api.Get().Resource("pods").Param("fieldSelector", "spec.nodeName!=").Param("limit", "100"))
		if err != nil {
			return nil, err
		}
		pods = page.Items
	}
	// A static pod has no account, and a leaving pod's token may be refused.
	if n := slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.Spec.ServiceAccountName != "" && p.DeletionTimestamp == nil }); n >= 0 {
		return &pods[n], nil
	}
	return nil, nil
}
