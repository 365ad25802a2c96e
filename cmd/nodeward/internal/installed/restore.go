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
	name := r.metadata.Annotations[helmNameAnnotation]
	namespace := r.metadata.Annotations[helmNamespaceAnnotation]
	_, isManagedByFlux := r.metadata.Labels["helm.toolkit.fluxcd.io/name"]
	// The annotations are empty unless Helm installed the release. They must also be safe to paste into a shell.
	hasHelmName := needsNoQuoting.MatchString(name) && needsNoQuoting.MatchString(namespace)
	if isManagedByFlux || !r.TopChart || !hasHelmName {
		return "Replace the release's objects with those in your manifests, as `kubectl replace` does, " +
			"and create any that are missing."
	}
	force := "--force"
	if slices.ContainsFunc(r.metadata.ManagedFields, isAppliedByHelm4) {
		force = "--force-replace --server-side=false"
	}
	return fmt.Sprintf("Restore the release's objects. With your chart as CHART and your values file as FILE, run: "+
		"`helm upgrade %s CHART --namespace %s --reset-values --values FILE %s`", name, namespace, force)
}

// isAppliedByHelm4 relies on the fact that Helm 3 never uses server-side apply.
func isAppliedByHelm4(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == "helm" && entry.Operation == metav1.ManagedFieldsOperationApply
}
