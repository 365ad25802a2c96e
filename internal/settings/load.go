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
		return Settings{}, fmt.Errorf("read the settings: %w; mount the chart's ConfigMap there, or omit --settings", err)
	}
	s, err := Parse(data)
	if err != nil {
		return Settings{}, fmt.Errorf("settings in %s: %w", path, err)
	}
	return s, nil
}

// Parse lays YAML or JSON over the defaults.
func Parse(data []byte) (Settings, error) {
	// By way of JSON, since the YAML library would turn 010 into the text "8" where text is meant.
	document, err := yaml.YAMLToJSONStrict(data)
	if err != nil {
		return Settings{}, fmt.Errorf("%w; correct the file", err)
	}
	// An emptied file must not turn another driver's sidecar into Fluid's.
	if string(document) == "null" {
		return Settings{}, errors.New("the file is empty: restore the chart's ConfigMap with `helm upgrade`, or write {} for Fluid's defaults")
	}
	s, decoder := Default(), json.NewDecoder(bytes.NewReader(document))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		return Settings{}, fmt.Errorf("%w; correct the file, with quotes where text is meant, or upgrade the image if the chart is newer", err)
	}
	return s, s.validate()
}

func (s Settings) validate() error {
	owned := s.Driver.Labels
	switch {
	case s.Driver.Name == "":
		return errors.New("driver.name is empty: set it to the CSI driver's name")
	case len(owned.Prefixes)+len(owned.Keys) == 0:
		return errors.New("driver.labels owns no label: list a prefix or a key")
	case len(owned.Values) == 0:
		return errors.New("driver.labels.values is empty: list the value that staging sets")
	case owned.Owns(ProofLabel) || slices.Contains(owned.Prefixes, ""):
		return fmt.Errorf("driver.labels covers %s, which the proof needs to be forbidden: use a longer prefix", ProofLabel)
	case s.Proof.Interval.Duration < time.Second:
		return fmt.Errorf("proof.interval is %s: use 1s or more", s.Proof.Interval.Duration)
	}
	for i, pool := range s.Restrictions.Pools {
		for key := range pool.NodeSelector {
			if owned.Owns(key) {
				return fmt.Errorf("restrictions.pools[%d] selects on the owned label %s, so the driver could choose its pool: select on another", i, key)
			}
		}
	}
	return nil
}
