package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"
)

// Object is one Kubernetes object.
type Object struct {
	// Group is empty for the core group, and for an item of a typed list that has no apiVersion. Kind is empty if the
	// value is not a Kubernetes object.
	Group, Kind, Namespace, Name string
	JSON                         json.RawMessage

	source *Source
}

// NewObject reads the group, kind, namespace and name from the value.
func NewObject(value json.RawMessage) Object { return headerOf(value).object(value) }

// Decode decodes the object as the API server does, so the names of fields are case-sensitive.
func Decode[T any](o Object) (typed T, err error) {
	if len(o.JSON) > maxObject {
		return typed, fmt.Errorf(
			"%s %s is over %d MiB, which is more than the API server accepts. Remove it from the input",
			o.Kind, o.Name, maxObject>>20)
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(o.JSON, &typed); err != nil {
		return typed, fmt.Errorf("%s %s is malformed: %w", o.Kind, o.Name, err)
	}
	return typed, nil
}

// Objects visits every object of the input, which is the file with this name.
func Objects(file string, in io.Reader, visit func(Object) error) error {
	return Read(in, func(d Document) error {
		source := sourceOf(file, d)
		_, err := d.Edit(func(o Object) (json.RawMessage, error) {
			o.source = source
			return nil, visit(o)
		})
		return err
	})
}

// Editor returns the replacement for an object, or nil to keep the object.
type Editor func(Object) (json.RawMessage, error)

// Edit passes each object of the document to edit, including the objects in Lists and arrays, and updates Values.
func (d Document) Edit(edit Editor) (changed bool, err error) {
	return edit.each(d.Values, d.list)
}

type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"metadata"`
	Items json.RawMessage `json:"items"`
}

// headerOf leaves a field empty if it has the wrong type. Decode reports that error later, if the object is needed.
func headerOf(value json.RawMessage) (head header) {
	_ = kjson.UnmarshalCaseSensitivePreserveInts(value, &head)
	return head
}

// isList also checks for items, because the kind of a custom resource may end in "List" too.
func (h header) isList() bool { return strings.HasSuffix(h.Kind, "List") && h.Items != nil }

func (h header) object(value json.RawMessage) Object {
	return Object{
		Group:     schema.FromAPIVersionAndKind(h.APIVersion, h.Kind).Group,
		Kind:      h.Kind,
		Namespace: h.Metadata.Namespace,
		Name:      h.Metadata.Name,
		JSON:      value,
	}
}

func (edit Editor) each(values []json.RawMessage, list header) (changed bool, err error) {
	for i, value := range values {
		edited, err := edit.one(value, list)
		if err != nil {
			return false, err
		}
		if edited != nil {
			values[i] = edited
			changed = true
		}
	}
	return changed, nil
}

func (edit Editor) one(value json.RawMessage, list header) (json.RawMessage, error) {
	var array []json.RawMessage
	if value[0] == '[' && json.Unmarshal(value, &array) == nil {
		if changed, err := edit.each(array, list); !changed {
			return nil, err
		}
		return json.Marshal(array)
	}
	if string(value) == "null" {
		return nil, nil
	}
	// The items of a typed list have no kind of their own.
	head := headerOf(value)
	head.Kind = cmp.Or(head.Kind, strings.TrimSuffix(list.Kind, "List"))
	head.APIVersion = cmp.Or(head.APIVersion, list.APIVersion)
	if !head.isList() {
		return edit(head.object(value))
	}
	edited, err := edit.one(head.Items, head)
	if edited == nil {
		return nil, err
	}
	return With(value, edited, "items")
}

// With returns object with value at the path. It works on raw JSON, because a round trip
// through the API's types would drop the fields that a newer Kubernetes has added.
func With[T any](object json.RawMessage, value T, path ...string) (json.RawMessage, error) {
	if len(path) == 0 {
		return json.Marshal(value)
	}
	var fields map[string]json.RawMessage
	if object != nil {
		if err := json.Unmarshal(object, &fields); err != nil {
			return nil, err
		}
	}
	if fields == nil {
		fields = map[string]json.RawMessage{}
	}
	var err error
	if fields[path[0]], err = With(fields[path[0]], value, path[1:]...); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}
