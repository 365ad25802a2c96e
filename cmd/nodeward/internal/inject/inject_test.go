package inject

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/hostpath"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
)

func options() Options {
	return Options{Image: "example.com/nodeward:v1", DaemonSet: fluid.DaemonSet, Mounts: true}
}

func run(t testing.TB, input string) string {
	t.Helper()
	output, err := Stream(strings.NewReader(input), options())
	require.NoError(t, err)
	return string(output)
}

// sample returns the test's manifests, and the DaemonSet's document in them.
func sample(t testing.TB) (all, daemonSet string) {
	data, err := os.ReadFile("testdata/manifests.yaml")
	require.NoError(t, err)
	return string(data), ownDocument(string(data))
}

func ownDocument(manifests string) string {
	_, rest, _ := strings.Cut(manifests, "# Source:")
	document, _, _ := strings.Cut(rest, "---\n")
	return "# Source:" + document
}

func toJSON(t testing.TB, document string) string {
	data, err := yaml.YAMLToJSON([]byte(document))
	require.NoError(t, err)
	return string(data)
}

func injectedPod(t *testing.T, document string) corev1.PodSpec {
	pod, err := podSpec(manifest.Object{JSON: json.RawMessage(toJSON(t, document))})
	require.NoError(t, err)
	return pod
}

func TestInjects(t *testing.T) {
	all, before := sample(t)
	output := run(t, all)
	after := ownDocument(output)
	require.Equal(t, strings.Replace(all, before, after, 1), output, "other documents must keep their bytes")
	require.Equal(t, output, run(t, output))
	for _, kept := range []string{`"futureTop":9007199254740993`, `"futurePod":{"a":[1,null]}`, `"futureContainer":"on"`, `"futureMount":true`, `"futureVolume":{}`} {
		require.Contains(t, toJSON(t, after), kept)
	}

	pod := injectedPod(t, after)
	sidecar := pod.InitContainers[0]
	require.Equal(t, []string{"nodeward", "example.com/nodeward:v1", "Always", "/healthz", "setup"},
		[]string{sidecar.Name, sidecar.Image, string(*sidecar.RestartPolicy), sidecar.StartupProbe.HTTPGet.Path, pod.InitContainers[1].Name})
	require.Equal(t, []string{"--v=5", "--kubelet-kube-config=/run/nodeward/kubeconfig"}, pod.Containers[1].Args)
	var mounts []string
	for _, c := range pod.Containers {
		for _, m := range c.VolumeMounts {
			if m.MountPropagation != nil {
				require.Equal(t, m.MountPath, hostpath.Of(pod, m.Name))
				m.MountPath += " " + string(*m.MountPropagation)
			}
			mounts = append(mounts, c.Name+" "+m.MountPath)
		}
	}
	require.Equal(t, []string{
		"node-driver-registrar /data/kubelet/csi-plugins HostToContainer",
		"plugins /data/kubelet/pods Bidirectional", "plugins /data/kubelet/plugins Bidirectional", "plugins /data/kubelet/csi-plugins Bidirectional",
		"plugins /other", "plugins /run/nodeward",
	}, mounts)
	require.NotContains(t, after, "/etc/pki")
	require.NotContains(t, after, "kubelet.conf")
}

func TestInjectingAgainTakesTheNewOptions(t *testing.T) {
	all, _ := sample(t)
	output, err := Stream(strings.NewReader(run(t, all)), Options{Image: `a"b:{{c}}#`, DaemonSet: fluid.DaemonSet})
	require.NoError(t, err)
	pod := injectedPod(t, ownDocument(string(output)))
	require.Len(t, pod.InitContainers, 2)
	require.Equal(t, `a"b:{{c}}#`, pod.InitContainers[0].Image)
	require.NotContains(t, string(output), "/sealed")
}

func TestSymlinkModeLeavesMountsUnknown(t *testing.T) {
	_, document := sample(t)
	require.Contains(t, run(t, document), "--kubelet-dir")
	require.NotContains(t, run(t, strings.Replace(document, `futureContainer: "on"`, "env: [{name: NODEPUBLISH_METHOD, value: symlink}]", 1)), "--kubelet-dir")
}

func TestTakesInputAsPeopleHaveIt(t *testing.T) {
	all, document := sample(t)
	object, want := toJSON(t, document), toJSON(t, run(t, document))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(all)
	require.NoError(t, err)
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	list := func(kind, item string) string {
		return `{"kind":"` + kind + `","future":1,"items":[{"kind":"Secret"},` + item + `]}`
	}
	listAsYAML, err := yaml.JSONToYAML([]byte(list("List", object)))
	require.NoError(t, err)
	bare := func(text string) string { return strings.Replace(text, `"kind":"DaemonSet",`, "", 1) }

	require.Equal(t, crlf(run(t, all)), run(t, crlf(all)))
	require.Equal(t, run(t, all), run(t, "\ufeff"+all))
	require.Equal(t, run(t, all), run(t, utf16))
	require.JSONEq(t, want, run(t, object))
	require.JSONEq(t, want, toJSON(t, run(t, "--- # the driver\n"+strings.TrimSpace(document))))
	require.JSONEq(t, want, toJSON(t, run(t, "--- "+object+"\n...\n")))
	require.JSONEq(t, want, toJSON(t, run(t, "%YAML 1.1\n---\n"+document)))
	require.JSONEq(t, list("List", want), run(t, list("List", object)))
	require.JSONEq(t, list("List", want), toJSON(t, run(t, string(listAsYAML))))
	indented := "kind: List\nitems:\n  - {kind: Secret} # as it was\n  - " + object + "\nfuture: 1\n"
	require.JSONEq(t, list("List", want), toJSON(t, run(t, indented)))
	require.Contains(t, run(t, indented), "{kind: Secret} # as it was")
	require.JSONEq(t, list("DaemonSetList", bare(want)), run(t, list("DaemonSetList", bare(object))))
	require.JSONEq(t, want, strings.TrimPrefix(run(t, "{}\n"+object), "{}"))
}

