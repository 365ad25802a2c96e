package integration

import (
	"cmp"
	"encoding/json"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestASidecarWithMinimalFlagsServesFluidsGetAndPatch(t *testing.T) {
	t.Parallel()
	node := cluster.NewNode(t, rig.Labels("zone"))
	dir := rig.TempDir(t)
	token := cluster.Token(t, defaultRelease.Account, node)
	process := rig.Start(t, filepath.Join(dir, "log"), exec.Command(binary, "serve",
		"--node-name", node,
		"--state-dir", dir,
		"--listen", "127.0.0.1:"+rig.FreePort(t),
		"--kubeconfig", rig.WriteKubeconfig(t, cluster.WithToken(token))))
	var config *rest.Config
	process.AwaitUp(t, "the kubeconfig", func() (err error) {
		config, err = clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "kubeconfig"))
		return err
	})
	fluid := rig.Client(t, config)

	got := rig.Must(fluid.CoreV1().Nodes().Get(t.Context(), node, metav1.GetOptions{}))(t)
	require.Equal(t, cluster.Node(t, node).UID, got.UID)
	patch := rig.MetadataPatch(t, "labels", rig.Set(ownedLabel))
	rig.Await(t, "the policy self-test to pass", func() (err error) {
		got, err = fluid.CoreV1().Nodes().Patch(
			t.Context(), node, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		return err
	})
	require.Equal(t, rig.Labels("zone", ownedLabel), got.Labels)
	requireLabels(t, node, "zone", ownedLabel)
	require.NoError(t, rig.PatchLabels(t, fluid, node, rig.Remove(ownedLabel), metav1.PatchOptions{}))
	requireLabels(t, node, "zone")
}

// refusedRequest is a request to the port in the generated kubeconfig, and the error that it must get.
// An empty field of the request has the value that it has in Fluid's patch.
type refusedRequest struct {
	method, path, contentType, body string
	token                           *string

	wantCode int
	wantText string
}

// fluidsPatch is a body that the sidecar accepts.
const fluidsPatch = `{"metadata":{"labels":{"fluid.io/f-a":"true"}}}`

// refusedRequests returns the cases for the sidecar's Node, which has the path ownNode.
func refusedRequests(t *testing.T, s *rig.Sidecar, ownNode string) map[string]refusedRequest {
	const onlyOwnNode = "gives access only to its own Node"
	clustersToken := cluster.Token(t, defaultRelease.Account, s.Node)
	return map[string]refusedRequest{
		"no credential":       {token: new(""), wantCode: 401, wantText: "credential"},
		"the cluster's token": {token: &clustersToken, wantCode: 401, wantText: "credential"},

		"another Node": {path: "/api/v1/nodes/other", wantCode: 403, wantText: onlyOwnNode},
		"a list":       {method: "GET", path: "/api/v1/nodes", wantCode: 403, wantText: onlyOwnNode},
		"status":       {path: ownNode + "/status", wantCode: 403, wantText: onlyOwnNode},
		"path traversal": {
			method:   "GET",
			path:     ownNode + "/../../persistentvolumes/x",
			wantCode: 403,
			wantText: onlyOwnNode,
		},

		"delete":          {method: "DELETE", wantCode: 405, wantText: "only GET and PATCH"},
		"put":             {method: "PUT", wantCode: 405, wantText: "only GET and PATCH"},
		"a dry run":       {path: ownNode + "?dryRun=All", wantCode: 400, wantText: "dryRun"},
		"a garbled query": {path: ownNode + "?dryRun=All;x", wantCode: 400, wantText: "query"},
		"a watch":         {method: "GET", path: ownNode + "?watch=1", wantCode: 400, wantText: "watch"},
		"a JSON patch":    {contentType: string(types.JSONPatchType), wantCode: 415, wantText: "merge-patch"},

		"malformed":     {body: `{"metadata":`, wantCode: 400, wantText: "not of the form"},
		"two documents": {body: fluidsPatch + fluidsPatch, wantCode: 400, wantText: "not of the form"},
		"a boolean":     {body: `{"metadata":{"labels":{"fluid.io/f-a":true}}}`, wantCode: 400, wantText: "not of the form"},
		"all labels":    {body: `{"metadata":{"labels":null}}`, wantCode: 400, wantText: "no label"},
		"annotations":   {body: `{"metadata":{"annotations":{"a":"b"}}}`, wantCode: 403, wantText: "metadata.annotations"},
		"a wrong value": {body: `{"metadata":{"labels":{"fluid.io/f-a":"yes"}}}`, wantCode: 403, wantText: `"yes"`},
		"oversized":     {body: fluidsPatch + strings.Repeat(" ", 1<<16), wantCode: 413, wantText: "65536 bytes"},
		"a directive": {
			body:     `{"metadata":{"labels":{"$patch":"replace"}}}`,
			wantCode: 400,
			wantText: "not a valid label key",
		},
		"an invalid key": {
			body:     `{"metadata":{"labels":{"fluid.io/f-a b":"true"}}}`,
			wantCode: 400,
			wantText: "not a valid label key",
		},
		"spec": {
			body:     `{"spec":{"unschedulable":true},"metadata":{"labels":{"fluid.io/f-a":"true"}}}`,
			wantCode: 403,
			wantText: `"spec"`,
		},
		"a key that the driver does not own": {
			body:     `{"metadata":{"labels":{"fluid.io/f-a":"true","gpu":"true"}}}`,
			wantCode: 403,
			wantText: "gpu is not owned",
		},
		"too many labels": {
			body:     string(rig.MetadataPatch(t, "labels", rig.Set(rig.Keys("fluid.io/f-", 501)...))),
			wantCode: 400,
			wantText: "limit is 500",
		},
	}
}

