package integration

import (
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

func TestFourFlagsServeFluidsTwoRequests(t *testing.T) {
	t.Parallel()
	node, dir := cluster.NewNode(t, rig.Labels("zone")), rig.TempDir(t)
	process := rig.Start(t, filepath.Join(dir, "log"), exec.Command(binary, "serve", "--node-name", node, "--state-dir", dir, "--listen", "127.0.0.1:"+rig.FreePort(t),
		"--kubeconfig", rig.WriteKubeconfig(t, cluster.WithToken(cluster.Token(t, stock.Account, node)))))
	var config *rest.Config
	process.AwaitUp(t, "the kubeconfig", func() (err error) {
		config, err = clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "kubeconfig"))
		return err
	})
	fluid := rig.Client(t, config)

	got := rig.Must(fluid.CoreV1().Nodes().Get(t.Context(), node, metav1.GetOptions{}))(t)
	require.Equal(t, cluster.Node(t, node).UID, got.UID)
	rig.Await(t, "the proof", func() (err error) {
		got, err = fluid.CoreV1().Nodes().Patch(t.Context(), node, types.StrategicMergePatchType, rig.MetadataPatch(t, "labels", rig.Set(owned)), metav1.PatchOptions{})
		return err
	})
	require.Equal(t, rig.Labels("zone", owned), got.Labels)
	requireLabels(t, node, "zone", owned)
	require.NoError(t, rig.PatchLabels(t, fluid, node, rig.Remove(owned), metav1.PatchOptions{}))
	requireLabels(t, node, "zone")
}

func TestKubeconfigPortRefusesAllElse(t *testing.T) {
	t.Parallel()
	s := stock.Serve(t, binary, nil)
	before, own := cluster.Node(t, s.Node), "/api/v1/nodes/"+s.Node
	const good = `{"metadata":{"labels":{"fluid.io/f-a":"true"}}}`
	type request struct{ method, path, contentType, body, token string }
	patch := func(body string) request {
		return request{http.MethodPatch, own, string(types.StrategicMergePatchType), body, s.GeneratedConfig.BearerToken}
	}
	vary := func(change func(*request)) request { r := patch(good); change(&r); return r }
	at := func(method, path string) request { return vary(func(r *request) { r.method, r.path = method, path }) }

	client := rig.Must(rest.HTTPClientFor(rest.AnonymousClientConfig(s.GeneratedConfig)))(t)
	for name, c := range map[string]struct {
		request
		code int
		text string
	}{
		"no credential":       {vary(func(r *request) { r.token = "" }), 401, "credential"},
		"the cluster's token": {vary(func(r *request) { r.token = cluster.Token(t, stock.Account, s.Node) }), 401, "credential"},
		"another Node":        {at("PATCH", "/api/v1/nodes/other"), 403, "gives access only to its own Node"},
		"a list":              {at("GET", "/api/v1/nodes"), 403, "gives access only to its own Node"},
		"status":              {at("PATCH", own+"/status"), 403, "gives access only to its own Node"},
		"a way out":           {at("GET", own+"/../../persistentvolumes/x"), 403, "gives access only to its own Node"},
		"delete":              {at("DELETE", own), 405, "only GET and PATCH"},
		"put":                 {at("PUT", own), 405, "only GET and PATCH"},
		"a dry run":           {at("PATCH", own+"?dryRun=All"), 400, "dryRun"},
		"a garbled query":     {at("PATCH", own+"?dryRun=All;x"), 400, "query"},
		"a watch":             {at("GET", own+"?watch=1"), 400, "watch"},
		"a JSON patch":        {vary(func(r *request) { r.contentType = string(types.JSONPatchType) }), 415, "merge-patch"},
		"malformed":           {patch(`{"metadata":`), 400, "not of the form"},
		"two documents":       {patch(good + good), 400, "not of the form"},
		"a boolean":           {patch(`{"metadata":{"labels":{"fluid.io/f-a":true}}}`), 400, "not of the form"},
		"all labels":          {patch(`{"metadata":{"labels":null}}`), 400, "no label"},
		"a directive":         {patch(`{"metadata":{"labels":{"$patch":"replace"}}}`), 400, "not a valid label key"},
		"an invalid key":      {patch(`{"metadata":{"labels":{"fluid.io/f-a b":"true"}}}`), 400, "not a valid label key"},
		"spec":                {patch(`{"spec":{"unschedulable":true},"metadata":{"labels":{"fluid.io/f-a":"true"}}}`), 403, `"spec"`},
		"annotations":         {patch(`{"metadata":{"annotations":{"a":"b"}}}`), 403, "metadata.annotations"},
		"a foreign key":       {patch(`{"metadata":{"labels":{"fluid.io/f-a":"true","gpu":"true"}}}`), 403, "gpu is not owned"},
		"a wrong value":       {patch(`{"metadata":{"labels":{"fluid.io/f-a":"yes"}}}`), 403, `"yes"`},
		"too many labels":     {patch(string(rig.MetadataPatch(t, "labels", rig.Set(rig.Keys("fluid.io/f-", 501)...)))), 400, "limit is 500"},
		"oversized":           {patch(good + strings.Repeat(" ", 1<<16)), 413, "65536 bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			req := rig.Must(http.NewRequestWithContext(t.Context(), c.method, s.GeneratedConfig.Host+c.path, strings.NewReader(c.body)))(t)
			req.Header.Set("Content-Type", c.contentType)
			req.Header.Set("Authorization", "Bearer "+c.token)
			resp, err := client.Do(req)
			require.NoError(t, err)
			defer resp.Body.Close()
			var answer metav1.Status
			require.NoError(t, json.NewDecoder(resp.Body).Decode(&answer))
			require.Equal(t, c.code, resp.StatusCode, answer.Message)
			require.Equal(t, "Status", answer.Kind)
			require.EqualValues(t, c.code, answer.Code)
			require.Contains(t, answer.Message, c.text)
		})
	}
	require.Equal(t, before, cluster.Node(t, s.Node))
}

func TestListenAddresses(t *testing.T) {
	t.Parallel()
	s := stock.NewSidecar(t, binary, cluster.NewNode(t, nil))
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

	// The chart puts brackets around either family.
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
			if err != nil {
				t.Skip("this machine lacks the address:", err)
			}
			require.NoError(t, listener.Close())
			s := stock.NewSidecar(t, binary, cluster.NewNode(t, nil))
			s.Listen = "[" + host + "]:" + rig.FreePort(t)
			require.NoError(t, s.Start(t).Patch(t, rig.Set(owned)))
			requireLabels(t, s.Node, owned)
		})
	}
}
