package installed

import (
	"fmt"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// needsNoQuoting holds for text that a shell would not read as more.
var needsNoQuoting = regexp.MustCompile(`^[-\w.]+$`)

// Restore says how to undo edits of the release's objects. They are replaced whole, since
// Helm 3's merge keeps an added field, and Helm 4's apply stops at an edited one.
func (r Release) Restore() string {
	name, namespace := r.metadata.Annotations["meta.helm.sh/release-name"], r.metadata.Annotations["meta.helm.sh/release-namespace"]
	_, byFlux := r.metadata.Labels["helm.toolkit.fluxcd.io/name"]
	if byFlux || !r.TopChart || !needsNoQuoting.MatchString(name) || !needsNoQuoting.MatchString(namespace) {
		return "replace the release's objects with those of your manifests, as `kubectl replace` does, and create any that are missing"
	}
	force := "--force"
	if slices.ContainsFunc(r.metadata.ManagedFields, func(m metav1.ManagedFieldsEntry) bool {
		return m.Manager == "helm" && m.Operation == metav1.ManagedFieldsOperationApply
	}) {
		force = "--force-replace --server-side=false"
	}
	return fmt.Sprintf("run `helm upgrade %s CHART --namespace %s --reset-values --values FILE %s`, with your chart and your values", name, namespace, force)
}