func TestIsIdempotentAfterEveryMarker(t *testing.T) {
	_, document := sample(t)
	_, bare, _ := strings.Cut(document, "\n")
	for _, input := range []string{
		"--- # Source: x\n" + bare, "---\t# Source: x\r\n" + document, "---  \n" + document, "--- " + toJSON(t, document),
		"--- {note: flow, " + toJSON(t, document)[1:], "--- !!map\n" + bare,
	} {
		once := run(t, input)
		require.Equal(t, once, run(t, once))
	}
}

func TestNamesTheFaultOfAMalformedDaemonSetInJSON(t *testing.T) {
	_, document := sample(t)
	_, err := Stream(strings.NewReader(toJSON(t, strings.Replace(document, "image: setup", "image: [setup]", 1))), options())
	require.ErrorContains(t, err, "initContainers.image")
	require.NotContains(t, err.Error(), "end of JSON")
}

func TestRefusals(t *testing.T) {
	all, document := sample(t)
	for input, want := range map[string]string{
		"":                         "has no DaemonSet csi-nodeplugin-fluid",
		"kind: Secret\n---\n- a\n": "has no DaemonSet",
		all + "---\na: [b\n":       "starts on line 42",
		strings.Replace(document, "name: plugins", "name: main", 1):                     `lacks the container "plugins"`,
		strings.Replace(document, "futureVolume: {}", "hostPath: {path: /}", 1):         `container "plugins" could still read the kubelet's private key through volume "other"`,
		strings.Replace(document, "mountPropagation: HostToContainer", "subPath: a", 1): "subPath",
		strings.Replace(document, "image: setup", "image: [setup]", 1):                  "malformed",
	} {
		output, err := Stream(strings.NewReader(input), options())
		require.ErrorContains(t, err, want)
		require.Empty(t, output)
	}
	_, err := Stream(strings.NewReader(all), Options{Image: "two words"})
	require.ErrorContains(t, err, "is not an image reference")
}

// requirePatchDoesTheSame takes a document that is one DaemonSet, and returns the operations.
func requirePatchDoesTheSame(t *testing.T, document string) jsonpatch.Patch {
	output, err := Patch(strings.NewReader(document), options())
	require.NoError(t, err)
	var kustomization struct{ Patches []kustomizePatch }
	require.NoError(t, yaml.UnmarshalStrict(output, &kustomization))
	patch, err := jsonpatch.DecodePatch([]byte(toJSON(t, kustomization.Patches[0].Patch)))
	require.NoError(t, err)
	patched, err := patch.Apply([]byte(toJSON(t, document)))
	require.NoError(t, err)
	require.JSONEq(t, toJSON(t, run(t, document)), string(patched))
	return patch
}

func TestPatch(t *testing.T) {
	_, document := sample(t)
	requirePatchDoesTheSame(t, toJSON(t, document))
	requirePatchDoesTheSame(t, strings.Replace(document, "initContainers:", "otherContainers:", 1))
	patch := requirePatchDoesTheSame(t, document)

	apply := func(old, changed string) (string, error) {
		require.Contains(t, document, old)
		patched, err := patch.Apply([]byte(toJSON(t, strings.ReplaceAll(document, old, changed))))
		return string(patched), err
	}
	patched, err := apply("--v=5", "--v=2")
	require.NoError(t, err)
	require.Contains(t, patched, "--v=2", "the patch must not pin what it does not change")
	for old, changed := range map[string]string{"/data/kubelet": "/var/lib/kubelet", "/etc/pki": "/etc/other", "name: plugins": "name: other"} {
		_, err := apply(old, changed)
		require.ErrorIs(t, err, jsonpatch.ErrTestFailed, old)
	}

	for input, want := range map[string]string{run(t, document): "has the sidecar already", document + "---\n" + document: "a second DaemonSet", "": "has no DaemonSet"} {
		_, err := Patch(strings.NewReader(input), options())
		require.ErrorContains(t, err, want)
	}
}

func FuzzStream(f *testing.F) {
	all, document := sample(f)
	f.Add(all)
	f.Add(toJSON(f, document))
	f.Fuzz(func(t *testing.T, input string) {
		once, err := Stream(strings.NewReader(input), options())
		if err == nil {
			require.Equal(t, string(once), run(t, string(once)))
		}
	})
}
