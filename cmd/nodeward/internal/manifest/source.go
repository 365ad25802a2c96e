package manifest

import (
	"bytes"
	"regexp"
	"sync"

	yaml "go.yaml.in/yaml/v3"
)

// Position is a line in a file.
type Position struct {
	File string
	Line int
}

// Source is the text of the document that an object comes from.
type Source struct {
	text []byte
	// start is the position of the text's first line.
	start Position
	// root parses the text again, this time with line numbers. That is slow, so it is done only on demand.
	root func() *yaml.Node
}

// helmSource matches the comment with which `helm template` says which template a document comes from.
var helmSource = regexp.MustCompile(`(?m)^# Source: (.*\S)\s*?\n`)

func newSource(text []byte, start Position) *Source {
	root := sync.OnceValue(func() *yaml.Node {
		var root yaml.Node
		// If this parser refuses the text, the positions fall back on the document's first line.
		_ = yaml.Unmarshal(text, &root)
		return &root
	})
	return &Source{text: text, start: start, root: root}
}

// sourceOf returns the document's source. For the output of Helm, that is the template, and the lines count from
// Helm's comment. They are right if the template has one object, and no directive adds or removes a line.
func sourceOf(file string, d Document) *Source {
	if found := helmSource.FindSubmatchIndex(preamble.Find(d.Text)); found != nil {
		template := string(d.Text[found[2]:found[3]])
		return newSource(d.Text[found[1]:], Position{File: template, Line: 1})
	}
	return newSource(d.Text, Position{File: file, Line: d.Line})
}

// Locator finds the lines of one object in its source.
type Locator struct {
	source                *Source
	kind, namespace, name string
}

// Locator returns what is needed to find the object's lines later, without its content.
func (o Object) Locator() Locator {
	return Locator{source: o.source, kind: o.Kind, namespace: o.Namespace, name: o.Name}
}

// Start returns the position of the object. It returns false if the object does not come from a file.
func (l Locator) Start() (Position, bool) {
	return l.position(func(object *yaml.Node) *yaml.Node { return object })
}

// Item returns the position of an item in one of the object's top-level lists, or else that of the object.
func (l Locator) Item(list string, index int) (Position, bool) {
	return l.position(func(object *yaml.Node) *yaml.Node {
		if items := field(object, list); index < len(items.Content) {
			return items.Content[index]
		}
		return object
	})
}

func (l Locator) position(choose func(object *yaml.Node) *yaml.Node) (Position, bool) {
	if l.source == nil {
		return Position{}, false
	}
	position := l.source.start
	if object := l.find(l.source.root()); object != nil {
		position.Line += choose(object).Line - 1
	}
	return position, true
}

// find looks for the object anywhere below the node, because it may be an item of a List.
func (l Locator) find(node *yaml.Node) *yaml.Node {
	metadata := field(node, "metadata")
	kind := field(node, "kind").Value
	hasName := field(metadata, "name").Value == l.name && field(metadata, "namespace").Value == l.namespace
	if metadata.Kind == yaml.MappingNode && hasName && (kind == l.kind || kind == "") {
		return node
	}
	for _, child := range node.Content {
		if found := l.find(child); found != nil {
			return found
		}
	}
	return nil
}

// field returns an empty node if the node is not a mapping, or lacks the key.
func field(node *yaml.Node, key string) *yaml.Node {
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return node.Content[i+1]
		}
	}
	return &yaml.Node{}
}

// yttValue matches a value that ytt would fill in. To any other YAML parser it is a comment, and the value is null.
var yttValue = regexp.MustCompile(`[:-][ \t]+(#@ .*)`)

// TemplateComment returns the first value in the object's document that is still a ytt expression, or "".
func (o Object) TemplateComment() string {
	if o.source == nil || !bytes.Contains(o.source.text, []byte("#@ ")) {
		return ""
	}
	if found := yttValue.FindSubmatch(o.source.text); found != nil {
		return string(bytes.TrimSpace(found[1]))
	}
	return ""
}
