package values

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
)

// SetText sets the value at the path to a string.
func (f *File) SetText(text string, path ...string) { f.set(toJSON(text), path) }

// SetFlag sets the value at the path to a boolean.
func (f *File) SetFlag(flag bool, path ...string) { f.set(toJSON(flag), path) }

// SetEmptyMap sets the value at the path to {}.
func (f *File) SetEmptyMap(path ...string) { f.set(toJSON(struct{}{}), path) }

func (f *File) set(value json.RawMessage, path []string) {
	_, node := f.open(path)
	replace(node, nodeOf(value))
	description := fmt.Sprintf("The new values set %s to %s.", f.spell(path), value)
	if earlier := lookUp(f.before, path); earlier != nil {
		description = fmt.Sprintf("The new values change %s from %s to %s.", f.spell(path), toJSON(earlier), value)
	}
	f.edits = append(f.edits, edit{path: f.fullPath(path), value: value, description: description})
}

// Append adds items to the list at the path. It puts the comments above the first new item.
func (f *File) Append(items, comments []string, path ...string) {
	if len(items) == 0 {
		return
	}
	value := toJSON(items)
	added := nodeOf(value).Content
	added[0].HeadComment = commentOf(comments)

	_, list := f.open(path)
	makeBlock(list, yaml.SequenceNode)
	list.Content = append(list.Content, added...)
	description := fmt.Sprintf("The new values add %s to %s.", strings.Join(items, ", "), f.spell(path))
	f.edits = append(f.edits, edit{path: f.fullPath(path), value: value, isAppend: true, description: description})
}

// Comment adds comment lines above the key at the path, which must have a value.
func (f *File) Comment(lines []string, path ...string) {
	key, _ := f.open(path)
	key.HeadComment = strings.TrimSpace(key.HeadComment + "\n" + commentOf(lines))
}

// CommentAtTop adds comment lines above the whole file.
func (f *File) CommentAtTop(lines []string) {
	f.isRewritten = true
	f.document.HeadComment = strings.TrimSpace(f.document.HeadComment + "\n" + commentOf(lines))
}

func (f *File) open(path []string) (key, value *yaml.Node) {
	f.isRewritten = true
	return f.document.open(f.fullPath(path))
}

func (f *File) fullPath(path []string) []string { return slices.Concat(f.prefix, path) }

// spell returns the path as the user would write it for `helm --set`.
func (f *File) spell(path []string) string { return strings.Join(f.fullPath(path), ".") }

// toJSON takes strings, booleans and what Helm has read from YAML, all of which JSON can represent.
func toJSON[T any](value T) json.RawMessage {
	text, _ := json.Marshal(value)
	return text
}

// nodeOf returns the value as YAML in block style, with its keys in the same order.
func nodeOf(value json.RawMessage) *yaml.Node {
	var parsed yaml.Node
	if yaml.Unmarshal(value, &parsed) != nil {
		// JSON allows a few control characters that YAML does not. Render will report the value as changed.
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag}
	}
	useBlockStyle(parsed.Content[0])
	return parsed.Content[0]
}

func useBlockStyle(node *yaml.Node) {
	node.Style = 0
	if node.Tag == "!!str" {
		*node = *textNode(node.Value)
	}
	for _, child := range node.Content {
		useBlockStyle(child)
	}
}

var (
	plainWord = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9_./]*$`)
	// Helm reads YAML 1.1, in which these words are booleans or null.
	reservedWord = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null)$`)
)

// textNode returns a node that Helm reads as exactly this string.
func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if !plainWord.MatchString(text) || reservedWord.MatchString(text) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func commentOf(lines []string) string {
	var comment []string
	for _, line := range lines {
		comment = append(comment, "# "+console.Printable(line))
	}
	return strings.Join(comment, "\n")
}
