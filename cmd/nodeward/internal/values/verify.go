package values

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// edit is what one change to the file is meant to do.
type edit struct {
	// path starts at the top of the file.
	path []string
	// value replaces what is at the path. If isAppend is true, it is a list whose items are added to the list there.
	value    json.RawMessage
	isAppend bool
	// description is a sentence for the user.
	description string
}

func (e edit) applyTo(values tree) error {
	var value any
	if err := json.Unmarshal(e.value, &value); err != nil {
		return err
	}
	last := len(e.path) - 1
	for _, key := range e.path[:last] {
		child, isMap := values[key].(tree)
		if !isMap {
			child = tree{}
			values[key] = child
		}
		values = child
	}
	if e.isAppend {
		existing, _ := values[e.path[last]].([]any)
		added, _ := value.([]any)
		value = slices.Concat(existing, added)
	}
	values[e.path[last]] = value
	return nil
}

// verify returns an error unless the new text means exactly what the old text means with the edits applied.
// The file may be used with either version of Helm, so that must be true for both.
func verify(oldText, newText []byte, edits []edit) error {
	helms := []struct {
		name string
		read func([]byte) (tree, error)
	}{{"Helm 3", readAsHelm3}, {"Helm 4", readAsHelm4}}

	for _, helm := range helms {
		intended, err := helm.read(oldText)
		if err != nil {
			continue // This version cannot read the original, so the file is not used with it.
		}
		for _, e := range edits {
			if err := e.applyTo(intended); err != nil {
				return err
			}
		}
		actual, err := helm.read(newText)
		if err != nil {
			return fmt.Errorf("nothing was printed, because %s could not read the edited values (%w). %s",
				helm.name, err, "Simplify the file: "+howToSimplify)
		}
		if path, differs := firstDifference(intended, actual); differs {
			return fmt.Errorf("nothing was printed, because editing the file would also change how %s reads %s. %s",
				helm.name, strings.Join(path, "."), "Simplify that part of the file: "+howToSimplify)
		}
	}
	return nil
}

const howToSimplify = "keep all values in one YAML document, with no --- between them, " +
	"and write them out in full, with no alias (*name), merge key (<<) or tag (!name)"

// firstDifference returns the path of a value that is not the same in both trees. A key with a null value differs
// from a missing key, because null makes Helm remove the chart's default.
func firstDifference(a, b tree) (path []string, differs bool) {
	for _, key := range sets.List(sets.KeySet(a).Union(sets.KeySet(b))) {
		valueA, isInA := a[key]
		valueB, isInB := b[key]
		if isInA == isInB && reflect.DeepEqual(valueA, valueB) {
			continue
		}
		mapA, isMapA := valueA.(tree)
		mapB, isMapB := valueB.(tree)
		if isMapA && isMapB {
			path, _ = firstDifference(mapA, mapB)
		}
		return append([]string{key}, path...), true
	}
	return nil, false
}
