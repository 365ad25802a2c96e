// Package inject adds nodeward to Fluid's CSI DaemonSet as a native sidecar.
package inject

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/yaml"
)

// maxInput is many times Fluid's whole chart, CRDs included.
const maxInput = 64 << 20

// Options say what to inject, and where.
type Options struct {
	Image string
	// DaemonSet is the name of the CSI DaemonSet.
	DaemonSet string
	// Mounts lets the sidecar follow the pods' mounts.
	Mounts bool
}

var (
	// YAML allows these markers at the start of a line nowhere but between documents.
	documentMarker = regexp.MustCompile(`(?m)^(---|\.\.\.)([ \t]+|\r?\n|\z)`)
	// Comments, and directives such as %YAML.
	preamble = regexp.MustCompile(`\A(\s*[#%].*\n)*`)
)

// Stream returns the manifests in with the sidecar added. Other documents keep
// their every byte; the DaemonSet's keeps its fields, known or not.
func Stream(in io.Reader, options Options) ([]byte, error) {
	if options.Image == "" || strings.ContainsFunc(options.Image, func(r rune) bool { return r <= ' ' }) {
		return nil, fmt.Errorf("--image %q is no image: pass the one that you pushed, as REPOSITORY:TAG", options.Image)
	}
	// Windows editors and shells add a byte order mark, or write UTF-16.
	input, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxInput+1))
	if err != nil {
		return nil, err
	}
	if len(input) > maxInput {
		return nil, fmt.Errorf("the input is over %d MiB: pass Fluid's manifests alone", maxInput>>20)
	}

	var output []byte
	found, start := false, 0
	for _, marker := range append(documentMarker.FindAllIndex(input, -1), []int{len(input), len(input)}) {
		text, changed, err := options.document(input[start:marker[0]])
		if err != nil {
			return nil, fmt.Errorf("the document that starts on line %d: %w", 1+bytes.Count(input[:start], []byte("\n")), err)
		}
		if changed && start > 0 && input[start-1] != '\n' && !json.Valid(text) {
			output = append(output, '\n') // A block cannot start on its marker's line.
		}
		output = append(append(output, text...), input[marker[0]:marker[1]]...)
		found, start = found || changed, marker[1]
	}
	if !found {
		return nil, fmt.Errorf("the input holds no DaemonSet %s: pass Fluid's rendered chart with csi.enabled=true, or name another with --daemonset", options.DaemonSet)
	}
	return output, nil
}

func (o Options) document(text []byte) (result []byte, changed bool, err error) {
	if values, ok := jsonValues(text); ok {
		result, changed, err = o.jsonDocument(values)
	} else {
		result, changed, err = o.yamlDocument(text)
	}
	if !changed {
		return text, false, err
	}
	if bytes.Contains(text, []byte("\r\n")) {
		result = bytes.ReplaceAll(bytes.ReplaceAll(result, []byte("\r\n"), []byte("\n")), []byte("\n"), []byte("\r\n"))
	}
	return result, true, err
}

// jsonValues reads one JSON value, or several in a row as jq prints them.
func jsonValues(text []byte) (values []json.RawMessage, ok bool) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return values, errors.Is(err, io.EOF)
		}
		values = append(values, value)
	}
}

func (o Options) jsonDocument(values []json.RawMessage) ([]byte, bool, error) {
	changed, err := o.each(values, "")
	var out bytes.Buffer
	for _, value := range values {
		err = errors.Join(err, json.Indent(&out, value, "", "    "))
		out.WriteByte('\n')
	}
	return out.Bytes(), changed, err
}

func (o Options) yamlDocument(text []byte) ([]byte, bool, error) {
	if len(bytes.TrimSpace(text[len(preamble.Find(text)):])) == 0 {
		return nil, false, nil
	}
	value, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil, false, err
	}
	values := []json.RawMessage{value}
	if changed, err := o.each(values, ""); !changed || err != nil {
		return nil, false, err
	}
	body, err := yaml.JSONToYAML(values[0])
	return append(bytes.Clone(preamble.Find(text)), body...), true, err
}

// each injects into the values that are the DaemonSet, or lists that hold it.
// The items of a typed list have impliedKind in place of their own.
func (o Options) each(values []json.RawMessage, impliedKind string) (changed bool, err error) {
	for i, value := range values {
		head := struct {
			Kind     string
			Metadata struct{ Name string }
			Items    []json.RawMessage
		}{Kind: impliedKind}
		if json.Unmarshal(value, &head) != nil {
			continue // Not a Kubernetes object, so none of ours.
		}
		found := head.Kind == "DaemonSet" && head.Metadata.Name == o.DaemonSet
		if found {
			values[i], err = o.daemonSet(value)
		} else if itemKind, isList := strings.CutSuffix(head.Kind, "List"); isList {
			if found, err = o.each(head.Items, itemKind); found && err == nil {
				values[i], err = with(value, head.Items, "items")
			}
		}
		if err != nil {
			return false, err
		}
		changed = changed || found
	}
	return changed, nil
}
