package inject

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// operation is one operation of a JSON patch.
type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// diff returns a JSON patch from before to after. It supports only what an injection does, so after must not remove a
// field or reorder a list. The patch tests each value that it removes or overwrites, so that it fails on different
// manifests instead of damaging them.
func diff(path string, before, after json.RawMessage) (patch []operation) {
	var oldFields, newFields map[string]json.RawMessage
	var oldItems, newItems []json.RawMessage
	switch {
	case equal(before, after):
		return nil
	case json.Unmarshal(before, &oldFields) == nil && json.Unmarshal(after, &newFields) == nil && oldFields != nil:
		for _, key := range slices.Sorted(maps.Keys(newFields)) {
			escaped := strings.NewReplacer("~", "~0", "/", "~1").Replace(key)
			patch = append(patch, diff(path+"/"+escaped, oldFields[key], newFields[key])...)
		}
		return patch
	case json.Unmarshal(before, &oldItems) == nil && json.Unmarshal(after, &newItems) == nil && oldItems != nil:
		return diffList(path, oldItems, newItems)
	}
	return []operation{{"test", path, json.RawMessage("null")}, {"add", path, after}}
}

func diffList(path string, before, after []json.RawMessage) (patch []operation) {
	// Match containers by name and edit them in place, so that the patch does not depend on their images.
	identity := func(item json.RawMessage) json.RawMessage {
		var container struct{ Name json.RawMessage }
		if strings.HasSuffix(strings.ToLower(path), "containers") && json.Unmarshal(item, &container) == nil {
			return container.Name
		}
		return item
	}
	// at is the index in the list as it has been patched so far.
	for at := 0; len(before)+len(after) > 0; {
		here := fmt.Sprint(path, "/", at)
		kept := -1
		if len(before) > 0 {
			kept = slices.IndexFunc(after, func(item json.RawMessage) bool {
				return equal(identity(item), identity(before[0]))
			})
		}
		switch {
		case len(before) == 0:
			patch = append(patch, operation{"add", path + "/-", after[0]})
			after = after[1:]
		case kept < 0:
			patch = append(patch, operation{"test", here, before[0]}, operation{"remove", here, nil})
			before = before[1:]
		case kept > 0:
			patch = append(patch, operation{"add", here, after[0]})
			after = after[1:]
			at++
		default:
			if edits := diff(here, before[0], after[0]); len(edits) > 0 {
				patch = slices.Concat(patch, []operation{{"test", here + "/name", identity(before[0])}}, edits)
			}
			before = before[1:]
			after = after[1:]
			at++
		}
	}
	return patch
}

// equal ignores white space and escapes, which Marshal makes the same. A missing value equals null.
func equal(a, b json.RawMessage) bool {
	a, _ = json.Marshal(a) // Both have been parsed as JSON.
	b, _ = json.Marshal(b)
	return bytes.Equal(a, b)
}
