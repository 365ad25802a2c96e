// Package statefile reads and writes the files in the sidecar's state directory.
package statefile

import (
	"encoding/json"
	"fmt"
	"io/fs"
)

// format is the version of every JSON file in the state directory.
const format = 1

// envelope is the top level of each JSON file.
type envelope[T any] struct {
	Format int `json:"format"`
	Data   T   `json:"data"`
}

// Encode returns value as a versioned JSON file.
func Encode[T any](value T) ([]byte, error) {
	return json.Marshal(envelope[T]{Format: format, Data: value})
}

// Load reads a file that Encode produced. After an error it returns the zero value, and never a part of the file.
func Load[T any](dir fs.FS, name string) (T, error) {
	var file envelope[T]
	var none T
	data, err := fs.ReadFile(dir, name)
	if err != nil {
		return none, err
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return none, fmt.Errorf("the state file %s is damaged: %w", name, err)
	}
	if file.Format != format {
		return none, fmt.Errorf(
			"the state file %s has format version %d, but this release of nodeward reads only version %d",
			name, file.Format, format)
	}
	return file.Data, nil
}
