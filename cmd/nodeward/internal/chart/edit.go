package chart

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
)

var (
	plainWord = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9_./]*$`)
	// Helm reads YAML 1.1.
	notAString = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null)$`)
)

// Text returns a value that can be read as nothing but that text.
func Text(text string) *yamlv3.Node {
	node := &yamlv3.Node{Kind: yamlv3.ScalarNode, Tag: "!!str", Value: strings.ToValidUTF8(text, "?")}
	if !plainWord.MatchString(text) || notAString.MatchString(text) {
		node.Style = yamlv3.DoubleQuotedStyle
	}
	return node
}

// Flag returns a boolean.
func Flag(value bool) *yamlv3.Node {
	return &yamlv3.Node{Kind: yamlv3.ScalarNode, Tag: "!!bool", Value: strconv.FormatBool(value)}
}

// EmptyMap returns {}.
func EmptyMap() *yamlv3.Node { return &yamlv3.Node{Kind: yamlv3.MappingNode} }

// indexOf returns where a map has the key's value, or -1.
func indexOf(node *yamlv3.Node, key string) int {
	for i := 0; node != nil && node.Kind == yamlv3.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return i + 1
		}
	}
	return -1
}

// find returns nil if the file has nothing at the path.
func (v *Values) find(path ...string) *yamlv3.Node {
	node := v.document.Content[0]
	for _, key := range path {
		i := indexOf(node, key)
		if i < 0 {
			return nil
		}
		node = node.Content[i]
	}
	return node
}

// open returns the value at the path, for an edit. It makes the maps on the way, and a null where there is no value.
func (v *Values) open(path ...string) *yamlv3.Node {
	v.edited = true
	node := v.document.Content[0]
	for _, key := range path {
		become(node, yamlv3.MappingNode)
		if indexOf(node, key) < 0 {
			node.Content = append(node.Content, Text(key), &yamlv3.Node{Kind: yamlv3.ScalarNode, Tag: "!!null"})
		}
		i := indexOf(node, key)
		// The comment after a value on one line would be lost once that is a block.
		if name, value := node.Content[i-1], node.Content[i]; value.LineComment != "" && (value.Kind != yamlv3.ScalarNode || value.Tag == "!!null") {
			name.LineComment, value.LineComment = value.LineComment, ""
		}
		node = node.Content[i]
	}
	return node
}

// become turns a null, or a map or list on one line, into a block that can take entries and their comments.
func become(node *yamlv3.Node, kind yamlv3.Kind) {
	node.Kind, node.Tag, node.Value, node.Style = kind, "", "", 0
}

// writtenOut returns a copy without aliases and merge keys, since an edit of a shared part would change every place that uses it.
func writtenOut(node *yamlv3.Node) *yamlv3.Node {
	if node.Kind == yamlv3.AliasNode {
		return withoutComments(writtenOut(node.Alias))
	}
	whole := *node
	whole.Anchor, whole.Content = "", nil
	// The library adds lines to folded text when it writes that.
	if whole.Style == yamlv3.FoldedStyle {
		whole.Style = yamlv3.LiteralStyle
	}
	for _, child := range node.Content {
		whole.Content = append(whole.Content, writtenOut(child))
	}
	if i := indexOf(&whole, "<<"); i >= 0 && whole.Content[i-1].Tag == "!!merge" {
		merged := []*yamlv3.Node{whole.Content[i]}
		if merged[0].Kind == yamlv3.SequenceNode {
			merged = merged[0].Content
		}
		whole.Content = slices.Delete(whole.Content, i-1, i+1)
		for _, from := range merged {
			for pair := range slices.Chunk(from.Content, 2) {
				if indexOf(&whole, pair[0].Value) < 0 {
					whole.Content = append(whole.Content, pair...)
				}
			}
		}
	}
	return &whole
}

// withoutComments is for a copy, since the original keeps them.
func withoutComments(node *yamlv3.Node) *yamlv3.Node {
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	for _, child := range node.Content {
		withoutComments(child)
	}
	return node
}

// Set puts the value at the path, and keeps the comments there.
func (v *Values) Set(value *yamlv3.Node, path ...string) {
	node := v.open(path...)
	node.Kind, node.Tag, node.Value, node.Style, node.Content = value.Kind, value.Tag, value.Value, value.Style, value.Content
}

// Append adds texts to the list at the path, with comments above the first.
func (v *Values) Append(texts, comments []string, path ...string) {
	for i, text := range texts {
		list, item := v.open(path...), Text(text)
		become(list, yamlv3.SequenceNode)
		if i == 0 {
			item.HeadComment = commentOf(comments)
		}
		list.Content = append(list.Content, item)
	}
}

// Delete takes the key at the path out, if it is there.
func (v *Values) Delete(path ...string) {
	if v.find(path...) != nil {
		parent := v.open(path[:len(path)-1]...)
		i := indexOf(parent, path[len(path)-1])
		parent.Content = slices.Delete(parent.Content, i-1, i+1)
	}
}

// Comment puts lines above the key at the path, which must have been set, or above the whole file.
func (v *Values) Comment(lines []string, path ...string) {
	if len(path) == 0 {
		v.open()
		v.document.HeadComment = commentOf(lines)
		return
	}
	parent := v.open(path[:len(path)-1]...)
	key := parent.Content[indexOf(parent, path[len(path)-1])-1]
	key.HeadComment = strings.TrimSpace(key.HeadComment + "\n" + commentOf(lines))
}

func commentOf(lines []string) string {
	var comment []string
	for _, line := range lines {
		comment = append(comment, "# "+console.Printable(line))
	}
	return strings.Join(comment, "\n")
}
