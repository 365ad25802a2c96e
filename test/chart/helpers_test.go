// Package chart tests what the chart renders, and the commands that work on manifests. It needs no cluster.
package chart

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// These are the versions of Helm that the tests can ask for. anyHelm is the one that test/tool chooses.
const (
	anyHelm = ""
	helm3   = "3.19.0"
	helm4   = "4.2.0"
)

// recordedValues matches the annotation in which the chart records its values.
var recordedValues = regexp.MustCompile(`(?m)^ *nodeward.io/values: .*\n`)

// helmTemplate renders a chart as the release r in the namespace ns. It leaves out the record of the values, so that
// two sets of values that mean the same give the same text.
func helmTemplate(t *testing.T, helm, chart string, flags ...string) (string, error) {
	args := append([]string{"template", "r", chart, "-n", "ns", "--kube-version", "1.30.0"}, flags...)
	out, err := rig.Output(exec.Command(rig.Tool(t, "helm", helm), args...))
	return recordedValues.ReplaceAllString(out, ""), err
}

// renderText returns the manifests of nodeward's chart.
func renderText(t *testing.T, flags ...string) string {
	t.Helper()
	return rig.Must(helmTemplate(t, anyHelm, rig.Chart(t), flags...))(t)
}

// render returns the objects of nodeward's chart.
func render(t *testing.T, flags ...string) []object {
	t.Helper()
	return parse(t, renderText(t, flags...))
}

// requireRefused checks that the chart fails with an error that contains the text.
func requireRefused(t *testing.T, wantError string, flags ...string) {
	t.Helper()
	_, err := helmTemplate(t, anyHelm, rig.Chart(t), flags...)
	require.ErrorContains(t, err, wantError)
}

// badValues are values that the chart must refuse, with a part of the error.
type badValues struct{ values, wantError string }

func requireAllRefused(t *testing.T, helm string, cases []badValues) {
	t.Helper()
	for _, c := range cases {
		_, err := helmTemplate(t, helm, rig.Chart(t), valuesFlag(t, c.values))
		require.ErrorContains(t, err, c.wantError, c.values)
	}
}

// valuesFlag writes the values to a file, and returns the flag that gives that file to helm or to nodeward.
func valuesFlag(t *testing.T, values string) string {
	file := filepath.Join(t.TempDir(), "values.yaml")
	rig.Replace(t, file, []byte(values))
	return "--values=" + file
}

func readFile(t *testing.T, pathInRepository string) string {
	return string(rig.Must(os.ReadFile(rig.Root(t, pathInRepository)))(t))
}

// object is one document of the manifests.
type object struct {
	metav1.PartialObjectMetadata
	text []byte
}

func (o object) isPolicyOrBinding() bool {
	return strings.HasPrefix(o.Kind, "ValidatingAdmissionPolicy")
}

func parse(t *testing.T, manifests string) (objects []object) {
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		o := object{text: []byte(strings.TrimSpace(document))}
		require.NoError(t, yaml.Unmarshal(o.text, &o.PartialObjectMetadata))
		if o.Kind != "" {
			objects = append(objects, o)
		}
	}
	return objects
}

// ofKind decodes the objects of this kind.
func ofKind[T any](t *testing.T, objects []object, kind string) (typed []T) {
	for _, o := range objects {
		if o.Kind == kind {
			var value T
			require.NoError(t, yaml.UnmarshalStrict(o.text, &value))
			typed = append(typed, value)
		}
	}
	return typed
}

func policiesOf(t *testing.T, objects []object) []admissionv1.ValidatingAdmissionPolicy {
	return ofKind[admissionv1.ValidatingAdmissionPolicy](t, objects, "ValidatingAdmissionPolicy")
}

func bindingsOf(t *testing.T, objects []object) []admissionv1.ValidatingAdmissionPolicyBinding {
	return ofKind[admissionv1.ValidatingAdmissionPolicyBinding](t, objects, "ValidatingAdmissionPolicyBinding")
}

func bindingNames(t *testing.T, objects []object) (names []string) {
	for _, binding := range bindingsOf(t, objects) {
		names = append(names, binding.Name)
	}
	return names
}

// daemonSetIn returns the first DaemonSet of the manifests.
func daemonSetIn(t *testing.T, manifests string) appsv1.DaemonSet {
	return ofKind[appsv1.DaemonSet](t, parse(t, manifests), "DaemonSet")[0]
}

// podIn returns the pod of the first DaemonSet of the manifests.
func podIn(t *testing.T, manifests string) corev1.PodSpec {
	return daemonSetIn(t, manifests).Spec.Template.Spec
}

// settingsOf returns the text of the sidecar's settings file.
func settingsOf(t *testing.T, objects []object) []byte {
	return []byte(ofKind[corev1.ConfigMap](t, objects, "ConfigMap")[0].Data["settings.yaml"])
}

// scanner runs `nodeward scan` on manifests.
type scanner struct{ binary string }

func newScanner(t *testing.T) scanner { return scanner{binary: rig.Nodeward(t, false)} }

// scanResult is what one scan has printed. err is not nil if its exit code was not zero.
type scanResult struct {
	stdout, stderr string
	err            error
}

func (s scanner) scan(manifests string, args ...string) scanResult {
	var stderr strings.Builder
	command := exec.Command(s.binary, append([]string{"scan", "-f", "-"}, args...)...)
	command.Stdin = strings.NewReader(manifests)
	command.Stderr = &stderr
	stdout, err := command.Output()
	return scanResult{stdout: string(stdout), stderr: stderr.String(), err: err}
}

// draft runs `scan -o values`.
func (s scanner) draft(manifests string, flags ...string) scanResult {
	return s.scan(manifests, append([]string{"-o", "values"}, flags...)...)
}

// daemonSetWithRole returns a DaemonSet in the namespace tools, and a ClusterRole for its service account. All the
// objects have the same name. The rules are the items of a YAML list.
func daemonSetWithRole(name, image string, rules ...string) string {
	return fmt.Sprintf(`
---
kind: DaemonSet
metadata: {name: %[1]s, namespace: tools}
spec: {template: {spec: {serviceAccountName: %[1]s, containers: [{image: %[2]s}]}}}
---
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {name: %[1]s}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: tools}]
---
kind: ClusterRole
metadata: {name: %[1]s}
rules: [%[3]s]
`, name, image, strings.Join(rules, ", "))
}

// ruleFor returns an RBAC rule as YAML. It takes a resource in the form RESOURCE[.GROUP][/SUBRESOURCE].
func ruleFor(resource, verbs string) string {
	nameAndGroup, subresource, _ := strings.Cut(resource, "/")
	name, group, _ := strings.Cut(nameAndGroup, ".")
	return fmt.Sprintf("{apiGroups: [%q], resources: [%q], verbs: [%s]}",
		group, strings.TrimSuffix(name+"/"+subresource, "/"), verbs)
}
