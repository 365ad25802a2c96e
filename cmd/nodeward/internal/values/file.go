// Package values edits a user's Helm values file for the commands `scan -o values` and `learn`.
//
// The file decides which service accounts are restricted, so an edit must change nothing but what was meant.
// That is hard to get right by editing alone: the library that keeps comments does not read YAML exactly as Helm
// does. So a File keeps each edit twice, once in the YAML and once as plain data, and Render compares the two.
package values

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// File is a values file with the edits that have been made to it. It keeps the comments, the order of the keys,
// and the keys that nodeward does not know.
//
// The paths that its methods take start at nodeward's values. In the file of a wrapper chart, those are nested
// under the name of the subchart.
type File struct {
	// Given is what the file said before any edit.
	Given Given

	text []byte
	// prefix is the path of nodeward's values in the file. It is empty unless the file is a wrapper chart's.
	prefix []string
	// before is nodeward's values as Helm reads them, before any edit.
	before   tree
	document document
	edits    []edit
	// isRewritten is true once the document has an edit or a new comment. Until then, the text is printed as it is.
	isRewritten bool
}

// helmHeading matches the line that `helm get values` prints above the values.
var helmHeading = regexp.MustCompile(`\A(USER-SUPPLIED|COMPUTED) VALUES:[ \t]*\r?\n?`)

// Parse reads a user's file.
func Parse(data []byte, location Location) (*File, error) {
	if len(data) == 0 {
		return nil, errors.New("the file is empty. If you redirected the output to this same file, " +
			"the shell has emptied it: restore the file, and write the output to another one. " +
			"If you have no values, put {} in the file")
	}
	// Windows editors and shells add a byte order mark, or write UTF-16.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	text = helmHeading.ReplaceAll(text, nil)

	f := &File{text: text}
	if f.document, err = parseDocument(text); err != nil {
		return nil, err
	}
	whole, err := readAsHelm3(text)
	if err != nil {
		return nil, fmt.Errorf("Helm cannot read the file: %w", err) //nolint:staticcheck // Helm is a name.
	}
	if whole["apiVersion"] != nil && whole["kind"] != nil {
		return nil, errors.New("this is a Kubernetes object, not a values file. " +
			"Put the chart's values in a file of their own")
	}
	if f.prefix, err = location.find(whole); err != nil {
		return nil, err
	}
	f.before, _ = lookUp(whole, f.prefix).(tree)
	f.Given, err = decodeGiven(f.before)
	return f, err
}

// New returns a file with no values.
func New(location Location) (*File, error) {
	return Parse([]byte("{}\n"), location)
}

// IsEmpty reports whether the file gave nodeward no values before any edit.
func (f *File) IsEmpty() bool { return len(f.before) == 0 }

// Render returns the text of the edited file. It returns an error instead if Helm would read anything in that
// text differently than in the original, apart from the edits.
func (f *File) Render() ([]byte, error) {
	if !f.isRewritten {
		return bytes.Clone(f.text), nil
	}
	text, err := f.document.encode()
	if err != nil {
		return nil, err
	}
	if err := verify(f.text, text, f.edits); err != nil {
		return nil, err
	}
	return text, nil
}

// Changes describes each edit in a sentence.
func (f *File) Changes() []string {
	var sentences []string
	for _, e := range f.edits {
		sentences = append(sentences, e.description)
	}
	return sentences
}
