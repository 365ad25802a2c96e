package values

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
)

// TopLevel is the key that stands for the top level of a file.
const TopLevel = "."

// Location says where in a file nodeward's values are. They are at the top level, unless the file belongs to a
// wrapper chart that has nodeward as a dependency. A nested key is written with dots, as in platform.nodeward.
// With neither field set, the file's own content decides.
type Location struct {
	// Chosen is the key that the user gave with --values-key.
	Chosen string
	// Installed is the key under which the installed release gets its values, if it is a subchart.
	Installed string
}

// Key returns the key for values that are not in a file yet.
func (l Location) Key() string { return cmp.Or(l.Chosen, l.Installed, TopLevel) }

// find returns the path of nodeward's values in the file.
func (l Location) find(file tree) ([]string, error) {
	key := l.Chosen
	if key == "" {
		var err error
		if key, err = l.infer(file); err != nil {
			return nil, err
		}
	}
	if key == TopLevel {
		return nil, nil
	}
	path := strings.Split(key, ".")
	for length := range len(path) {
		value := lookUp(file, path[:length+1])
		if _, isMap := value.(tree); value != nil && !isMap {
			return nil, fmt.Errorf("%s is not a map, so nodeward's values cannot be there. %s",
				strings.Join(path[:length+1], "."), howToChoose)
		}
	}
	return path, nil
}

const howToChoose = "Pass --values-key with the key that has nodeward's values, or --values-key=. for the top level"

func (l Location) infer(file tree) (string, error) {
	defaults, err := chart.DefaultValues()
	if err != nil {
		return "", err
	}
	known, err := readAsHelm3(defaults)
	if err != nil {
		return "", err
	}
	known["global"] = nil // Helm shares this key among all the charts of a release.

	foreign := foreignEntries(file, known)
	candidates := nestedCandidates(foreign, known)
	if hasPolicyValues(file) || hasAnyKey(file, "driver", "mode", "restrictions") {
		candidates = append(candidates, TopLevel)
	}
	if l.Installed != "" && !slices.Contains(candidates, l.Installed) {
		candidates = append(candidates, l.Installed)
	}

	switch {
	case len(candidates) == 1:
		return candidates[0], nil
	case len(candidates) > 1:
		return "", fmt.Errorf("nodeward's values could be in more than one place in this file: %s. %s",
			describe(candidates), howToChoose)
	case len(foreign) > 0:
		return "", fmt.Errorf("the file has keys that nodeward's chart does not have (%s), so it may belong to a "+
			"wrapper chart, but no key looks like nodeward's. %s", console.Some(slices.Collect(maps.Keys(foreign))), howToChoose)
	}
	return TopLevel, nil
}

// foreignEntries returns the entries whose keys nodeward's chart does not have.
func foreignEntries(values, known tree) tree {
	foreign := maps.Clone(values)
	maps.DeleteFunc(foreign, func(key string, _ any) bool { return hasAnyKey(known, key) })
	return foreign
}

// nestedCandidates returns the keys, at any depth, that may have nodeward's values: by their name, or because their
// content fits, as it does when the wrapper chart gives nodeward an alias.
func nestedCandidates(values, known tree) (keys []string) {
	for key, value := range values {
		child, isMap := value.(tree)
		if strings.Contains(key, ".") || value != nil && !isMap {
			continue // The name of a subchart has no dot, and its values are a map.
		}
		foreign := foreignEntries(child, known)
		isNamedNodeward := key == "nodeward" || strings.Contains(key, "nodeward") && len(foreign) == 0
		if isNamedNodeward || hasPolicyValues(child) && len(foreign) == 0 {
			keys = append(keys, key)
			continue
		}
		for _, nested := range nestedCandidates(foreign, known) {
			keys = append(keys, key+"."+nested)
		}
	}
	return keys
}

// hasPolicyValues looks for values that are unlikely in another chart. Datadog's chart has `agents` too, but
// none of its entries has an action.
func hasPolicyValues(values tree) bool {
	agents, _ := values["agents"].(tree)
	for name := range agents {
		if lookUp(agents, []string{name, "action"}) != nil {
			return true
		}
	}
	return hasAnyKey(values, "unlisted", "auditOnly", "accepted")
}

func hasAnyKey(values tree, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		_, found := values[key]
		return found
	})
}

func describe(keys []string) string {
	var places []string
	for _, key := range slices.Sorted(slices.Values(keys)) {
		if key == TopLevel {
			places = append(places, "at the top level")
		} else {
			places = append(places, "under "+key)
		}
	}
	return strings.Join(places, ", or ")
}
