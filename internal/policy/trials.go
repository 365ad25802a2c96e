package policy

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/nodeward/nodeward/internal/settings"
)

// Trial is one request of the policy self-test: a merge patch of the token's own Node, and the rule that must deny it.
// Send it only as a dry-run request.
type Trial struct {
	Rule  Rule
	Patch []byte
}

// Trials returns the trials that do not depend on the Node's restrictions.
func (r Rules) Trials() []Trial {
	// The value is random, because the policy admits a patch that sets a key to the value that it already has.
	const key = settings.ProofLabel
	value := rand.String(8)
	return []Trial{
		{LabelKey, Changes{key: &value}.Patch("")},
		{Spec, fmt.Appendf(nil, `{"spec":{"taints":[{"key":%q,"value":%q,"effect":"PreferNoSchedule"}]}}`, key, value)},
		{Annotations, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value)},
		{Metadata, fmt.Appendf(nil, `{"metadata":{"generateName":%q}}`, value)},
		{LabelValue, Changes{r.ownedKey(0): &value}.Patch("")},
		{ManagedFields, fmt.Appendf(nil, `{"metadata":{"managedFields":[{"manager":%q,"operation":"Apply",`+
			`"apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:taints":{}}}}]}}`, value)},
	}
}

// RestrictionTrial looks for a patch that adds up to maxLabels labels and that the Node's restrictions forbid. The
// patch includes the Node's resource version. If the restrictions have been lifted since, the patch therefore ends in a
// conflict instead of being admitted.
func (r Rules) RestrictionTrial(node *corev1.Node, maxLabels int) (Trial, bool) {
	changes := Changes{}
	for _, size := range []int{1, r.Restrictions(node).MaxLabels + 1 - len(r.Owned(node.Labels))} {
		if size > maxLabels {
			break
		}
		for n := range size {
			changes[r.ownedKey(n)] = &r.owned.Values[0]
		}
		if refusal, refused := errors.AsType[Refusal](r.Open(node).Admit(changes)); refused {
			return Trial{refusal.Rule, changes.Patch(node.ResourceVersion)}, true
		}
	}
	return Trial{}, false
}

// ownedKey returns a key that the driver owns. Different values of n give different keys, as far as there are enough.
func (r Rules) ownedKey(n int) string {
	if len(r.owned.Prefixes) > 0 {
		return fmt.Sprintf("%strial%d", r.owned.Prefixes[0], n)
	}
	return r.owned.Keys[n%len(r.owned.Keys)]
}
