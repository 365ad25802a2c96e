// Package manifest reads Kubernetes manifests in the forms that users have: YAML or JSON, with or without Lists, and in
// the encodings that common editors write. It refuses input that would need too much memory.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/yaml"
)

// ErrNoManifest is wrapped in the error for an input that cannot be read and does not look like a manifest.
var ErrNoManifest = errors.New("the input is not a Kubernetes manifest")

// Document is the text between two YAML document markers. A List is split into several Documents.
type Document struct {
	// Marker is the text that starts the document, such as "---\n". Joining the Marker and Text of all documents gives
	// the input again.
	Marker, Text []byte
	// Values has the text converted to JSON. There is usually one value. There is none if the text has only comments,
	// and there are several if the text is a sequence of JSON values, as jq prints them.
	Values []json.RawMessage
	IsJSON bool
	// Indent is the indentation of the dash, if the text is an item of a List. The value is then an array with that one
	// item.
	Indent []byte
	// Line is the number of the input's line on which the text starts.
	Line int

	list header
}

var (
	// At the start of a line, YAML allows these markers only between documents.
	marker = regexp.MustCompile(`(?m)^(---|\.\.\.)([ \t]*(\r?\n|\z)|[ \t]+(#.*(\n|\z))?)`)
	// preamble matches blank lines, comments, and directives such as %YAML.
	preamble = regexp.MustCompile(`\A(\s*[#%].*(\n|\z))*`)
	// opensJSON matches the start of JSON. Text that starts like this and is incomplete is truncated JSON, not YAML.
	opensJSON = regexp.MustCompile(`\A\s*[{\[]\s*["{]`)
	// signOfManifest matches a Kubernetes object, or a template that may produce one.
	signOfManifest = regexp.MustCompile(`\bkind["']?\s*:|\{\{`)
	helmSummary    = regexp.MustCompile(`(?m)^NAME: .*\nLAST DEPLOYED: `)
	topKind        = regexp.MustCompile(`(?m)^kind:`)
)

// Preamble returns the comments and directives that open the text.
func (d Document) Preamble() []byte {
	return bytes.Clone(preamble.Find(d.Text))
}

// Read visits each document in turn.
func Read(in io.Reader, visit func(Document) error) error {
	// Windows editors and shells add a byte order mark, or write UTF-16.
	input, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxInput+1))
	if err != nil {
		return err
	}
	if len(input) > maxInput {
		return fmt.Errorf("the input is over %d MiB. Pass only the manifests that this command needs", maxInput>>20)
	}
	if !bytes.ContainsRune(input, '\n') {
		input = bytes.ReplaceAll(input, []byte("\r"), []byte("\n"))
	}
	if helmSummary.Match(input[:min(len(input), 64<<10)]) {
		return errors.New("the input is the output of `helm install` or `helm upgrade`, " +
			"which has other text around the manifests. To print only the manifests, use `helm template`")
	}

	var limit limits
	line := 1
	// The marker that opens a document starts at opened, and the document's text at start.
	var opened, start int
	for {
		end := len(input)
		next := len(input)
		if found := marker.FindIndex(input[start:]); found != nil {
			end = start + found[0]
			next = start + found[1]
		}
		document := Document{Marker: input[opened:start], Text: input[start:end], Line: line}
		if err := document.read(&limit, visit); err != nil {
			if !signOfManifest.Match(input) {
				err = fmt.Errorf("%w: %w", ErrNoManifest, err)
			}
			return fmt.Errorf("cannot use the document that starts on line %d: %w", line, err)
		}
		if end == len(input) {
			return nil
		}
		line += bytes.Count(input[start:next], []byte("\n"))
		opened = end
		start = next
	}
}

func (d Document) read(limit *limits, visit func(Document) error) error {
	pieces := d.splitList(limit)
	if pieces == nil {
		if err := d.parse(limit); err != nil {
			return err
		}
		return visit(d)
	}
	line := d.Line
	for _, piece := range pieces {
		piece.Line = line
		line += bytes.Count(piece.Text, []byte("\n"))
		if err := visit(piece); err != nil {
			return err
		}
	}
	return nil
}

func (d *Document) parse(limit *limits) error {
	if len(bytes.TrimSpace(d.Text[len(preamble.Find(d.Text)):])) == 0 {
		return nil
	}
	if bytes.Count(d.Text, []byte(",")) > maxEntries {
		return errTooManyEntries
	}
	values, err := jsonValues(d.Text)
	switch {
	case err == nil:
		d.Values = values
		d.IsJSON = true
	case errors.Is(err, errTooManyEntries):
		return err
	// The YAML parser would read only the first of several JSON values, and report no error.
	case opensJSON.Match(d.Text) && (len(values) > 0 || errors.Is(err, io.ErrUnexpectedEOF)):
		return fmt.Errorf("the JSON is truncated or damaged (%w). Export it again", err)
	// The YAML parser would keep only the last of the repeated keys, and report no error.
	case len(topKind.FindAllIndex(d.Text, 2)) > 1:
		return errors.New("the document contains several objects. To fix that, put a line with --- between them")
	default:
		if err := limit.checkYAML(d.Text); err != nil {
			return err
		}
		value, err := yaml.YAMLToJSON(d.Text)
		if err != nil {
			return fmt.Errorf("%w. That line number counts from the start of the document. "+
				"Look for a tab, a no-break space or pasted text", err)
		}
		d.Values = []json.RawMessage{value}
	}
	for _, value := range d.Values {
		if err := checkDepth(value); err != nil {
			return err
		}
	}
	return nil
}

func jsonValues(text []byte) (values []json.RawMessage, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); len(values) <= maxEntries; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return values, err
		}
		values = append(values, value)
	}
	return values, errTooManyEntries
}
