package inject

import (
	"encoding/json"
	"slices"
)

// item is an element of a list. It is read from typed and written back from raw, so that unknown fields are kept.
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
