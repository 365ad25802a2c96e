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
	value := rand.String(8)
	const (
		key                = settings.SelfTestLabel
		taintPatch         = `{"spec":{"taints":[{"key":%q,"value":%q,"effect":"PreferNoSchedule"}]}}`
		annotationPatch    = `{"metadata":{"annotations":{%q:%q}}}`
		generateNamePatch  = `{"metadata":{"generateName":%q}}`
		managedFieldsPatch = `{"metadata":{"managedFields":[{"manager":%q,"operation":"Apply",` +
			`"apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:taints":{}}}}]}}`
	)
	return []Trial{
		{Rule: LabelKey, Patch: Changes{key: &value}.Patch("")},
		{Rule: Spec, Patch: fmt.Appendf(nil, taintPatch, key, value)},
		{Rule: Annotations, Patch: fmt.Appendf(nil, annotationPatch, key, value)},
		{Rule: Metadata, Patch: fmt.Appendf(nil, generateNamePatch, value)},
		{Rule: LabelValue, Patch: Changes{r.ownedKey(0): &value}.Patch("")},
		{Rule: ManagedFields, Patch: fmt.Appendf(nil, managedFieldsPatch, value)},
	}
}

// RestrictionTrial looks for a patch that adds up to maxSize labels and that the Node's restrictions forbid. The
// patch includes the Node's resource version. If the restrictions have been lifted since, the patch therefore ends in a
// conflict instead of being admitted.
func (r Rules) RestrictionTrial(node *corev1.Node, maxSize int) (Trial, bool) {
	changes := Changes{}
	// One label is enough if the Node does not allow its key. Otherwise add enough labels to exceed the maximum.
	enoughToExceedMax := r.Restrictions(node).MaxLabels + 1 - len(r.Owned(node.Labels))
	for _, size := range []int{1, enoughToExceedMax} {
		if size > maxSize {
			break
		}
		for n := range size {
			changes[r.ownedKey(n)] = new(r.owned.StagedValue())
		}
		if refusal, refused := errors.AsType[Refusal](r.Open(node).Admit(changes)); refused {
			return Trial{Rule: refusal.Rule, Patch: changes.Patch(node.ResourceVersion)}, true
		}
	}
	return Trial{}, false
}

// ownedKey returns a key that the driver owns. Different values of n give different keys, unless the driver owns no
// prefix and n exceeds the number of its keys.
func (r Rules) ownedKey(n int) string {
	if len(r.owned.Prefixes) > 0 {
		return fmt.Sprintf("%strial%d", r.owned.Prefixes[0], n)
	}
	return r.owned.Keys[n%len(r.owned.Keys)]
}
