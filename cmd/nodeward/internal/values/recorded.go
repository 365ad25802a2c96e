package values

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

// FromRecord returns a file with the values that a release has recorded on its policy, in JSON. The record includes
// the chart's defaults, and the file leaves those out. The values are put under the key, unless that is TopLevel.
func FromRecord(record, key string) (*File, error) {
	text, err := withoutDefaults([]byte(record))
	if err != nil {
		return nil, fmt.Errorf("cannot read the values that the release has recorded on its policy: %w", err)
	}
	if key != TopLevel {
		for _, name := range slices.Backward(strings.Split(key, ".")) {
			text = fmt.Appendf(nil, "{%s: %s}", toJSON(name), text)
		}
	}
	if text, err = yaml.JSONToYAML(text); err != nil {
		return nil, err
	}
	return Parse(text, Location{Chosen: key})
}

func withoutDefaults(record []byte) ([]byte, error) {
	defaults, err := chart.DefaultValues()
	if err != nil {
		return nil, err
	}
	if defaults, err = yaml.YAMLToJSON(defaults); err != nil {
		return nil, err
	}
	patch, err := jsonpatch.CreateMergePatch(defaults, record)
	if err != nil {
		return nil, err
	}
	// A default that the record lacks is null in the patch, because the user must have unset it. But the chart
	// 0.2.0 did not have this value at all.
	var given map[string]json.RawMessage
	if err := json.Unmarshal(patch, &given); err != nil {
		return nil, err
	}
	if string(given["scheduledScan"]) == "null" {
		delete(given, "scheduledScan")
	}
	return json.Marshal(given)
}
