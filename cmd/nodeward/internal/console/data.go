package console

import (
	"encoding/json"
	"io"

	yaml "go.yaml.in/yaml/v3"
)

// PrintJSON writes the value as indented JSON.
func PrintJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// PrintYAML writes the value as YAML, with the comments of any yaml.Node in it.
func PrintYAML[T any](out io.Writer, value T) error {
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return encoder.Close()
}
