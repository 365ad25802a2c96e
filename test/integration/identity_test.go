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
	good := cluster.Token(t, stock.Account, node)
	with := func(config *rest.Config, change func(*rest.Config)) *rest.Config { change(config); return config }
	for name, c := range map[string]struct {
		upstream *rest.Config
		want     string
	}{
		"no node":      {cluster.WithToken(cluster.Token(t, stock.Account, "")), "is not bound to a node"},
		"another node": {cluster.WithToken(cluster.Token(t, stock.Account, cluster.NewNode(t, nil))), "but --node-name is"},
		"kubelet":      {cluster.AsKubelet(t, node), "system:nodes"},
		"opaque token": {cluster.WithToken("abcdef.0123456789abcdef"), "system:nodes"},
		// The API server would believe the certificate.
		"kubelet beside a good token": {with(cluster.AsKubelet(t, node), func(c *rest.Config) { c.BearerToken = good }), "system:nodes"},
		"impersonation":               {with(cluster.WithToken(good), func(c *rest.Config) { c.Impersonate.UserName = "system:node:" + node }), "system:nodes"},
		"credential plugin": {with(cluster.WithToken(""), func(c *rest.Config) {
			c.ExecProvider = &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1", Command: "false", InteractiveMode: clientcmdapi.NeverExecInteractiveMode}
		}), "system:nodes"},
		"nothing": {cluster.WithToken(""), "has no token"},
	} {
		t.Run(name, func(t *testing.T) {
			s := stock.NewSidecar(t, binary, node)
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

// refusalToStart returns what a sidecar says that must exit with a failure.
func refusalToStart(t *testing.T, s *rig.Sidecar) string {
	t.Helper()
	process := rig.Start(t, rig.TempDir(t)+"/log", s.Command(t))
	rig.Until(t, "the sidecar to exit", process.Exited)
	require.Equal(t, 1, process.ProcessState.ExitCode(), process.Log())
	return process.Log()
}

func TestASidecarThatCanChangeNothingIsNotReady(t *testing.T) {
	t.Parallel()
	for reason, bar := range map[string]func(*rig.Release){
		"rejects nodeward's token": func(r *rig.Release) { r.Kubectl(t, "", "delete", "pods", "--all", "--force", "--namespace", r.Name) },
		"lacks its RBAC":           func(r *rig.Release) { r.Kubectl(t, "", "delete", "clusterrolebinding", r.Name) },
	} {
		release := cluster.Install(t, "")
		s := release.Serve(t, binary, nil)
		bar(release)
		rig.Until(t, "a change to fail", func() bool { return s.Patch(t, rig.Set(owned)) != nil })
		_, err := s.Get("/readyz")
		require.ErrorContains(t, err, reason)
		require.Zero(t, s.Metric(t, "nodeward_ready"))
	}
}

func TestTokenRotation(t *testing.T) {
	t.Parallel()
	s := stock.NewSidecar(t, binary, cluster.NewNode(t, nil))
	proxy := s.Interpose(t)
	s.Start(t)
	fresh := func() []byte { return []byte(cluster.Token(t, stock.Account, s.Node) + "\r\n") }
	expired := []byte(cluster.Expired(t, cluster.Token(t, stock.Account, s.Node)))

	rig.Replace(t, s.TokenFile, expired)
	requireCode(t, s.Change(t.Context(), rig.Set(owned)), codes.Unavailable, "rejects nodeward's token")
	_, err := s.Get("/readyz")
	require.ErrorContains(t, err, "rejects nodeward's token")
	// It notices a good token with no call to show it.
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
	require.NoError(t, s.Change(t.Context(), rig.Set(owned)))

	for _, unusable := range [][]byte{nil, []byte("garbage"), []byte(cluster.Token(t, stock.Account, cluster.NewNode(t, nil)))} {
		rig.Replace(t, s.TokenFile, unusable)
		require.NoError(t, s.Change(t.Context(), rig.Set(owned)))
	}
	require.NoError(t, os.Remove(s.TokenFile))
	require.NoError(t, s.Change(t.Context(), rig.Remove(owned)))
	requireLabels(t, s.Node)
}
