package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"sigs.k8s.io/yaml"
)

func load(path string) (Settings, error) {
	if path == "" {
		return Default(), nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return Settings{}, fmt.Errorf(
			"cannot read the settings file (%w). Mount the chart's ConfigMap at that path, or omit --settings", err)
	}
	s, err := Parse(data)
	if err != nil {
		return Settings{}, fmt.Errorf("the settings file %s is not valid: %w", path, err)
	}
	return s, nil
}

// Parse reads settings from YAML or JSON. A field that is left out keeps its default.
func Parse(data []byte) (Settings, error) {
	// Convert to JSON first. Decoding YAML directly into a string field would silently turn 010 into "8".
	document, err := yaml.YAMLToJSONStrict(data)
	if err != nil {
		return Settings{}, fmt.Errorf("%w. Correct the YAML syntax", err)
	}
	// Refuse an empty file, so that a sidecar for another driver does not switch to Fluid's defaults by accident.
	if string(document) == "null" {
		return Settings{}, errors.New("the file is empty. Restore the chart's ConfigMap with `helm upgrade`, " +
			"or write {} to use the defaults for Fluid")
	}
	s := Default()
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		return Settings{}, fmt.Errorf("%w. Correct the file, and put quotes around text that looks like a number or "+
			"a boolean. If the chart is newer than nodeward's image, upgrade the image", err)
	}
	return s, s.validate()
}

func (s Settings) validate() error {
	owned := s.Driver.Labels
	switch {
	case s.Driver.Name == "":
		return errors.New("driver.name is empty. Set it to the CSI driver's name")
	case len(owned.Prefixes)+len(owned.Keys) == 0:
		return errors.New(
			"driver.labels lists no label. Add a prefix to driver.labels.prefixes, or a key to driver.labels.keys")
	case len(owned.Values) == 0:
		return errors.New("driver.labels.values is empty. List the value that a label gets when its volume is staged")
	case owned.Owns(SelfTestLabel) || slices.Contains(owned.Prefixes, ""):
		return fmt.Errorf("driver.labels includes %s, but the policy self-test needs that label to be forbidden. "+
			"Use a longer prefix, or remove that key", SelfTestLabel)
	case s.Proof.Interval.Duration < time.Second:
		return fmt.Errorf("proof.interval is %s, which is too short. Set it to 1s or more", s.Proof.Interval.Duration)
	}
	for i, pool := range s.Restrictions.Pools {
		for key := range pool.NodeSelector {
			if owned.Owns(key) {
				return fmt.Errorf("restrictions.pools[%d] selects Nodes by the label %s. "+
					"The CSI driver may set that label, so it could choose its pool. Select Nodes by another label",
					i, key)
			}
		}
	}
	return nil
}
