package values

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// NewAgent is an entry to add to `agents`.
type NewAgent struct {
	// Profile is left out if it is nil. An empty profile overrides the one in an earlier values file.
	Profile        *string                `json:"profile,omitempty"`
	ServiceAccount serviceaccount.Account `json:"serviceAccount"`
	Action         string                 `json:"action"`
}

// SetObject sets the entry for one resource in an agent's `objects`.
func (f *File) SetObject(agentKey, resource string, entry chart.ObjectEntry, comments []string) {
	path := []string{"agents", agentKey, "objects", "resources", resource}
	f.set(toJSON(entry), path)
	f.Comment(comments, path...)
}

// AddAgent adds the entry and returns its key. That is the preferred key, unless it is empty or taken.
func (f *File) AddAgent(preferredKey string, agent NewAgent, comments []string) string {
	key := f.freeKey(preferredKey, agent.ServiceAccount)
	f.set(toJSON(agent), []string{"agents", key})
	f.Comment(comments, "agents", key)
	return key
}

// CopyAgent adds the entry that another file has under the key, for this service account.
func (f *File) CopyAgent(from *File, key string, who serviceaccount.Account) {
	entry := lookUp(from.before, []string{"agents", key})
	f.set(toJSON(entry), []string{"agents", f.freeKey(key, who)})
}

func (f *File) freeKey(preferred string, who serviceaccount.Account) string {
	key := preferred
	if key == "" || f.hasAgent(key) {
		// Neither name can contain an underscore, so no two service accounts get the same key.
		// A dot would split the key in `helm --set`.
		key = who.Namespace + "_" + strings.ReplaceAll(who.Name, ".", "_")
	}
	for f.hasAgent(key) {
		key += "_"
	}
	return key
}

func (f *File) hasAgent(key string) bool {
	_, wasGiven := f.Given.Agents[key]
	path := f.fullPath([]string{"agents", key})
	return wasGiven || slices.ContainsFunc(f.edits, func(e edit) bool { return slices.Equal(e.path, path) })
}

// Allow adds to the `allow` of the agent with this key. Each list must be sorted.
func (f *File) Allow(key string, more chart.Allow) {
	for _, list := range more.Lists() {
		f.Append(*list.Keys, suggestPrefixes(*list.Keys), "agents", key, "allow", list.Name)
	}
	if more.Cordon {
		f.SetFlag(true, "agents", key, "allow", "cordon")
	}
}

// suggestPrefixes returns a comment for each domain that has several of the sorted keys.
func suggestPrefixes(keys []string) (comments []string) {
	for len(keys) > 0 {
		domain, _, hasDomain := strings.Cut(keys[0], "/")
		prefix := keys[0]
		count := 1
		for ; hasDomain && count < len(keys) && strings.HasPrefix(keys[count], domain+"/"); count++ {
			for !strings.HasPrefix(keys[count], prefix) {
				prefix = prefix[:len(prefix)-1]
			}
		}
		if count > 1 {
			comments = append(comments, fmt.Sprintf(
				"If the agent generates such keys, use a prefix instead: %s* covers %d of them.", prefix, count))
		}
		keys = keys[count:]
	}
	return comments
}
