package integration

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestGitOpsExamplesFitTheirCRDs(t *testing.T) {
	t.Parallel()
	crds := os.Getenv("NODEWARD_GITOPS_CRDS")
	if crds == "" {
		t.Skip("NODEWARD_GITOPS_CRDS takes a directory with the CRDs of Flux and Argo CD")
	}
	s := newSite(t)
	s.Kubectl(t, "", "create", "--filename", crds)
	s.Kubectl(t, "", "wait", "crds", "--all", "--for=condition=Established")
	s.CreateNamespace(t, "argocd")
	created := s.Kubectl(t, "", "create", "--validate=strict",
		"--filename", rig.Root(t, "manifests/examples/flux"),
		"--filename", rig.Root(t, "manifests/examples/argocd-application.yaml"))
	require.Contains(t, created, "application.argoproj.io/nodeward created")
}
