//go:build e2e

package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// fluxTest is a site that runs Flux's real helm-controller. The test itself does the work of Git, kustomize-controller
// and source-controller.
type fluxTest struct {
	*site
	// chartServer serves the files in workDir, where the test packages the charts.
	chartServer *httptest.Server

	nodeward helmRelease
	fluid    helmRelease
	// fluidValuesBefore has Fluid's values from before the migration, as JSON.
	fluidValuesBefore string
	// fluidValuesAfter has Fluid's values from the example HelmRelease, as JSON. They point Fluid at nodeward.
	fluidValuesAfter string

	// longRunning is a reader that no commit may interrupt.
	longRunning reader
}

// helmRelease identifies one of Flux's HelmRelease objects.
type helmRelease struct {
	namespace string
	name      string
	// chartDir is the directory of the chart that the release installs.
	chartDir string
}

// TestFlux makes the commits that docs/gitops.md describes, while a pod reads from a volume.
func TestFlux(t *testing.T) {
	controller := os.Getenv("NODEWARD_FLUX_HELM_CONTROLLER")
	crds := os.Getenv("NODEWARD_GITOPS_CRDS")
	if controller == "" || crds == "" {
		t.Skip("CONTRIBUTING.md lists the variables that take Flux's helm-controller and CRDs")
	}
	s := site{}.start(t)
	s.installCRDs(t, crds)
	helmController := s.Command(controller, "--metrics-addr=0", "--health-addr=0", "--requeue-dependency=1s")
	rig.Start(t, filepath.Join(s.Dir, "helm-controller.log"), helmController)

	f := &fluxTest{
		site:        s,
		chartServer: httptest.NewServer(http.FileServer(http.Dir(s.workDir))),
		nodeward:    helmRelease{namespace: "nodeward-system", name: "nodeward", chartDir: "manifests/chart"},
		fluid:       helmRelease{namespace: "default", name: "fluid", chartDir: driverChart()},
	}
	defer f.chartServer.Close()
	f.installFluidWithoutNodeward(t)
	f.longRunning = s.newReader(t, s.newDataset(t)).requireReading(t)

	step(t, "install the policy", f.installPolicy)
	step(t, "turn enforcement on and off while no sidecar is ready", f.toggleEnforcement)
	step(t, "grant the RBAC permissions", f.grantPermissions)
	step(t, "migrate to daemonset", f.migrateToDaemonSet)
	step(t, "Flux restores a deleted binding", f.deletePolicyBinding)
	step(t, "change to sidecar by way of policyOnly, with a custom certDir", f.changeToSidecar)
}

// installFluidWithoutNodeward installs Fluid as it is before the migration, with its own RBAC permission on Nodes.
// It then creates the example HelmRelease for Fluid, but with the values that are installed.
func (f *fluxTest) installFluidWithoutNodeward(t *testing.T) {
	f.installDriver(t, withOwnPermission)
	f.fluidValuesBefore = f.run(t, "helm get values fluid --output json")

	example := rig.Root(t, "manifests/examples/flux/fluid.yaml")
	f.fluidValuesAfter = f.Kubectl(t, "", "create", "--filename", example,
		"--dry-run=client", "--output", "jsonpath={.spec.values}")
	f.Kubectl(t, "", "create", "--filename", example)
	replaceValues := `[{"op":"replace","path":"/spec/values","value":` + f.fluidValuesBefore + `}]`
	f.Kubectl(t, "", "patch", "helmrelease", "fluid", "--type=json", "--patch", replaceValues)
}

func (f *fluxTest) installPolicy(t *testing.T) {
	f.run(t, `sed "s|registry.example.com/nodeward|$IMAGE_REPOSITORY|" manifests/examples/flux/nodeward.yaml |
		kubectl create --filename -`)
	f.publishChart(t, f.nodeward)
	f.run(t, "nodeward check --policy --wait 1m")
}

// toggleEnforcement checks that an operator can respond to an incident even if nodeward's pods are not ready.
func (f *fluxTest) toggleEnforcement(t *testing.T) {
	agent := rig.Account{Namespace: "kube-system", Name: "ebs-csi-node-sa"}
	f.CreateAccount(t, agent)
	f.Grant(t, agent, []string{"nodes"}, "patch")
	thief := rig.Client(t, f.WithToken(f.Token(t, agent, "elsewhere")))
	labelOtherNode := func() error { return rig.PatchLabels(t, thief, nodeName, rig.Set("stolen"), rig.DryRun()) }

	f.commit(t, f.nodeward, "values: {agents: {ebs: {action: enforce}}}")
	rig.Await(t, "the policy to deny the agent's patch", func() error {
		err := labelOtherNode()
		if err == nil {
			return errors.New("the patch was admitted")
		}
		if _, isDenial := policy.DenialOf(err); !isDenial {
			return fmt.Errorf("the patch failed for another reason: %w", err)
		}
		return nil
	})

	f.commit(t, f.nodeward, "values: {auditOnly: true}")
	rig.Await(t, "the policy to admit the agent's patch again", labelOtherNode)
	f.commit(t, f.nodeward, "values: {auditOnly: null, agents: null}")
}

func (f *fluxTest) grantPermissions(t *testing.T) {
	f.commit(t, f.nodeward, "values: {rbac: {nodeAccess: true}, driver: {transitionalGrant: true}}")
	f.publishChart(t, f.fluid)
}

