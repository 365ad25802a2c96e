package values

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// tree is a map of values as Helm has them in memory. Its entries are trees, lists, strings, numbers,
// booleans and nil.
type tree = map[string]any

// readAsHelm3 uses the same library as Helm 3, which ignores every YAML document after the first.
func readAsHelm3(text []byte) (tree, error) {
	var values tree
	if err := yaml.Unmarshal(text, &values); err != nil {
		return nil, err
	}
	if values == nil {
		return tree{}, nil
	}
	return values, nil
}

// readAsHelm4 uses the same libraries as Helm 4, which merges all the YAML documents in a file.
func readAsHelm4(text []byte) (tree, error) {
	values := tree{}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		if err != nil {
			return nil, err
		}
		later, err := readAsHelm3(document)
		if err != nil {
			return nil, err
		}
		merge(values, later)
	}
}

func merge(into, later tree) {
	for key, value := range later {
		earlierMap, wasMap := into[key].(tree)
		laterMap, isMap := value.(tree)
		if wasMap && isMap {
			merge(earlierMap, laterMap)
		} else {
			into[key] = value
		}
	}
}

// lookUp returns the value at the path, or nil if there is none.
func lookUp(values tree, path []string) any {
	var value any = values
	for _, key := range path {
		parent, _ := value.(tree)
		value = parent[key]
	}
	return value
}
