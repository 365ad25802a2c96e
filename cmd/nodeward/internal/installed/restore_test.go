package installed

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestRestore(t *testing.T) {
	const (
		upgrade   = "`helm upgrade fluid CHART --namespace storage --reset-values --values FILE "
		noCommand = "as `kubectl replace` does"
	)
	for name, test := range map[string]struct {
		change func(*Release)
		want   string
	}{
		"Helm 3": {
			change: func(*Release) {},
			want:   upgrade + "--force`",
		},
		"Helm 4": {
			change: func(r *Release) {
				r.metadata.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "helm", Operation: "Apply"}}
			},
			want: upgrade + "--force-replace --server-side=false`",
		},
		"Flux": {
			change: func(r *Release) { r.metadata.Labels = map[string]string{"helm.toolkit.fluxcd.io/name": "fluid"} },
			want:   noCommand,
		},
		"a subchart": {
			change: func(r *Release) { r.TopChart = false },
			want:   noCommand,
		},
		"plain manifests": {
			change: func(r *Release) { r.metadata.Annotations = nil },
			want:   noCommand,
		},
		"a name that a shell would interpret": {
			change: func(r *Release) { r.metadata.Annotations[helmNameAnnotation] = "a; b" },
			want:   noCommand,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := release("storage", "fluid")
			r.TopChart = true
			r.metadata.Annotations = map[string]string{helmNameAnnotation: "fluid", helmNamespaceAnnotation: "storage"}
			test.change(&r)
			require.Contains(t, r.Restore(), test.want)
		})
	}
}
