package learn

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

// keyLearner works out what must be added to one agent's `allow`.
type keyLearner struct {
	// own is what the entry allows already, and profile is what the embedded copy of its profile allows.
	own, profile chart.Allow
	// mayBeInstalledProfile is true if the entry's profile may have been installed when the log was written.
	mayBeInstalledProfile bool
	// isProfileUnknown is true if this binary lacks the entry's profile.
	isProfileUnknown bool

	added    chart.Allow
	problems problems
}

// learn takes a change that the log shows so many times. Unless the change is allowed already, it goes into either
// k.added or k.problems.
func (k *keyLearner) learn(c change, times int) {
	isInProfile := k.profile.Covers(c.description, c.isReserved)
	if k.own.Covers(c.description, c.isReserved) || k.isAllowedByProfile(c, isInProfile) {
		return
	}
	if c.description == chart.CordonChange() {
		k.added.Cordon = true
		return
	}
	list, key, isKey := k.added.ListOf(c.description)
	if !isKey {
		k.reportField(c, times)
		return
	}
	isReserved := c.isReserved || list.IsReserved(key)
	switch {
	case !isValidKey(key):
		k.problems.addTimes("a name that the chart does not accept", fmt.Sprintf("%s %q", list.Word, key), times)
	case isReserved && !isInProfile:
		// A log is not trusted with a reserved key, unless the embedded profile confirms that the agent needs it.
		what := c.description + ", which is reserved; if the agent needs it, add it to allow yourself"
		k.problems.addTimes(what, "", times)
	case slices.Contains(*list.Keys, key):
		return // The same change may be in both the audit log and a warning.
	case k.isFull():
		k.problems.addTimes("keys beyond the chart's limit, for which a prefix is needed", key, times)
	default:
		*list.Keys = append(*list.Keys, key)
	}
}

// isAllowedByProfile reports whether the entry's profile makes it unnecessary to learn the change. The installed chart
// may be another version than the embedded one. So if the policy has refused the change under this profile, the change
// is learned even though the embedded profile has it.
func (k *keyLearner) isAllowedByProfile(c change, isInProfile bool) bool {
	if !k.mayBeInstalledProfile {
		return isInProfile
	}
	return !c.isRefused && (isInProfile || k.isProfileUnknown)
}

// reportField takes a change to a whole field, which is never learned.
func (k *keyLearner) reportField(c change, times int) {
	if !c.isRefused {
		return // Only the policy can tell that a field was merely left out, which dropFields may allow.
	}
	what := fmt.Sprintf("a change to the %.100s; if the agent needs it, add it to allow.fields", c.description)
	k.problems.addTimes(what, "", times)
}

// isFull reports whether one more key would exceed the chart's limit. It always leaves room for a cordon.
func (k *keyLearner) isFull() bool {
	const cordonWeight = 1
	return k.own.Weight()+k.profile.Weight()+k.added.Weight()+cordonWeight >= chart.MaxKeys()
}

// isValidKey rejects anything that the chart could read as a prefix, or would refuse.
func isValidKey(key string) bool {
	isASCII := !strings.ContainsFunc(key, func(r rune) bool { return r > unicode.MaxASCII })
	return isASCII && len(validation.IsQualifiedName(strings.ToLower(key))) == 0
}
