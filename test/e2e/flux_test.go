//go:build e2e

package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// flux runs the real helm-controller. The test does the work of Git, kustomize-controller and source-controller.
type flux struct {
	*site
	charts *httptest.Server
}

type helmRelease struct{ namespace, name, chart string }

// commit merges a change into the spec, and waits for the release.
func (f flux) commit(t *testing.T, r helmRelease, spec string) {
	t.Helper()
	f.Kubectl(t, "", "patch", "helmrelease", r.name, "-n", r.namespace, "--type=merge", "--patch", `{"spec":`+string(rig.Must(yaml.YAMLToJSON([]byte(spec)))(t))+`}`)
	f.await(t, r)
}

func (f flux) await(t *testing.T, r helmRelease) {
	t.Helper()
	rig.Await(t, "HelmRelease "+r.name, func() error {
		var release struct {
			Metadata struct{ Generation int }
			Status   struct {
				Conditions []struct {
					Type, Status, Message string
					ObservedGeneration    int
				}
			}
		}
		require.NoError(t, json.Unmarshal([]byte(f.Kubectl(t, "", "get", "helmrelease", r.name, "-n", r.namespace, "-o", "json")), &release))
		for _, c := range release.Status.Conditions {
			if c.Type == "Ready" && c.Status == "True" && c.ObservedGeneration == release.Metadata.Generation {
				return nil
			}
		}
		return fmt.Errorf("%v", release.Status.Conditions)
	})
}

// serveChart answers the HelmChart that helm-controller has asked for.
func (f flux) serveChart(t *testing.T, r helmRelease) {
	name := r.namespace + "-" + r.name
	f.Kubectl(t, "", "wait", "helmchart", name, "-n", r.namespace, "--for=create", "--timeout=3m")
	_, archive, _ := strings.Cut(strings.TrimSpace(f.run(t, "helm package "+r.chart+" --destination "+f.workDir)), "saved it to: ")
	f.Kubectl(t, "", "patch", "helmchart", name, "-n", r.namespace, "--subresource=status", "--type=merge", "--patch", fmt.Sprintf(
		`{"status":{"observedGeneration":1,"artifact":{"url":"%s/%s","path":"chart","revision":"1","digest":"sha256:%x","lastUpdateTime":"2026-01-01T00:00:00Z"}}}`,
		f.charts.URL, filepath.Base(archive), sha256.Sum256(rig.Must(os.ReadFile(archive))(t))))
	f.await(t, r)
}

// TestFlux makes the commits of docs/gitops.md, while a pod reads.
func TestFlux(t *testing.T) {
	controller, crds := os.Getenv("NODEWARD_FLUX_HELM_CONTROLLER"), os.Getenv("NODEWARD_GITOPS_CRDS")
	if controller == "" || crds == "" {
		t.Skip("CONTRIBUTING.md names the variables that take Flux's helm-controller and CRDs")
	}
	s := site{}.start(t)
	s.Kubectl(t, "", "create", "--filename", crds)
	s.Kubectl(t, "", "wait", "crds", "--all", "--for=condition=Established")
	rig.Start(t, filepath.Join(s.Dir, "helm-controller.log"), s.Command(controller, "--metrics-addr=0", "--health-addr=0", "--requeue-dependency=1s"))
	f := flux{s, httptest.NewServer(http.FileServer(http.Dir(s.workDir)))}
	defer f.charts.Close()
	nodeward, fluid := helmRelease{"nodeward-system", "nodeward", "manifests/chart"}, helmRelease{"default", "fluid", driverChart()}

	// Fluid as it is before the move, with its own rights on Nodes.
	s.installDriver(t, "--set csi.useNodeAuthorization=false")
	before := s.run(t, "helm get values fluid --output json")
	example := s.Kubectl(t, "", "create", "--filename", rig.Root(t, "manifests/examples/flux/fluid.yaml"), "--dry-run=client", "--output", `jsonpath={.spec.values}`)
	s.run(t, `kubectl create --filename manifests/examples/flux/fluid.yaml`)
	s.Kubectl(t, "", "patch", "helmrelease", "fluid", "--type=json", "--patch", `[{"op":"replace","path":"/spec/values","value":`+before+`}]`)
	r := s.newReader(t, s.newDataset(t)).requireReading(t)
	works := func(t *testing.T) {
		s.awaitDriver(t)
		s.requireMounts(t)
		r.requireReading(t)
	}

	step(t, "the policy", func(t *testing.T) {
		s.run(t, `sed "s|registry.example.com/nodeward|$IMAGE_REPOSITORY|" manifests/examples/flux/nodeward.yaml | kubectl create --filename -`)
		f.serveChart(t, nodeward)
		s.run(t, "nodeward check --policy --wait 1m")
	})
	step(t, "an incident, while no sidecar is ready", func(t *testing.T) {
		agent := rig.Account{Namespace: "kube-system", Name: "ebs-csi-node-sa"}
		s.CreateAccount(t, agent)
		s.Grant(t, agent, []string{"nodes"}, "patch")
		thief := rig.Client(t, s.WithToken(s.Token(t, agent, "elsewhere")))
		theft := func() error { return rig.PatchLabels(t, thief, nodeName, rig.Set("stolen"), rig.DryRun()) }
		f.commit(t, nodeward, "values: {agents: {ebs: {action: enforce}}}")
		rig.Until(t, "a denial", func() bool { _, denied := policy.DenialOf(theft()); return denied })
		f.commit(t, nodeward, "values: {auditOnly: true}")
		rig.Await(t, "the agent to be let go", theft)
		f.commit(t, nodeward, "values: {auditOnly: null, agents: null}")
	})
	step(t, "the rights", func(t *testing.T) {
		f.commit(t, nodeward, "values: {rbac: {nodeAccess: true}, driver: {transitionalGrant: true}}")
		f.serveChart(t, fluid)
	})
	step(t, "to daemonset", func(t *testing.T) {
		f.commit(t, fluid, "values: "+example)
		f.commit(t, nodeward, "values: {driver: {transitionalGrant: false}}")
		works(t)
		s.awaitCheck(t)
	})
	step(t, "a deleted binding comes back", func(t *testing.T) {
		s.run(t, "kubectl delete validatingadmissionpolicybinding nodeward")
		s.run(t, "kubectl annotate helmrelease nodeward -n nodeward-system reconcile.fluxcd.io/requestedAt=now")
		s.run(t, "nodeward check --policy --wait 2m")
	})
	step(t, "by way of policyOnly to sidecar, with a certDir of its own", func(t *testing.T) {
		f.commit(t, fluid, "values: "+before)
		f.commit(t, fluid, "values: {csi: {kubelet: {kubeConfigFile: null, certDir: null}}}")
		f.commit(t, nodeward, "values: {mode: policyOnly}")
		f.commit(t, nodeward, "values: {mode: sidecar}")
		const values = "values: {csi: {useNodeAuthorization: true, kubelet: {certDir: /etc/kubernetes/pki}}}\n"
		s.run(t, "helm get values fluid --output yaml | sed 's/useNodeAuthorization: false/useNodeAuthorization: true/; s|^    rootDir|    certDir: /etc/kubernetes/pki\\n&|' >my-values.yaml")
		s.follow(t, "print-patch")
		patches := rig.Must(yaml.YAMLToJSON([]byte(s.run(t, "cat patches.yaml"))))(t)
		require.Contains(t, string(patches), "/etc/kubernetes/pki")
		f.commit(t, fluid, values+"postRenderers: [{kustomize: "+string(patches)+"}]")
		works(t)
		s.awaitCheck(t)
	})
}
