package policy

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeward/nodeward/internal/settings"
)

// MaxChanges is the maximum number of labels that one request or one patch may change. With more, the policy could
// exceed CEL's cost limit on a Node that has the longest possible list of allowed labels.
const MaxChanges = 500

// Changes maps a label's key to its new value, or to nil for a removal.
type Changes map[string]*string

// Removals returns the keys that the changes remove, in order.
func (c Changes) Removals() (keys []string) {
	for key, value := range c {
		if value == nil {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Patch returns the changes as a merge patch. If resourceVersion is not empty, the patch applies only if the Node is
// still at that version.
func (c Changes) Patch(resourceVersion string) []byte {
	type metadata struct {
		ResourceVersion string  `json:"resourceVersion,omitempty"`
		Labels          Changes `json:"labels"`
	}
	patch := map[string]metadata{"metadata": {ResourceVersion: resourceVersion, Labels: c}}
	encoded, _ := json.Marshal(patch) // Strings always marshal.
	return encoded
}

// Rules checks label changes in the same way as the admission policy.
type Rules struct {
	owned    settings.Labels
	defaults settings.Restrictions
}

// NewRules returns the rules for these settings.
func NewRules(s settings.Settings) Rules {
	return Rules{owned: s.Driver.Labels, defaults: s.Restrictions}
}

// Owned returns the labels that belong to the driver.
func (r Rules) Owned(labels map[string]string) map[string]string {
	owned := map[string]string{}
	for key, value := range labels {
		if r.owned.Owns(key) {
			owned[key] = value
		}
	}
	return owned
}

// Check applies the rules that are the same for every Node. Ledger applies the restrictions of a particular Node.
func (r Rules) Check(changes Changes) error {
	switch n := len(changes); {
	case n == 0:
		return refuse(Request, "", "the request changes no label. List at least one label to set or remove")
	case n > MaxChanges:
		return refuse(Request, "", "the request changes %d labels, and the limit is %d. Split it into smaller requests",
			n, MaxChanges)
	}
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if problems := validation.IsQualifiedName(key); len(problems) > 0 {
			return refuse(Request, "", "%.320q is not a valid label key: %s", key, problems[0])
		}
		if !r.owned.Owns(key) {
			return refuse(LabelKey, key, "label %s is not owned by this CSI driver, which may change only %s. "+
				"If the driver needs the label, add it to driver.labels in the chart's values", key, r.describeOwned())
		}
		if value := changes[key]; value != nil && !slices.Contains(r.owned.Values, *value) {
			return refuse(LabelValue, key, "label %s may not have the value %.64q. "+
				"Use one of %q, or add the value to driver.labels.values in the chart's values",
				key, *value, r.owned.Values)
		}
	}
	return nil
}

func (r Rules) describeOwned() string {
	var patterns []string
	for _, prefix := range r.owned.Prefixes {
		patterns = append(patterns, prefix+"*")
	}
	return strings.Join(append(patterns, r.owned.Keys...), ", ")
}
