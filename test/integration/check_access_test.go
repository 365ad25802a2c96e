package integration

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestCheckWithLessAccess(t *testing.T) {
	t.Parallel()
	s := newSoundSite(t, rig.Options{})
	// through returns the flag for an access proxy that acts as the administrator, and edits each request.
	through := func(t *testing.T, provider *clientcmdapi.AuthProviderConfig, edit func(http.Header)) string {
		proxy := rig.NewProxy(t, s.Admin)
		proxy.Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			edit(r.Header)
			next.ServeHTTP(w, r)
		})
		config := proxy.ClientConfig()
		if config.AuthProvider = provider; provider == nil {
			config.BearerToken = "the proxy's own"
		}
		return "--kubeconfig=" + rig.WriteKubeconfig(t, config)
	}

	t.Run("auth-provider oidc", func(t *testing.T) {
		token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":9999999999}`)) + ".x"
		var seen atomic.Value
		flag := through(t, &clientcmdapi.AuthProviderConfig{Name: "oidc", Config: map[string]string{"idp-issuer-url": "https://issuer.invalid", "client-id": "a", "id-token": token}},
			func(h http.Header) { seen.Store(h.Get("Authorization")) })
		require.NotContains(t, s.await(t, flag), "warn")
		require.Equal(t, "Bearer "+token, seen.Load())
	})

	for name, dropped := range map[string]string{"all impersonation": "Impersonate-", "the node's name": "Impersonate-Extra-"} {
		t.Run("a proxy that drops "+name, func(t *testing.T) {
			said := s.await(t, through(t, nil, func(h http.Header) {
				maps.DeleteFunc(h, func(key string, _ []string) bool { return strings.HasPrefix(key, dropped) })
			}))
			require.Contains(t, said, "warn policy-rules This check could not send its dry-run requests: "+
				"the API server did not receive all of the impersonation headers")
			require.NotContains(t, said, "pass policy-rules")
			require.NotContains(t, said, "helm upgrade")
		})
	}

	t.Run("no group but the kubelets' is impersonated where the account has rights", func(t *testing.T) {
		var groups atomic.Int32
		said := s.await(t, through(t, nil, func(h http.Header) {
			groups.Add(int32(len(slices.DeleteFunc(slices.Clone(h.Values("Impersonate-Group")), func(group string) bool { return group == "system:nodes" }))))
		}))
		require.Contains(t, said, "pass policy-rules Each of these rules denied")
		require.Zero(t, groups.Load())
	})

	t.Run("an administrator who may not impersonate system:masters", func(t *testing.T) {
		s.Kubectl(t, `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: operator}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, create, patch]}
  - {apiGroups: ["", authentication.k8s.io], resources: [serviceaccounts, userextras/authentication.kubernetes.io/node-name], verbs: [impersonate]}
  - {apiGroups: [""], resources: [groups], resourceNames: [operators], verbs: [impersonate]}
`, "create", "-f", "-")
		operator := s.user(t, "operators", "operator")
		said := s.await(t, operator)
		require.Contains(t, said, "warn kubelet-policy This check could not send a dry-run request")
		require.Contains(t, said, "warn node-restriction")
		require.Equal(t, 2, strings.Count(said, "warn "), said)
		s.Upgrade(t, "rbac: {nodeAccess: false}")
		require.Contains(t, s.await(t, operator+" --policy --wait 1m"), "pass policy-rules Each of these rules denied")
		s.Upgrade(t, "")
	})

	t.Run("read rights alone", func(t *testing.T) {
		reader := s.reader(t)
		said := s.await(t, reader)
		for _, want := range []string{"pass policy-scope", "pass rbac", "pass sidecars", "warn policy-rules This check could not", "warn node-claim This check could not"} {
			require.Contains(t, said, want)
		}
		s.await(t, reader+" --policy --wait 1s", "policy-rules", "policy-accounts")
		restore := s.DeleteBinding(t)
		s.await(t, reader, "policy-accounts", "policy-scope")
		restore()
	})

	t.Run("a mutating webhook that adds a label", func(t *testing.T) {
		webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var review admissionv1.AdmissionReview
			_ = json.NewDecoder(r.Body).Decode(&review) // The API server reports a bad answer.
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
				Patch: []byte(`[{"op":"add","path":"/metadata/labels","value":{"example.com/owner":"ops"}}]`)}
			_ = json.NewEncoder(w).Encode(review)
		}))
		defer webhook.Close()
		s.Kubectl(t, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: owner}
webhooks:
  - name: owner.example.com
    clientConfig: {url: %q, caBundle: %s}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}]
    sideEffects: None
    admissionReviewVersions: [v1]
`, webhook.URL, base64.StdEncoding.EncodeToString(rig.CertificatePEM(webhook.Certificate().Raw))), "create", "-f", "-")
		said := s.await(t, "", "policy-rules")
		require.Contains(t, said, "label example.com/owner (1 in all). Exempt the service account "+
			s.Account.Namespace+"/"+s.Account.Name+" from the mutating webhook")
		require.NotContains(t, said, "driver.labels")
		s.Kubectl(t, "", "delete", "mutatingwebhookconfiguration", "owner")
	})

	t.Run("JSON is never cut", func(t *testing.T) {
		nodes := rig.Keys("lacking-", 12)
		for _, node := range nodes {
			s.CreateNode(t, node, nil)
			s.addPod(t, "csi-nodeplugin-fluid", node)
		}
		require.Contains(t, s.await(t, "", "sidecars"), strings.Join(slices.Sorted(slices.Values(nodes)), ", "))
		out, _ := s.nodeward("", "check")
		require.Contains(t, onOneLine(out), " and 4 more.")
		requireWrapped(t, out)
		require.Regexp(t, `\n +nodeward nodes\n`, out)
		require.Regexp(t, `\nFailed. The checks found 1 failure and \d+ warnings?.\n$`, out)
	})
}
