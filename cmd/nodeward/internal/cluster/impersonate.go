package cluster

import (
	"context"
	"errors"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/internal/policy"
)

// ErrNotImpersonated means that the API server saw another user than the one that the client impersonated.
var ErrNotImpersonated = errors.New(
	"the API server did not receive all of the impersonation headers, which some access proxies remove")

// PodUser returns the user to impersonate for a pod of the service account on that node. With an empty node, the user
// is that of a token which includes no node.
func PodUser(account serviceaccount.Account, node string) rest.ImpersonationConfig {
	user := rest.ImpersonationConfig{UserName: account.Username()}
	if node != "" {
		user.Extra = map[string][]string{policy.NodeNameExtra: {node}}
	}
	return user
}

// Self asks the API server who the client is.
func (c Client) Self(ctx context.Context) (authenticationv1.UserInfo, error) {
	var review authenticationv1.SelfSubjectReview
	err := Create(ctx, c.Post().AbsPath("/apis/authentication.k8s.io/v1/selfsubjectreviews"), &review)
	return review.Status.UserInfo, err
}

// As returns a client that impersonates the user. It asks the API server to confirm the impersonation, because a dry
// run that was really sent as the administrator would make a working policy look broken.
func (c Client) As(ctx context.Context, user rest.ImpersonationConfig) (Client, error) {
	config := rest.CopyConfig(c.config)
	config.Impersonate = user
	client, err := newClient(config, c.Progress)
	if err != nil {
		return Client{}, err
	}
	seen, err := client.Self(ctx)
	if err != nil {
		return Client{}, err
	}
	if !isImpersonated(user, seen) {
		return Client{}, ErrNotImpersonated
	}
	return client, nil
}

// isImpersonated reports whether the API server has seen the user's name, and all of its groups and extra information.
func isImpersonated(user rest.ImpersonationConfig, seen authenticationv1.UserInfo) bool {
	for _, group := range user.Groups {
		if !slices.Contains(seen.Groups, group) {
			return false
		}
	}
	for key, values := range user.Extra {
		if !slices.Equal(seen.Extra[key], values) {
			return false
		}
	}
	return seen.Username == user.UserName
}
