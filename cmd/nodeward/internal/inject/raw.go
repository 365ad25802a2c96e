package inject

import (
	"encoding/json"
	"slices"
)

// Edits go through raw JSON, because a round trip through the API's types would
// drop the fields that a newer Kubernetes has added.

// with returns object with value at the path.
func with[T any](object json.RawMessage, value T, path ...string) (json.RawMessage, error) {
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
	if fields[path[0]], err = with(fields[path[0]], value, path[1:]...); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

// item is a list's element: typed for reading, and raw for writing back.
type item[T any] struct {
	typed T
	raw   json.RawMessage
}

func (i *item[T]) UnmarshalJSON(data []byte) error {
	i.raw = slices.Clone(data)
	return json.Unmarshal(data, &i.typed)
}

func (i item[T]) MarshalJSON() ([]byte, error) {
	if i.raw == nil {
		return json.Marshal(i.typed)
	}
	return i.raw, nil
}

func items[T any](values ...T) []item[T] {
	list := make([]item[T], len(values))
	for i, value := range values {
		list[i].typed = value
	}
	return list
}
