package policy

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// The rules that only the sidecar has.
const (
	// Request refuses a request that is malformed or too large.
	Request Rule = "request"
	// InUse refuses to remove a label that a mounted volume needs.
	InUse Rule = "in-use"
)

// Refusal is the error for a change that a rule forbids. The change has certainly not been made.
type Refusal struct {
	Rule Rule
	// Key is the label or annotation that caused the refusal. It is set only if the sidecar itself refused.
	Key string
	// Policy is the name of the admission policy. It is set only if the API server refused.
	Policy string
	// Message should be short and start with the restriction, because a pod's Event shows it after a long prefix from
	// the kubelet.
	Message string
}

func (r Refusal) Error() string {
	if r.Policy != "" {
		return "policy " + r.Policy + ": " + r.Message
	}
	return r.Message
}

func refuse(rule Rule, key, format string, args ...any) error {
	return Refusal{Rule: rule, Key: key, Message: fmt.Sprintf(format, args...)}
}

// DenialOf returns the Refusal if err is a denial by one of the chart's policies. It returns false for every other
// error, including a 403 from RBAC, a webhook or another policy.
func DenialOf(err error) (Refusal, bool) {
	if !apierrors.IsForbidden(err) {
		return Refusal{}, false
	}
	for _, message := range FindMessages(err.Error()) {
		if message.IsDenial {
			return Refusal{Policy: message.Policy, Rule: message.Rule, Message: message.Text}, true
		}
	}
	return Refusal{}, false
}
