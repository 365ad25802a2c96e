package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"

	yaml "go.yaml.in/yaml/v3"
)

// Each limit is many times what a large chart needs, including its CRDs.
const (
	maxInput    = 64 << 20
	maxEntries  = 500_000
	maxDepth    = 100
	maxExpanded = 8 << 20
	// maxObject is the size of the largest request that the API server accepts.
	maxObject = 3 << 20
)

var errTooManyEntries = fmt.Errorf("the document has over %d entries. Split it into several documents", maxEntries)

// limits counts the bytes that YAML aliases add, over all documents of one input.
type limits struct{ expanded int }

func hasTooManyEntries(text []byte) bool {
	return bytes.Count(text, []byte(","))+bytes.Count(text, []byte("\n")) > maxEntries
}

func (l *limits) checkYAML(text []byte) error {
	if hasTooManyEntries(text) {
		return errTooManyEntries
	}
	if !bytes.ContainsRune(text, '&') || !bytes.ContainsRune(text, '*') {
		return nil
	}
	// This parser leaves aliases unexpanded.
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return err
	}
	if !l.expand(&root, false) {
		return fmt.Errorf("the input's YAML aliases expand to over %d MiB. "+
			"Replace the aliases with their values, or remove those parts", maxExpanded>>20)
	}
	return nil
}

// expand counts the bytes that aliases add. It returns false at the limit, which also ends a cycle of aliases.
func (l *limits) expand(node *yaml.Node, aliased bool) bool {
	const perNode = 16
	if aliased {
		l.expanded += perNode + len(node.Value)
	}
	if l.expanded > maxExpanded {
		return false
	}
	if node.Alias != nil {
		return l.expand(node.Alias, true)
	}
	for _, child := range node.Content {
		if !l.expand(child, aliased) {
			return false
		}
	}
	return true
}

// checkDepth protects the code that prints the value, because the total indentation grows with the square of the depth.
func checkDepth(value json.RawMessage) error {
	depth := 0
	quoted := false
	for i := 0; i < len(value) && depth <= maxDepth; i++ {
		switch c := value[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '{' || c == '['):
			depth++
		case !quoted && (c == '}' || c == ']'):
			depth--
		}
	}
	if depth > maxDepth {
		return fmt.Errorf(
			"the document is nested over %d levels deep, which no Kubernetes object is. Remove it from the input",
			maxDepth)
	}
	return nil
}