func TestTheKubeconfigsPortRefusesAllOtherRequests(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	before := cluster.Node(t, s.Node)
	ownNode := "/api/v1/nodes/" + s.Node
	client := rig.Must(rest.HTTPClientFor(rest.AnonymousClientConfig(s.GeneratedConfig)))(t)
	for name, c := range refusedRequests(t, s, ownNode) {
		t.Run(name, func(t *testing.T) {
			url := s.GeneratedConfig.Host + cmp.Or(c.path, ownNode)
			body := strings.NewReader(cmp.Or(c.body, fluidsPatch))
			token := cmp.Or(c.token, &s.GeneratedConfig.BearerToken)
			req := rig.Must(http.NewRequestWithContext(t.Context(), cmp.Or(c.method, http.MethodPatch), url, body))(t)
			req.Header.Set("Content-Type", cmp.Or(c.contentType, string(types.StrategicMergePatchType)))
			req.Header.Set("Authorization", "Bearer "+*token)
			resp, err := client.Do(req)
			require.NoError(t, err)
			defer resp.Body.Close()

			var answer metav1.Status
			require.NoError(t, json.NewDecoder(resp.Body).Decode(&answer))
			require.Equal(t, c.wantCode, resp.StatusCode, answer.Message)
			require.Equal(t, "Status", answer.Kind)
			require.EqualValues(t, c.wantCode, answer.Code)
			require.Contains(t, answer.Message, c.wantText)
		})
	}
	require.Equal(t, before, cluster.Node(t, s.Node))
}

func TestListenAddresses(t *testing.T) {
	t.Parallel()
	s := defaultRelease.NewSidecar(t, binary, cluster.NewNode(t, nil))
	taken := rig.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer taken.Close()
	for address, want := range map[string]string{
		taken.Addr().String(): "another program on this node listens on " + taken.Addr().String(),
		":9741":               "has no specific address",
		"0.0.0.0:9741":        "has no specific address",
		"[::]:9741":           "has no specific address",
		"::1:9741":            "IPv6 in brackets",
	} {
		s.Listen = address
		require.Contains(t, refusalToStart(t, s), want)
		require.NoFileExists(t, s.Kubeconfig())
	}

	// The chart puts brackets around the address, whether it is IPv4 or IPv6.
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
			if err != nil {
				t.Skip("this machine lacks the address:", err)
			}
			require.NoError(t, listener.Close())
			s := defaultRelease.NewSidecar(t, binary, cluster.NewNode(t, nil))
			s.Listen = "[" + host + "]:" + rig.FreePort(t)
			require.NoError(t, s.Start(t).Patch(t, rig.Set(ownedLabel)))
			requireLabels(t, s.Node, ownedLabel)
		})
	}
}
