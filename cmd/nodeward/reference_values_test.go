package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/manifests"
)

// The reference takes each value's type from the schema, and its default and description from values.yaml.
// The fields of an entry in a map or a list are not in values.yaml, so the schema describes those.

const valuesIntroduction = `# Values

This page lists every value of the Helm chart. In a name, ` + "`KEY`" + ` stands for a key of your choice,
and ` + "`[]`" + ` for an entry of a list. [The reference](reference.md) explains the rules behind
` + "`agents`" + ` in more detail.

To unset a value, set it to ` + "`null`" + `. Put quotes around any text that looks like a number or a boolean, such as
an image tag or a label's value.

| Value | Type | Default | Description |
|---|---|---|---|
`

func TestReferenceOfValues(t *testing.T) {
	schemaText, err := fs.ReadFile(manifests.FS(), "chart/values.schema.json")
	require.NoError(t, err)
	defaultsText, err := chart.DefaultValues()
	require.NoError(t, err)
	// JSON is YAML, and this library keeps the order of the keys.
	var schema, defaults yaml.Node
	require.NoError(t, yaml.Unmarshal(schemaText, &schema))
	require.NoError(t, yaml.Unmarshal(defaultsText, &defaults))

	table := valuesTable{t: t, definitions: child(schema.Content[0], "definitions")}
	table.addFields("", schema.Content[0], defaults.Content[0])
	requireGenerated(t, "values.md", valuesIntroduction+table.rows.String())
}

type valuesTable struct {
	t           *testing.T
	definitions *yaml.Node
	rows        strings.Builder
}

// entry returns the key and the value that a map has for the name, or nil.
func entry(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil, nil
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == name {
			return pair[0], pair[1]
		}
	}
	return nil, nil
}

func child(mapping *yaml.Node, name string) *yaml.Node {
	_, value := entry(mapping, name)
	return value
}

// keyword looks a keyword up in a schema, and in the schemas that it refers to.
func (v *valuesTable) keyword(schema *yaml.Node, name string) *yaml.Node {
	if found := child(schema, name); found != nil || schema == nil {
		return found
	}
	if reference := child(schema, "$ref"); reference != nil {
		return v.keyword(child(v.definitions, strings.TrimPrefix(reference.Value, "#/definitions/")), name)
	}
	if parts := child(schema, "allOf"); parts != nil {
		return v.keyword(parts.Content[len(parts.Content)-1], name)
	}
	return v.keyword(child(schema, "else"), name)
}

// addFields adds a row for each field of an object. The defaults are nil inside an entry of a map or a list.
func (v *valuesTable) addFields(prefix string, schema, defaults *yaml.Node) {
	for pair := range slices.Chunk(v.keyword(schema, "properties").Content, 2) {
		name := pair[0].Value
		if prefix+name == "global" {
			continue // Helm adds this key to every subchart.
		}
		key, fallback := entry(defaults, name)
		description := ""
		if key != nil {
			description = firstParagraph(key.HeadComment)
		}
		shownDefault := ""
		if fallback != nil {
			shownDefault = "`" + strings.ReplaceAll(v.asJSON(fallback), "|", `\|`) + "`"
		} else if required := v.keyword(schema, "required"); required != nil && slices.Contains(texts(required), name) {
			shownDefault = "required"
		}
		v.add(prefix+name, pair[1], fallback, shownDefault, description)
	}
}

func (v *valuesTable) add(name string, schema, fallback *yaml.Node, shownDefault, description string) {
	isDescribedWhole := description != ""
	if own := child(schema, "description"); own != nil {
		description = own.Value
	}
	if description != "" {
		fmt.Fprintf(&v.rows, "| `%s` | %s | %s | %s |\n", name, v.typeOf(schema), shownDefault, cell(description))
	}
	entries := v.keyword(schema, "additionalProperties")
	items := v.keyword(schema, "items")
	switch {
	case v.keyword(schema, "properties") != nil && !isDescribedWhole:
		v.addFields(name+".", schema, fallback)
	case v.keyword(entries, "properties") != nil:
		v.add(name+".KEY", entries, nil, "", "")
	case v.keyword(items, "properties") != nil:
		v.addFields(name+"[].", items, nil)
	default:
		require.NotEmpty(v.t, description, "describe %s in values.yaml, or in the schema if it has no default", name)
	}
}

func (v *valuesTable) typeOf(schema *yaml.Node) string {
	if options := v.keyword(schema, "enum"); options != nil {
		words := slices.DeleteFunc(texts(options), func(word string) bool { return word == "" || word == "null" })
		return "`" + strings.Join(words, "`, `") + "`"
	}
	// The first type is the intended one. The schema lets others pass where the chart has a clearer error.
	kind := texts(v.keyword(schema, "type"))
	if slices.Contains(kind, "integer") && slices.Contains(kind, "string") {
		return "integer or string"
	}
	return strings.NewReplacer("array", "list", "object", "map").Replace(kind[0])
}

func (v *valuesTable) asJSON(node *yaml.Node) string {
	var value any
	require.NoError(v.t, node.Decode(&value))
	text, err := json.Marshal(value)
	require.NoError(v.t, err)
	if len(text) > 80 {
		return "see values.yaml"
	}
	return string(text)
}

// texts returns the items of a list, or a single value as a list.
func texts(node *yaml.Node) (values []string) {
	if node.Kind == yaml.ScalarNode {
		return []string{node.Value}
	}
	for _, item := range node.Content {
		values = append(values, item.Value)
	}
	return values
}

// firstParagraph leaves out the example that may follow a value's description.
func firstParagraph(comment string) string {
	paragraph, _, _ := strings.Cut(comment, "\n#\n")
	return strings.TrimPrefix(strings.ReplaceAll(paragraph, "\n# ", " "), "# ")
}