func (f *fluxTest) migrateToDaemonSet(t *testing.T) {
	f.commit(t, f.fluid, "values: "+f.fluidValuesAfter)
	f.commit(t, f.nodeward, "values: {driver: {transitionalGrant: false}}")
	f.requireInstallationWorks(t)
}

func (f *fluxTest) deletePolicyBinding(t *testing.T) {
	f.run(t, "kubectl delete validatingadmissionpolicybinding nodeward")
	f.run(t, "kubectl annotate helmrelease nodeward -n nodeward-system reconcile.fluxcd.io/requestedAt=now")
	f.run(t, "nodeward check --policy --wait 2m")
}

// sidecarModeSpec is a change to Fluid's HelmRelease. It sets the two values that writeSidecarModeValues edits, and
// adds the patches that inject the sidecar.
const sidecarModeSpec = `
values:
  csi:
    useNodeAuthorization: true
    kubelet:
      certDir: /etc/kubernetes/pki
postRenderers:
  - kustomize: {{.patches}}
`

// writeSidecarModeValues is a script that writes my-values.yaml, from which the manual's command prints the patches.
// It takes Fluid's installed values, turns useNodeAuthorization on, and inserts certDir above rootDir.
const writeSidecarModeValues = `
helm get values fluid --output yaml |
	sed -e 's/useNodeAuthorization: false/useNodeAuthorization: true/' \
		-e 's|^    rootDir|    certDir: /etc/kubernetes/pki\n&|' >my-values.yaml`

func (f *fluxTest) changeToSidecar(t *testing.T) {
	// A commit merges values, so going back to the earlier ones takes a second commit that removes the newer keys.
	f.commit(t, f.fluid, "values: "+f.fluidValuesBefore)
	f.commit(t, f.fluid, "values: {csi: {kubelet: {kubeConfigFile: null, certDir: null}}}")
	f.commit(t, f.nodeward, "values: {mode: policyOnly}")
	f.commit(t, f.nodeward, "values: {mode: sidecar}")

	f.run(t, writeSidecarModeValues)
	f.followManual(t, "print-patch")
	patches := toJSON(t, f.run(t, "cat patches.yaml"))
	require.Contains(t, patches, "/etc/kubernetes/pki")
	f.commit(t, f.fluid, render(t, sidecarModeSpec, map[string]string{"patches": patches}))
	f.requireInstallationWorks(t)
}

func (f *fluxTest) requireInstallationWorks(t *testing.T) {
	f.awaitDriver(t)
	f.requireVolumesWork(t, f.longRunning)
	f.awaitCheck(t)
}

// commit stands in for a commit to Git. It merges YAML into the HelmRelease's spec, and waits for Flux to apply it.
func (f *fluxTest) commit(t *testing.T, release helmRelease, spec string) {
	t.Helper()
	patch := `{"spec":` + toJSON(t, spec) + `}`
	f.Kubectl(t, "", "patch", "helmrelease", release.name, "-n", release.namespace, "--type=merge", "--patch", patch)
	f.awaitReconciled(t, release)
}

// awaitReconciled waits until the HelmRelease is ready with its latest spec.
func (f *fluxTest) awaitReconciled(t *testing.T, release helmRelease) {
	t.Helper()
	rig.Await(t, "the HelmRelease "+release.name+" to be ready", func() error {
		var object struct {
			Metadata struct{ Generation int }
			Status   struct {
				Conditions []struct {
					Type, Status, Message string
					ObservedGeneration    int
				}
			}
		}
		text := f.Kubectl(t, "", "get", "helmrelease", release.name, "-n", release.namespace, "-o", "json")
		require.NoError(t, json.Unmarshal([]byte(text), &object))
		generation := object.Metadata.Generation
		for _, condition := range object.Status.Conditions {
			isReady := condition.Type == "Ready" && condition.Status == "True"
			if isReady && condition.ObservedGeneration == generation {
				return nil
			}
		}
		return fmt.Errorf("its generation is %d, and its conditions are %+v", generation, object.Status.Conditions)
	})
}

const helmChartStatus = `
status:
  observedGeneration: 1
  artifact:
    url: {{.url}}
    path: chart
    revision: "1"
    digest: sha256:{{.digest}}
    lastUpdateTime: "2026-01-01T00:00:00Z"
`

// publishChart does the work of source-controller. It waits until helm-controller has created a HelmChart object for
// the release, packages the chart, and writes the archive's URL to that object's status. Flux then installs the chart.
func (f *fluxTest) publishChart(t *testing.T, release helmRelease) {
	helmChart := release.namespace + "-" + release.name
	f.Kubectl(t, "", "wait", "helmchart", helmChart, "-n", release.namespace, "--for=create", "--timeout=3m")

	output := f.run(t, "helm package "+release.chartDir+" --destination "+f.workDir)
	_, archive, _ := strings.Cut(strings.TrimSpace(output), "saved it to: ")
	status := render(t, helmChartStatus, map[string]string{
		"url":    f.chartServer.URL + "/" + filepath.Base(archive),
		"digest": fmt.Sprintf("%x", sha256.Sum256(rig.Must(os.ReadFile(archive))(t))),
	})
	f.Kubectl(t, "", "patch", "helmchart", helmChart, "-n", release.namespace,
		"--subresource=status", "--type=merge", "--patch", toJSON(t, status))
	f.awaitReconciled(t, release)
}
