package policy

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/randfill"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// pluginVariable is the environment variable that has the path of a build of ./plugin. If it is set, that program
// evaluates the policies instead of the API server.
const pluginVariable = "NODEWARD_ADMISSION_PLUGIN"

func startWithPlugin(t rig.T, binary string) *rig.Cluster {
	c := rig.StartCluster(t, rig.Options{Flags: []string{"--disable-admission-plugins=ValidatingAdmissionPolicy"}})
	plugin := rig.Start(t, filepath.Join(c.Dir, "plugin.log"), exec.Command(binary, c.AdminKubeconfig))
	plugin.AwaitUp(t, "the plugin", func() error {
		webhooks := c.AdmissionregistrationV1().ValidatingWebhookConfigurations()
		_, err := webhooks.Get(t.Context(), "plugin", metav1.GetOptions{})
		return err
	})
	return c
}

// pluginClient sends admission reviews straight to the plugin's webhook.
type pluginClient struct {
	client *http.Client
	url    string
}

func newPluginClient(t *testing.T) pluginClient {
	webhooks := cluster.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	webhook := rig.Must(webhooks.Get(t.Context(), "plugin", metav1.GetOptions{}))(t).Webhooks[0].ClientConfig
	config := &rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: webhook.CABundle}}
	return pluginClient{client: rig.Must(rest.HTTPClientFor(config))(t), url: *webhook.URL}
}

// reviewUpdate returns the plugin's answer when the service account tools/a updates its own Node.
func (p pluginClient) reviewUpdate(t *testing.T, before, after *corev1.Node) *admissionv1.AdmissionResponse {
	review := admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		Name:      before.Name,
		Operation: admissionv1.Update,
		Kind:      metav1.GroupVersionKind{Version: "v1", Kind: "Node"},
		Resource:  metav1.GroupVersionResource{Version: "v1", Resource: "nodes"},
		OldObject: runtime.RawExtension{Object: before},
		Object:    runtime.RawExtension{Object: after},
		UserInfo: authenticationv1.UserInfo{
			Username: "system:serviceaccount:tools:a",
			Extra:    map[string]authenticationv1.ExtraValue{policy.NodeNameExtra: {before.Name}},
		},
	}}
	response, err := p.client.Post(p.url, runtime.ContentTypeJSON, bytes.NewReader(rig.Must(json.Marshal(review))(t)))
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
	require.NoError(t, json.NewDecoder(response.Body).Decode(&review))
	return review.Response
}

// The API server would drop the fields that it does not know, so these requests go straight to the plugin.
func TestNoFieldOfTheNewestNodeCanBeChanged(t *testing.T) {
	if os.Getenv(pluginVariable) == "" {
		t.Skip("make test-plugin runs this")
	}
	cluster.Install(t, "agents: {a: {profile: own-node, serviceAccount: {namespace: tools, name: a}, action: enforce}}")
	plugin := newPluginClient(t)
	empty := &corev1.Node{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{Name: "node"},
	}
	require.True(t, plugin.reviewUpdate(t, empty, empty).Allowed)

	filler := randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1)
	for _, part := range []string{"Spec", "Status"} {
		for field := range reflect.ValueOf(*empty).FieldByName(part).Type().Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name == "taints" || name == "conditions" {
				continue // The policy compares these by key, and not as whole fields.
			}
			filled := empty.DeepCopy()
			value := reflect.ValueOf(filled).Elem().FieldByName(part).FieldByIndex(field.Index)
			for value.IsZero() {
				filler.Fill(value.Addr().Interface())
			}
			toSet := plugin.reviewUpdate(t, empty, filled)
			toRemove := plugin.reviewUpdate(t, filled, empty)
			for _, response := range []*admissionv1.AdmissionResponse{toSet, toRemove} {
				require.False(t, response.Allowed, name)
				require.Contains(t, response.Result.Message, "field "+strings.ToLower(part)+"."+name)
			}
		}
	}
}
