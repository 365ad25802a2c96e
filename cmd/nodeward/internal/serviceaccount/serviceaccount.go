// Package serviceaccount converts between the ways in which users, pods and the API server refer to a service account.
package serviceaccount

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const usernamePrefix = "system:serviceaccount:"

// Account identifies a service account.
type Account struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// OfPod returns the service account that a pod in the namespace runs as.
func OfPod(namespace string, pod corev1.PodSpec) Account {
	name := cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, "default")
	return Account{Namespace: namespace, Name: name}
}

// FromUsername returns the service account with that username, or false if the user is not a service account.
func FromUsername(username string) (Account, bool) {
	qualified, hasPrefix := strings.CutPrefix(username, usernamePrefix)
	namespace, name, hasName := strings.Cut(qualified, ":")
	return Account{Namespace: namespace, Name: name}, hasPrefix && hasName
}

// Parse reads a service account as users write it: as NAMESPACE/NAME, as NAMESPACE:NAME, or by its username.
func Parse(text string) (Account, bool) {
	qualified := strings.TrimPrefix(strings.TrimSpace(text), usernamePrefix)
	parts := strings.Split(strings.ReplaceAll(qualified, ":", "/"), "/")
	if len(parts) != 2 || parts[0] == "" || parts[1] == "" {
		return Account{}, false
	}
	return Account{Namespace: parts[0], Name: parts[1]}, true
}

func (a Account) String() string { return a.Namespace + "/" + a.Name }

// Compare orders service accounts by NAMESPACE/NAME.
func (a Account) Compare(b Account) int { return cmp.Compare(a.String(), b.String()) }

// Username returns the name by which the API server knows the service account in requests.
func (a Account) Username() string { return usernamePrefix + a.Namespace + ":" + a.Name }

// Groups returns the groups that the API server puts the service account in.
func (a Account) Groups() []string {
	return []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + a.Namespace}
}
