package values

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// document is the syntax tree of a file's first YAML document, with its comments and anchors.
type document struct{ *yaml.Node }

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

var commentLine = regexp.MustCompile(`#[^\r\n]*`)

func parseDocument(text []byte) (document, error) {
	var node yaml.Node
	err := yaml.NewDecoder(bytes.NewReader(text)).Decode(&node)
	if err != nil && !errors.Is(err, io.EOF) {
		return document{}, fmt.Errorf("the file is not valid YAML (%w). Look for a tab, a no-break space or pasted text", err)
	}
	if node.IsZero() || node.Content[0].Tag == nullTag {
		// The library drops the comments of a file that has no values.
		comments := strings.Join(commentLine.FindAllString(string(text), -1), "\n")
		empty := []*yaml.Node{{Kind: yaml.MappingNode}}
		return document{&yaml.Node{Kind: yaml.DocumentNode, HeadComment: comments, Content: empty}}, nil
	}
	if node.Content[0].Kind != yaml.MappingNode {
		return document{}, errors.New("this is not a values file. A values file must be a map, with keys such as agents")
	}
	// Decoding reports a key that is given twice, and an alias that contains itself.
	return document{&node}, node.Decode(&tree{})
}

// open returns the node at the path, which the caller may then change without changing any other part of the file.
// It creates the maps on the way. If the path has no value yet, the node is a null.
func (d document) open(path []string) (key, value *yaml.Node) {
	value = d.Content[0]
	for _, name := range path {
		makeBlock(value, yaml.MappingNode)
		key, value = ownEntry(value, name)
		d.stopSharing(value)
		// A comment after a one-line map or list would be lost when that becomes a block.
		isText := value.Kind == yaml.ScalarNode && value.Tag != nullTag
		if !isText && value.LineComment != "" {
			key.LineComment = value.LineComment
			value.LineComment = ""
		}
	}
	return key, value
}

// makeBlock turns a null, or a map or list on one line, into a block that has room for entries with comments.
func makeBlock(node *yaml.Node, kind yaml.Kind) {
	node.Kind = kind
	node.Tag = ""
	node.Value = ""
	node.Style = 0
}

// ownEntry returns the entry that Helm uses for the name. If that comes from a merge key, or if there is none,
// ownEntry adds an entry at the end of the map, where it takes precedence.
func ownEntry(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	value = effectiveValue(mapping, name)
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value != name {
			continue
		}
		if mapping.Content[i+1] == value {
			return mapping.Content[i], value
		}
		mapping.Content = slices.Delete(mapping.Content, i, i+2) // A later merge key overrides this entry.
		break
	}
	key = textNode(name)
	if value == nil {
		value = &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag}
	} else {
		value = copyOf(value)
	}
	mapping.Content = append(mapping.Content, key, value)
	return key, value
}

// effectiveValue returns the value that Helm reads for a key of the map, or nil. Unlike the YAML specification,
// Helm lets a merge key override the keys above it.
func effectiveValue(mapping *yaml.Node, name string) (value *yaml.Node) {
	if mapping.Kind == yaml.AliasNode {
		mapping = mapping.Alias
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Tag != mergeTag {
			if pair[0].Value == name {
				value = pair[1]
			}
			continue
		}
		sources := []*yaml.Node{pair[1]}
		if pair[1].Kind == yaml.SequenceNode {
			sources = pair[1].Content
		}
		// In a list of merged maps, the first takes precedence.
		for _, source := range slices.Backward(sources) {
			if merged := effectiveValue(source, name); merged != nil {
				value = merged
			}
		}
	}
	return value
}

// stopSharing separates the node from the other places that have the same value through an anchor.
func (d document) stopSharing(node *yaml.Node) {
	if node.Kind == yaml.AliasNode {
		replace(node, copyOf(node.Alias))
	}
	if node.Anchor != "" {
		writeOutAliases(d.Node, node)
		node.Anchor = ""
	}
}

func writeOutAliases(within, anchored *yaml.Node) {
	if within.Alias == anchored {
		replace(within, copyOf(anchored))
		return
	}
	for _, child := range within.Content {
		writeOutAliases(child, anchored)
	}
}

// copyOf leaves out the anchors and the comments, which stay with the original.
func copyOf(node *yaml.Node) *yaml.Node {
	copied := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value, Alias: node.Alias}
	for _, child := range node.Content {
		copied.Content = append(copied.Content, copyOf(child))
	}
	return copied
}

// replace gives the node another value, and keeps its comments.
func replace(node, value *yaml.Node) {
	value.HeadComment = node.HeadComment
	value.LineComment = node.LineComment
	value.FootComment = node.FootComment
	*node = *value
}

func (d document) encode() ([]byte, error) {
	prepareForEncoding(d.Node, false)
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(d.Node), encoder.Close())
	return text.Bytes(), err
}

// prepareForEncoding avoids the forms that the library does not write back as it has read them.
func prepareForEncoding(node *yaml.Node, isInFlow bool) {
	switch {
	case node.Tag == mergeTag:
		node.Tag = "" // The library would write "!!merge <<".
	case node.Tag == nullTag && node.Value == "" && isInFlow:
		node.Value = "null" // The library would write {key: ''}.
	case node.Style == yaml.FoldedStyle:
		node.Style = yaml.LiteralStyle // The library would add line breaks to folded text.
	}
	for _, child := range node.Content {
		prepareForEncoding(child, isInFlow || node.Style&yaml.FlowStyle != 0)
	}
}
