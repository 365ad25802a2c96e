// Package chart gives access to the Helm chart that is embedded in the binary: its policies, profiles and defaults.
// It also has the Go types for the parts of the chart's values that several commands read.
package chart

import (
	"errors"
	"io/fs"

	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/manifests"
)

// Chart is the chart that this command was built with.
type Chart struct {
	AppVersion string
	// Enforcing and Auditing restrict what service accounts do to Nodes. Kubelets restricts what kubelets do to them.
	Enforcing, Auditing, Kubelets Policy
	// These policies restrict what agents do to objects other than Nodes.
	Objects, PodDeletion, ObjectsAuditing Policy
	Profiles                              Profiles
}

// Load reads the embedded files.
func Load() (Chart, error) {
	var metadata struct{ AppVersion string }
	if err := readYAML("chart/Chart.yaml", &metadata); err != nil {
		return Chart{}, err
	}
	var index struct{ Enforce, Audit, Objects, PodDeletion, ObjectsAudit, Kubelets policyDefinition }
	if err := readYAML("chart/files/policy/index.yaml", &index); err != nil {
		return Chart{}, err
	}
	profiles, err := loadProfiles()
	if err != nil {
		return Chart{}, err
	}
	c := Chart{AppVersion: metadata.AppVersion, Profiles: profiles}
	err = errors.Join(
		index.Enforce.load(&c.Enforcing),
		index.Audit.load(&c.Auditing),
		index.Objects.load(&c.Objects),
		index.PodDeletion.load(&c.PodDeletion),
		index.ObjectsAudit.load(&c.ObjectsAuditing),
		index.Kubelets.load(&c.Kubelets),
	)
	return c, err
}

// DefaultValues returns the text of the chart's values.yaml.
func DefaultValues() ([]byte, error) { return fs.ReadFile(manifests.FS(), "chart/values.yaml") }

func readYAML[T any](path string, into *T) error {
	data, err := fs.ReadFile(manifests.FS(), path)
	if err != nil {
		return err
	}
	return yaml.Unmarshal(data, into)
}
