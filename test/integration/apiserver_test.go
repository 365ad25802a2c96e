package integration

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// bystanderPolicy returns a policy that has many variables, and that denies every ConfigMap with this message.
func bystanderPolicy(message string) string {
	var variables []string
	for _, name := range rig.Keys("v", 300) {
		variables = append(variables, fmt.Sprintf(`{name: %s, expression: "1"}`, name))
	}
	return fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: bystander}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
  validations: [{expression: "false", message: %s}]
  variables: [%s]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: bystander}
spec: {policyName: bystander, validationActions: [Deny]}
`, message, strings.Join(variables, ", "))
}

// Before 1.34, compiling any policy's variables can crash an API server that is evaluating another's.
func TestTheAPIServerSurvivesAnotherPolicyChangingUnderLoad(t *testing.T) {
	own := rig.StartCluster(t, rig.Options{NoAudit: true})
	node := own.NewNode(t, nil)
	release := own.Install(t, "restrictions: {confineKubelets: true}")

	writing, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for _, client := range []kubernetes.Interface{release.Bearer(t, node), rig.Client(t, own.AsKubelet(t, node))} {
		for range 2 {
			writers.Go(func() {
				for writing.Err() == nil {
					// The API server evaluates the policies whether it admits the request or not.
					_ = rig.PatchLabels(t, client, node, rig.Set("fluid.io/f-a"), rig.DryRun())
				}
			})
		}
	}

	for _, version := range rig.Keys("version-", 8) {
		own.Kubectl(t, bystanderPolicy(version), "apply", "--server-side", "--validate=false", "-f", "-")
		own.APIServer.AwaitUp(t, version+" to be in force", func() error {
			configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
			dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
			_, err := own.CoreV1().ConfigMaps("default").Create(t.Context(), configMap, dryRun)
			if !strings.HasSuffix(fmt.Sprint(err), version) {
				return fmt.Errorf("a ConfigMap got: %w", err)
			}
			return nil
		})
	}
}
