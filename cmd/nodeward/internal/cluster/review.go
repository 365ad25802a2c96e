package cluster

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// MayPatchNodes asks all of the cluster's authorizers whether a user in these groups may patch Nodes.
func (c Client) MayPatchNodes(ctx context.Context, user string, groups []string) (bool, error) {
	review := authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               user,
		Groups:             groups,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "patch", Resource: "nodes"},
	}}
	err := Create(ctx, c.Post().AbsPath("/apis/authorization.k8s.io/v1/subjectaccessreviews"), &review)
	return review.Status.Allowed, err
}

// May asks whether the client's own user is authorized to send the request.
func (c Client) May(ctx context.Context, request authorizationv1.ResourceAttributes) (bool, error) {
	review := authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &request},
	}
	err := Create(ctx, c.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"), &review)
	return review.Status.Allowed, err
}
