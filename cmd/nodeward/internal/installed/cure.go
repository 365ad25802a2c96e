package installed

import (
	"fmt"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// needsNoQuoting matches text that has no special meaning to a shell.
var needsNoQuoting = regexp.MustCompile(`^[-\w.]+$`)

// Restore says how to undo edits of the release's objects. The objects must be replaced whole, because Helm 3's merge
// keeps an added field, and Helm 4's server-side apply stops at an edited field. If Helm can do that, the text ends
// with the command in backticks.
func (r Release) Restore() string {
	name := r.metadata.Annotations["meta.helm.sh/release-name"]
	namespace := r.metadata.Annotations["meta.helm.sh/release-namespace"]
	_, byFlux := r.metadata.Labels["helm.toolkit.fluxcd.io/name"]
	if byFlux || !r.TopChart || !needsNoQuoting.MatchString(name) || !needsNoQuoting.MatchString(namespace) {
		return "Replace the release's objects with those in your manifests, as `kubectl replace` does, " +
			"and create any that are missing."
	}
	force := "--force"
	if slices.ContainsFunc(r.metadata.ManagedFields, func(m metav1.ManagedFieldsEntry) bool {
		return m.Manager == "helm" && m.Operation == metav1.ManagedFieldsOperationApply
	}) {
		force = "--force-replace --server-side=false"
	}
	return fmt.Sprintf("Restore the release's objects. With your chart as CHART and your values file as FILE, run: "+
		"`helm upgrade %s CHART --namespace %s --reset-values --values FILE %s`", name, namespace, force)
}
