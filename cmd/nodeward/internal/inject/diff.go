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

func addOp(path string, value json.RawMessage) operation {
	return operation{Op: "add", Path: path, Value: value}
}

func testOp(path string, value json.RawMessage) operation {
	return operation{Op: "test", Path: path, Value: value}
}

func removeOp(path string) operation { return operation{Op: "remove", Path: path} }

// diff returns a JSON patch from before to after. It supports only what an injection does, so after must not remove a
// field or reorder a list. The patch tests each item that it removes, and that each field it adds is absent. It
// therefore fails on different manifests instead of damaging them.
func diff(path string, before, after json.RawMessage) []operation {
	if equal(before, after) {
		return nil
	}
	var oldFields, newFields map[string]json.RawMessage
	areObjects := json.Unmarshal(before, &oldFields) == nil && json.Unmarshal(after, &newFields) == nil
	if areObjects && oldFields != nil {
		return diffObject(path, oldFields, newFields)
	}
	var oldItems, newItems []json.RawMessage
	areLists := json.Unmarshal(before, &oldItems) == nil && json.Unmarshal(after, &newItems) == nil
	if areLists && oldItems != nil {
		return diffList(path, oldItems, newItems)
	}
	return []operation{testOp(path, json.RawMessage("null")), addOp(path, after)}
}

func diffObject(path string, before, after map[string]json.RawMessage) (patch []operation) {
	escapeForPath := strings.NewReplacer("~", "~0", "/", "~1")
	for _, key := range slices.Sorted(maps.Keys(after)) {
		patch = append(patch, diff(path+"/"+escapeForPath.Replace(key), before[key], after[key])...)
	}
	return patch
}

func diffList(path string, before, after []json.RawMessage) (patch []operation) {
	// The patched list starts with the first `done` items of after. The remaining items of before follow them.
	done := 0
	nextPath := func() string { return fmt.Sprint(path, "/", done) }
	for _, old := range before {
		identity := identityOf(path, old)
		insertions := slices.IndexFunc(after[done:], func(item json.RawMessage) bool {
			return equal(identityOf(path, item), identity)
		})
		if insertions < 0 {
			patch = append(patch, testOp(nextPath(), old), removeOp(nextPath()))
			continue
		}
		for range insertions {
			patch = append(patch, addOp(nextPath(), after[done]))
			done++
		}
		if edits := diff(nextPath(), old, after[done]); len(edits) > 0 {
			patch = append(patch, testOp(nextPath()+"/name", identity))
			patch = append(patch, edits...)
		}
		done++
	}
	for _, item := range after[done:] {
		patch = append(patch, addOp(path+"/-", item))
	}
	return patch
}

// identityOf returns what makes two items of the list at this path the same item. Containers are matched by name and
// edited in place, so that the patch does not depend on their images. Other items must be equal.
func identityOf(path string, item json.RawMessage) json.RawMessage {
	isContainer := strings.HasSuffix(strings.ToLower(path), "containers")
	var container struct{ Name json.RawMessage }
	if isContainer && json.Unmarshal(item, &container) == nil {
		return container.Name
	}
	return item
}

// equal ignores white space and escapes, which Marshal makes the same. A missing value equals null.
func equal(a, b json.RawMessage) bool {
	a, _ = json.Marshal(a) // Both have been parsed as JSON.
	b, _ = json.Marshal(b)
	return bytes.Equal(a, b)
}
