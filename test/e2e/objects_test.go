//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"text/template"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// render fills in placeholders such as {{.name}}. A placeholder that has no value fails the test.
func render(t *testing.T, text string, values map[string]string) string {
	t.Helper()
	parsed := rig.Must(template.New("manifest").Option("missingkey=error").Parse(text))(t)
	var rendered strings.Builder
	require.NoError(t, parsed.Execute(&rendered, values))
	return rendered.String()
}

// toJSON converts YAML to JSON, so that a test can write a patch in the form that is easier to read.
func toJSON(t *testing.T, text string) string {
	t.Helper()
	return string(rig.Must(yaml.YAMLToJSON([]byte(text)))(t))
}

// createObjects creates the objects of a YAML manifest, as the cluster's administrator.
func (s *site) createObjects(t *testing.T, manifest string) {
	t.Helper()
	s.Kubectl(t, manifest, "create", "-f", "-")
}

// installCRDs creates the CustomResourceDefinitions in a directory, and waits until the API server serves them.
func (s *site) installCRDs(t *testing.T, dir string) {
	t.Helper()
	s.Kubectl(t, "", "create", "-f", dir)
	s.Kubectl(t, "", "wait", "--for=condition=Established", "--all", "crd")
}
