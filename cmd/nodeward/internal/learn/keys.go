package learn

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

// maxKeys is the chart's limit for one service account, less one for a cordon.
const maxKeys = 599

// keyLearner works out what must be added to one agent's `allow`.
type keyLearner struct {
	// own is what the entry allows already, and profile is what the embedded copy of its profile allows.
	own, profile chart.Allow
	// logShowsProfile is true if the log may have been written under the entry's profile. The installed chart may be
	// another version than the embedded one, so a change that the policy has refused is then learned in any case.
	logShowsProfile bool
	// isProfileUnknown is true if this binary lacks the entry's profile.
	isProfileUnknown bool

	added    chart.Allow
	problems problems
}

func (k *keyLearner) learn(c change, times int) {
	profileLists := k.profile.Covers(c.words, c.isReserved)
	if k.own.Covers(c.words, c.isReserved) || k.isAllowedByProfile(c, profileLists) {
		return
	}
	if c.words == chart.CordonChange {
		k.added.Cordon = true
		return
	}
	list, key, isKey := k.added.ListOf(c.words)
	switch {
	case !isKey && !c.isRefused:
		return // Only the policy can tell that a field was merely left out, which dropFields may allow.
	case !isKey:
		k.problems.addTimes(fmt.Sprintf("a change to the %.100s; if the agent needs it, add it to allow.fields", c.words), "", times)
	case !isValidKey(key):
		k.problems.addTimes("a name that the chart does not accept", fmt.Sprintf("%s %q", list.Word, key), times)
	case (c.isReserved || list.IsReserved(key)) && !profileLists:
		k.problems.addTimes(c.words+", which is reserved; if the agent needs it, add it to allow yourself", "", times)
	case slices.Contains(*list.Keys, key):
		return // The same change may be in both the audit log and a warning.
	case k.own.Weight()+k.profile.Weight()+k.added.Weight() >= maxKeys:
		k.problems.addTimes("keys beyond the chart's limit, for which a prefix is needed", key, times)
	default:
		*list.Keys = append(*list.Keys, key)
	}
}

func (k *keyLearner) isAllowedByProfile(c change, profileLists bool) bool {
	if !k.logShowsProfile {
		return profileLists
	}
	return !c.isRefused && (profileLists || k.isProfileUnknown)
}

// isValidKey rejects anything that the chart could read as a prefix, or would refuse.
func isValidKey(key string) bool {
	isASCII := !strings.ContainsFunc(key, func(r rune) bool { return r > unicode.MaxASCII })
	return isASCII && len(validation.IsQualifiedName(strings.ToLower(key))) == 0
}
