package integration

import (
	"net/http"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestServeRefusesTheWrongCredential(t *testing.T) {
	t.Parallel()
	node := cluster.NewNode(t, nil)
	goodToken := cluster.Token(t, defaultRelease.Account, node)
	unboundToken := cluster.Token(t, defaultRelease.Account, "")
	otherNodesToken := cluster.Token(t, defaultRelease.Account, cluster.NewNode(t, nil))

	// If a client sends both a certificate and a token, the API server uses the certificate.
	kubeletWithToken := cluster.AsKubelet(t, node)
	kubeletWithToken.BearerToken = goodToken
	impersonating := cluster.WithToken(goodToken)
	impersonating.Impersonate.UserName = "system:node:" + node
	withPlugin := cluster.WithToken("")
	withPlugin.ExecProvider = &clientcmdapi.ExecConfig{
		APIVersion:      "client.authentication.k8s.io/v1",
		Command:         "false",
		InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
	}

	for name, c := range map[string]struct {
		upstream *rest.Config
		want     string
	}{
		"no node":                     {upstream: cluster.WithToken(unboundToken), want: "is not bound to a node"},
		"another node":                {upstream: cluster.WithToken(otherNodesToken), want: "but --node-name is"},
		"kubelet":                     {upstream: cluster.AsKubelet(t, node), want: "system:nodes"},
		"opaque token":                {upstream: cluster.WithToken("abcdef.0123456789abcdef"), want: "system:nodes"},
		"kubelet beside a good token": {upstream: kubeletWithToken, want: "system:nodes"},
		"impersonation":               {upstream: impersonating, want: "system:nodes"},
		"credential plugin":           {upstream: withPlugin, want: "system:nodes"},
		"nothing":                     {upstream: cluster.WithToken(""), want: "has no token"},
	} {
		t.Run(name, func(t *testing.T) {
			s := defaultRelease.NewSidecar(t, binary, node)
			s.Upstream = c.upstream
			message := refusalToStart(t, s)
			require.Contains(t, message, c.want)
			require.NoFileExists(t, s.Kubeconfig())
			if token := c.upstream.BearerToken; token != "" {
				require.NotContains(t, message, token)
			}
		})
	}
}

// refusalToStart runs a sidecar that must exit with a failure, and returns its log.
func refusalToStart(t *testing.T, s *rig.Sidecar) string {
	t.Helper()
	process := rig.Start(t, rig.TempDir(t)+"/log", s.Command(t))
	exitCode := process.AwaitExit(t)
	require.Equal(t, 1, exitCode, process.Log())
	return process.Log()
}

func TestASidecarThatCanChangeNothingIsNotReady(t *testing.T) {
	t.Parallel()
	for reason, revokeAccess := range map[string]func(*rig.Release){
		"rejects nodeward's token": func(r *rig.Release) {
			r.Kubectl(t, "", "delete", "pods", "--all", "--force", "--namespace", r.Name)
		},
		"lacks its RBAC": func(r *rig.Release) {
			r.Kubectl(t, "", "delete", "clusterrolebinding", r.Name)
		},
	} {
		release := cluster.Install(t, "")
		s := release.Serve(t, binary, nil)
		revokeAccess(release)
		rig.AwaitError(t, "a change to fail", func() error { return s.Patch(t, rig.Set(ownedLabel)) })
		_, err := s.Get("/readyz")
		require.ErrorContains(t, err, reason)
		require.Zero(t, s.Metric(t, "nodeward_ready"))
	}
}

func TestTokenRotation(t *testing.T) {
	t.Parallel()
	s := defaultRelease.NewSidecar(t, binary, cluster.NewNode(t, nil))
	proxy := s.Interpose(t)
	s.Start(t)
	fresh := func() []byte { return []byte(cluster.Token(t, defaultRelease.Account, s.Node) + "\r\n") }
	expired := []byte(cluster.Expired(t, cluster.Token(t, defaultRelease.Account, s.Node)))

	rig.Replace(t, s.TokenFile, expired)
	requireCode(t, s.Change(t.Context(), rig.Set(ownedLabel)), codes.Unavailable, "rejects nodeward's token")
	_, err := s.Get("/readyz")
	require.ErrorContains(t, err, "rejects nodeward's token")
	// The sidecar notices a good token by itself, without a call from the driver.
	rig.Replace(t, s.TokenFile, fresh())
	s.AwaitReady(t)
	rig.Replace(t, s.TokenFile, expired)

	// The kubelet renews the file while a request with the old token is on its way.
	var once sync.Once
	renewed := fresh()
	proxy.Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if rig.IsWrite(r) {
			once.Do(func() { assert.NoError(t, os.WriteFile(s.TokenFile, renewed, 0o600)) })
		}
		next.ServeHTTP(w, r)
	})
	require.NoError(t, s.Change(t.Context(), rig.Set(ownedLabel)))

	// While the file is unusable, the sidecar keeps the last good token.
	otherNodesToken := cluster.Token(t, defaultRelease.Account, cluster.NewNode(t, nil))
	for _, unusable := range [][]byte{nil, []byte("garbage"), []byte(otherNodesToken)} {
		rig.Replace(t, s.TokenFile, unusable)
		require.NoError(t, s.Change(t.Context(), rig.Set(ownedLabel)))
	}
	require.NoError(t, os.Remove(s.TokenFile))
	require.NoError(t, s.Change(t.Context(), rig.Remove(ownedLabel)))
	requireLabels(t, s.Node)
}
