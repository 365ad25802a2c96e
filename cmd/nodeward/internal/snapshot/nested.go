package snapshot

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
)

// lookInside searches an object of an unknown kind. If that contains a workload or RBAC, only its controller knows
// what gets installed, so the object counts as unread. Any whole object inside it is also judged as it stands.
func (m *Manifests) lookInside(file string, o manifest.Object) error {
	var value any // Its shape is unknown.
	if err := json.Unmarshal(o.JSON, &value); err != nil {
		return err
	}
	found := sets.New[string]()
	walk(value, func(object map[string]any) {
		for key, field := range object {
			if what := whatFieldShows(key, field); what != "" {
				found.Insert(what)
			}
		}
		if _, isWholeObject := object["metadata"]; isWholeObject && object["kind"] != o.Kind {
			// The outer object is reported as unread in any case, so an error in this part can be ignored.
			text, _ := json.Marshal(object)
			_, _ = m.addKnown(file, manifest.NewObject(text))
		}
	})
	if len(found) > 0 {
		parts := strings.Join(sets.List(found), ", ")
		m.unread(describe(file, o), "contains "+parts+", in a form that only its controller understands",
			"Pass the objects that the controller creates from it, or scan the cluster.")
	}
	return nil
}

// walk visits each object within the value. It skips metadata, where kubectl keeps a copy of the whole object.
func walk(value any, visit func(map[string]any)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			walk(item, visit)
		}
	case map[string]any:
		visit(value)
		for key, field := range value {
			if key != "metadata" {
				walk(field, visit)
			}
		}
	}
}

// Text counts as a manifest only if it matches both patterns, because a mere reference to an object has a kind too.
var (
	kindInText  = regexp.MustCompile(`\bkind["']?:\s*["']?(DaemonSet|(Cluster)?Role(Binding)?)\b`)
	fieldInText = regexp.MustCompile(`\b(containers|verbs|roleRef)["']?:`)
)

// whatFieldShows returns what an object with this field must be or contain, such as "a role". It usually returns "".
func whatFieldShows(key string, field any) string {
	items, _ := field.([]any)
	some := func(matches func(map[string]any) bool) bool {
		return slices.ContainsFunc(items, func(item any) bool {
			object, _ := item.(map[string]any)
			return matches(object)
		})
	}
	isManifest := func(value any) bool {
		text, _ := value.(string)
		return kindInText.MatchString(text) && fieldInText.MatchString(text)
	}
	switch reference, _ := field.(map[string]any); {
	case isManifest(field) || slices.ContainsFunc(items, isManifest):
		return "manifests as text"
	case key == "roleRef" && reference["name"] != nil:
		return "a binding"
	case key == "rules" && some(isRBACRule):
		return "a role"
	case key == "containers" && some(isContainer):
		return "a workload"
	}
	return ""
}

func isRBACRule(rule map[string]any) bool { return rule["verbs"] != nil && rule["apiGroups"] != nil }

// isContainer is false for a policy's pattern, whose name is a wildcard or is missing. It is also false for an override
// of a container, which has no image.
func isContainer(c map[string]any) bool {
	name, _ := c["name"].(string)
	return c["image"] != nil && (len(validation.IsDNS1123Label(name)) == 0 || variable.MatchString(name))
}
