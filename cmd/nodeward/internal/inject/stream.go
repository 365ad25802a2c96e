// Package inject adds nodeward to Fluid's CSI DaemonSet as a native sidecar.
package inject

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
)

// Options say what to inject, and where.
type Options struct {
	Image string
	// DaemonSet is the name of the CSI DaemonSet.
	DaemonSet string
	// Mounts lets the sidecar read the mount table.
	Mounts bool
}

// Stream reads manifests and returns them with the sidecar added. The DaemonSet keeps all of its fields, even unknown
// ones. The other documents are returned byte for byte.
func Stream(in io.Reader, options Options) (output []byte, err error) {
	err = options.eachDocument(in, func(d manifest.Document, edits []edit) (err error) {
		text := d.Text
		if len(edits) > 0 {
			if text, err = format(d); err != nil {
				return err
			}
		}
		output = append(output, d.Marker...)
		output = append(output, text...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return output, nil
}

// edit has one DaemonSet before and after the sidecar was added.
type edit struct {
	before manifest.Object
	after  json.RawMessage
}

// eachDocument adds the sidecar to each document's Values, and calls visit with the document and its edits. The
// document's Text is still that of the input.
func (o Options) eachDocument(in io.Reader, visit func(manifest.Document, []edit) error) error {
	isSpaceOrControl := func(r rune) bool { return r <= ' ' }
	if o.Image == "" || strings.ContainsFunc(o.Image, isSpaceOrControl) {
		return fmt.Errorf(
			"--image %q is not an image reference. Pass the nodeward image that you pushed, as REPOSITORY:TAG", o.Image)
	}
	found := false
	err := manifest.Read(in, func(d manifest.Document) error {
		var edits []edit
		_, err := d.Edit(func(object manifest.Object) (json.RawMessage, error) {
			if object.Kind != "DaemonSet" || object.Name != o.DaemonSet {
				return nil, nil
			}
			injected, err := o.injectInto(object)
			edits = append(edits, edit{before: object, after: injected})
			found = true
			return injected, err
		})
		if err != nil {
			return err
		}
		return visit(d, edits)
	})
	if err == nil && !found {
		return fmt.Errorf("the input has no DaemonSet %s. Pass Fluid's chart, rendered with csi.enabled=true. "+
			"If the DaemonSet has another name, set --daemonset", o.DaemonSet)
	}
	return err
}

// format encodes the document's values in the format of its original text, with the same line endings.
func format(d manifest.Document) ([]byte, error) {
	encode := formatYAML
	if d.IsJSON {
		encode = formatJSON
	}
	text, err := encode(d)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(d.Text, []byte("\r\n")) {
		return withCRLF(text), nil
	}
	return text, nil
}

func formatJSON(d manifest.Document) ([]byte, error) {
	var text bytes.Buffer
	for _, value := range d.Values {
		if err := json.Indent(&text, value, "", "    "); err != nil {
			return nil, err
		}
		text.WriteByte('\n')
	}
	return text.Bytes(), nil
}

func formatYAML(d manifest.Document) ([]byte, error) {
	body, err := yaml.JSONToYAML(d.Values[0])
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if len(d.Marker) > 0 && !bytes.HasSuffix(d.Marker, []byte("\n")) {
		text.WriteByte('\n') // A YAML block cannot start on the same line as "---".
	}
	text.Write(d.Preamble())
	for line := range bytes.Lines(body) {
		text.Write(d.Indent)
		text.Write(line)
	}
	return text.Bytes(), nil
}

// withCRLF ends every line with CRLF. The lines that were copied from the input have that ending already.
func withCRLF(text []byte) []byte {
	withLF := bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(withLF, []byte("\n"), []byte("\r\n"))
}
