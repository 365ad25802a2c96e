package manifest

import (
	"bytes"
	"regexp"
	"slices"
)

var (
	// items matches a block sequence under the top-level key `items`, and captures the indentation of its first dash.
	items = regexp.MustCompile(`(?m)^items:[ \t]*\r?\n( *)-\s`)
	// topKey matches the start of a top-level key.
	topKey = regexp.MustCompile(`(?m)^[^\s#-]`)
)

// splitList splits a YAML List into its items and the text around them, and parses each piece separately. This saves
// memory, because the parser needs fifty times the size of its input.
//
// splitList returns nil if the document is not such a List, or if a piece cannot be parsed alone. That happens when an
// alias or a quoted string spans two pieces.
func (d Document) splitList(limit *limits) (pieces []Document) {
	found := items.FindSubmatchIndex(d.Text)
	if found == nil || hasTooManyEntries(d.Text) {
		return nil
	}
	start := found[2]
	end := len(d.Text)
	indent := d.Text[found[2]:found[3]]
	if next := topKey.FindIndex(d.Text[start:]); next != nil {
		end = start + next[0]
	}
	around := Document{Text: slices.Concat(d.Text[:start], indent, []byte("- null\n"), d.Text[end:])}
	if around.parse(limit) != nil {
		return nil
	}
	list := headerOf(around.Values[0])
	if !list.isList() || string(list.Items) != "[null]" {
		return nil
	}

	pieces = []Document{{Marker: d.Marker, Text: d.Text[:start]}}
	for line := range bytes.Lines(d.Text[start:end]) {
		rest, indented := bytes.CutPrefix(line, indent)
		startsItem := indented && len(bytes.TrimSpace(rest[:min(len(rest), 2)])) == 1 && rest[0] == '-'
		if startsItem {
			pieces = append(pieces, Document{Text: d.Text[start:start], Indent: indent, list: list})
		}
		last := &pieces[len(pieces)-1]
		last.Text = last.Text[:len(last.Text)+len(line)]
		start += len(line)
	}
	for i := range pieces[1:] {
		if pieces[1+i].parse(limit) != nil {
			return nil
		}
	}
	return append(pieces, Document{Text: d.Text[end:]})
}
