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

// accessProxy starts a proxy that edits the headers of each request, and forwards it as the administrator.
// It returns the --kubeconfig flag for a client of that proxy. If provider is nil, the client sends a fixed token.
func (s site) accessProxy(t *testing.T, provider *clientcmdapi.AuthProviderConfig, edit func(http.Header)) string {
	proxy := rig.NewProxy(t, s.Admin)
	proxy.Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		edit(r.Header)
		next.ServeHTTP(w, r)
	})
	config := proxy.ClientConfig()
	config.AuthProvider = provider
	if provider == nil {
		config.BearerToken = "the proxy's own"
	}
	return "--kubeconfig=" + rig.WriteKubeconfig(t, config)
}

// addOwnerLabel is a mutating webhook that adds the label example.com/owner.
func addOwnerLabel(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	_ = json.NewDecoder(r.Body).Decode(&review) // The API server reports a bad answer.
	review.Response = &admissionv1.AdmissionResponse{
		UID:       review.Request.UID,
		Allowed:   true,
		PatchType: new(admissionv1.PatchTypeJSONPatch),
		Patch:     []byte(`[{"op":"add","path":"/metadata/labels","value":{"example.com/owner":"ops"}}]`),
	}
	_ = json.NewEncoder(w).Encode(review)
}

// caBundle returns the value of a webhook's field caBundle with which the API server trusts the server.
func caBundle(server *httptest.Server) string {
	return base64.StdEncoding.EncodeToString(rig.CertificatePEM(server.Certificate().Raw))
}

func TestCheckWithLessAccess(t *testing.T) {
	t.Parallel()
	s := newHealthySite(t)

	t.Run("auth-provider oidc", func(t *testing.T) {
		token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":9999999999}`)) + ".x"
		oidc := &clientcmdapi.AuthProviderConfig{
			Name:   "oidc",
			Config: map[string]string{"idp-issuer-url": "https://issuer.invalid", "client-id": "a", "id-token": token},
		}
		var authorization atomic.Value
		viaProxy := s.accessProxy(t, oidc, func(h http.Header) { authorization.Store(h.Get("Authorization")) })
		require.NotContains(t, s.awaitCheck(t, viaProxy), "warn")
		require.Equal(t, "Bearer "+token, authorization.Load())
	})

	for name, droppedPrefix := range map[string]string{
		"all impersonation": "Impersonate-",
		"the node's name":   "Impersonate-Extra-",
	} {
		t.Run("a proxy that drops "+name, func(t *testing.T) {
			findings := s.awaitCheck(t, s.accessProxy(t, nil, func(h http.Header) {
				maps.DeleteFunc(h, func(key string, _ []string) bool { return strings.HasPrefix(key, droppedPrefix) })
			}))
			require.Contains(t, findings, "warn policy-rules This check could not send its dry-run requests: "+
				"the API server did not receive all of the impersonation headers")
			require.NotContains(t, findings, "pass policy-rules")
			require.NotContains(t, findings, "helm upgrade")
		})
	}

	t.Run("only the kubelets' group is impersonated if the service account has permissions", func(t *testing.T) {
		var otherGroups atomic.Int32
		findings := s.awaitCheck(t, s.accessProxy(t, nil, func(h http.Header) {
			for _, group := range h.Values("Impersonate-Group") {
				if group != "system:nodes" {
					otherGroups.Add(1)
				}
			}
		}))
		require.Contains(t, findings, "pass policy-rules Each of these rules denied")
		require.Zero(t, otherGroups.Load())
	})

	t.Run("an administrator who may not impersonate system:masters", func(t *testing.T) {
		s.create(t, `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: operator}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, create, patch]}
  - apiGroups: ["", authentication.k8s.io]
    resources: [serviceaccounts, userextras/authentication.kubernetes.io/node-name]
    verbs: [impersonate]
  - {apiGroups: [""], resources: [groups], resourceNames: [operators], verbs: [impersonate]}
`)
		operator := s.user(t, "operators", "operator")
		findings := s.awaitCheck(t, operator)
		require.Contains(t, findings, "warn kubelet-policy This check could not send a dry-run request")
		require.Contains(t, findings, "warn node-restriction")
		require.Equal(t, 2, strings.Count(findings, "warn "), findings)
		s.Upgrade(t, "rbac: {nodeAccess: false}")
		require.Contains(t, s.awaitCheck(t, operator+" --policy --wait 1m"), "pass policy-rules Each of these rules denied")
		s.Upgrade(t, "")
	})

	t.Run("only permissions to read", func(t *testing.T) {
		reader := s.reader(t)
		findings := s.awaitCheck(t, reader)
		for _, want := range []string{
			"pass policy-scope",
			"pass rbac",
			"pass sidecars",
			"warn policy-rules This check could not",
			"warn node-claim This check could not",
		} {
			require.Contains(t, findings, want)
		}
		s.awaitCheck(t, reader+" --policy --wait 1s", "policy-rules", "policy-accounts")
		restore := s.DeleteBinding(t)
		s.awaitCheck(t, reader, "policy-accounts", "policy-scope")
		restore()
	})

	t.Run("a mutating webhook that adds a label", func(t *testing.T) {
		webhook := httptest.NewTLSServer(http.HandlerFunc(addOwnerLabel))
		defer webhook.Close()
		s.create(t, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: owner}
webhooks:
  - name: owner.example.com
    clientConfig: {url: %q, caBundle: %s}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}]
    sideEffects: None
    admissionReviewVersions: [v1]
`, webhook.URL, caBundle(webhook)))
		findings := s.awaitCheck(t, "", "policy-rules")
		require.Contains(t, findings, "label example.com/owner (1 in all). Exempt the service account "+
			s.Account.Namespace+"/"+s.Account.Name+" from the mutating webhook")
		require.NotContains(t, findings, "driver.labels")
		s.Kubectl(t, "", "delete", "mutatingwebhookconfiguration", "owner")
	})

	t.Run("a long list is truncated in text, but not in JSON", func(t *testing.T) {
		nodes := rig.Keys("lacking-", 12)
		for _, node := range nodes {
			s.CreateNode(t, node, nil)
			s.addPod(t, "csi-nodeplugin-fluid", node)
		}
		require.Contains(t, s.awaitCheck(t, "", "sidecars"), strings.Join(slices.Sorted(slices.Values(nodes)), ", "))
		out, _ := s.nodeward("", "check")
		require.Contains(t, onOneLine(out), " and 4 more.")
		requireWrapped(t, out)
		require.Regexp(t, `\n +nodeward nodes\n`, out)
		require.Regexp(t, `\nFailed. The checks found 1 failure and \d+ warnings?.\n$`, out)
	})
}
