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

// mustInject returns the manifests with the sidecar added.
func mustInject(t testing.TB, input string) string {
	t.Helper()
	output, err := Stream(strings.NewReader(input), options())
	require.NoError(t, err)
	return string(output)
}

// sample returns the test's manifests, and the DaemonSet's document in them.
func sample(t testing.TB) (all, daemonSet string) {
	data, err := os.ReadFile("testdata/manifests.yaml")
	require.NoError(t, err)
	return string(data), daemonSetDocument(string(data))
}

// daemonSetDocument relies on the DaemonSet being the first document with a comment from `helm template`.
func daemonSetDocument(manifests string) string {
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

// refusal is an input, and a part of the error that it must cause.
type refusal struct{ input, wantErr string }

func TestInjects(t *testing.T) {
	all, before := sample(t)
	output := mustInject(t, all)
	after := daemonSetDocument(output)
	require.Equal(t, strings.Replace(all, before, after, 1), output, "other documents must keep their bytes")
	require.Equal(t, output, mustInject(t, output))
	for _, unknownField := range []string{
		`"futureTop":9007199254740993`,
		`"futurePod":{"a":[1,null]}`,
		`"futureContainer":"on"`,
		`"futureMount":true`,
		`"futureVolume":{}`,
	} {
		require.Contains(t, toJSON(t, after), unknownField)
	}

	pod := injectedPod(t, after)
	sidecar := pod.InitContainers[0]
	require.Equal(t, "nodeward", sidecar.Name)
	require.Equal(t, "example.com/nodeward:v1", sidecar.Image)
	require.Equal(t, corev1.ContainerRestartPolicyAlways, *sidecar.RestartPolicy)
	require.Equal(t, "/healthz", sidecar.StartupProbe.HTTPGet.Path)
	require.Equal(t, "setup", pod.InitContainers[1].Name)
	require.Equal(t, []string{"--v=5", "--kubelet-kube-config=/run/nodeward/kubeconfig"}, pod.Containers[1].Args)

	var mounts []string
	for _, container := range pod.Containers {
		for _, mount := range container.VolumeMounts {
			description := container.Name + " " + mount.MountPath
			if mount.MountPropagation != nil {
				require.Equal(t, mount.MountPath, hostpath.Of(pod, mount.Name))
				description += " " + string(*mount.MountPropagation)
			}
			mounts = append(mounts, description)
		}
	}
	require.Equal(t, []string{
		"node-driver-registrar /data/kubelet/csi-plugins HostToContainer",
		"plugins /data/kubelet/pods Bidirectional",
		"plugins /data/kubelet/plugins Bidirectional",
		"plugins /data/kubelet/csi-plugins Bidirectional",
		"plugins /other",
		"plugins /run/nodeward",
	}, mounts)
	require.NotContains(t, after, "/etc/pki")
	require.NotContains(t, after, "kubelet.conf")
}

func TestInjectingAgainTakesTheNewOptions(t *testing.T) {
	all, _ := sample(t)
	withoutMounts := Options{Image: `a"b:{{c}}#`, DaemonSet: fluid.DaemonSet}
	output, err := Stream(strings.NewReader(mustInject(t, all)), withoutMounts)
	require.NoError(t, err)
	pod := injectedPod(t, daemonSetDocument(string(output)))
	require.Len(t, pod.InitContainers, 2)
	require.Equal(t, `a"b:{{c}}#`, pod.InitContainers[0].Image)
	require.NotContains(t, string(output), "/sealed")
}

func TestSymlinkModeLeavesMountsUnknown(t *testing.T) {
	_, document := sample(t)
	require.Contains(t, mustInject(t, document), "--kubelet-dir")
	const symlinkMode = "env: [{name: NODEPUBLISH_METHOD, value: symlink}]"
	withSymlinks := strings.Replace(document, `futureContainer: "on"`, symlinkMode, 1)
	require.NotContains(t, mustInject(t, withSymlinks), "--kubelet-dir")
}

func TestTakesOtherEncodingsAndLineEndings(t *testing.T) {
	all, _ := sample(t)
	want := mustInject(t, all)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(all)
	require.NoError(t, err)
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

	require.Equal(t, crlf(want), mustInject(t, crlf(all)))
	require.Equal(t, want, mustInject(t, "\ufeff"+all))
	require.Equal(t, want, mustInject(t, utf16))
}

func TestTakesJSONAndYAMLMarkers(t *testing.T) {
	_, document := sample(t)
	object := toJSON(t, document)
	want := toJSON(t, mustInject(t, document))

	require.JSONEq(t, want, mustInject(t, object))
	require.JSONEq(t, want, strings.TrimPrefix(mustInject(t, "{}\n"+object), "{}"))
	require.JSONEq(t, want, toJSON(t, mustInject(t, "--- # the driver\n"+strings.TrimSpace(document))))
	require.JSONEq(t, want, toJSON(t, mustInject(t, "--- "+object+"\n...\n")))
	require.JSONEq(t, want, toJSON(t, mustInject(t, "%YAML 1.1\n---\n"+document)))
}

func TestTakesLists(t *testing.T) {
	_, document := sample(t)
	object := toJSON(t, document)
	want := toJSON(t, mustInject(t, document))
	list := func(kind, item string) string {
		return `{"kind":"` + kind + `","future":1,"items":[{"kind":"Secret"},` + item + `]}`
	}
	require.JSONEq(t, list("List", want), mustInject(t, list("List", object)))

	listAsYAML, err := yaml.JSONToYAML([]byte(list("List", object)))
	require.NoError(t, err)
	require.JSONEq(t, list("List", want), toJSON(t, mustInject(t, string(listAsYAML))))

	indented := "kind: List\nitems:\n  - {kind: Secret} # as it was\n  - " + object + "\nfuture: 1\n"
	require.JSONEq(t, list("List", want), toJSON(t, mustInject(t, indented)))
	require.Contains(t, mustInject(t, indented), "{kind: Secret} # as it was")

	// The items of a typed list have no kind.
	typedList := func(item string) string {
		return list("DaemonSetList", strings.Replace(item, `"kind":"DaemonSet",`, "", 1))
	}
	require.JSONEq(t, typedList(want), mustInject(t, typedList(object)))
}

func TestIsIdempotentAfterEveryMarker(t *testing.T) {
	_, document := sample(t)
	_, withoutComment, _ := strings.Cut(document, "\n")
	for _, input := range []string{
		"--- # Source: x\n" + withoutComment,
		"---\t# Source: x\r\n" + document,
		"---  \n" + document,
		"--- " + toJSON(t, document),
		"--- {note: flow, " + toJSON(t, document)[1:],
		"--- !!map\n" + withoutComment,
	} {
		once := mustInject(t, input)
		require.Equal(t, once, mustInject(t, once))
	}
}

func TestNamesTheFaultOfAMalformedDaemonSetInJSON(t *testing.T) {
	_, document := sample(t)
	malformed := strings.Replace(document, "image: setup", "image: [setup]", 1)
	_, err := Stream(strings.NewReader(toJSON(t, malformed)), options())
	require.ErrorContains(t, err, "initContainers.image")
	require.NotContains(t, err.Error(), "end of JSON")
}

func TestRefusals(t *testing.T) {
	all, document := sample(t)
	edited := func(old, changed string) string { return strings.Replace(document, old, changed, 1) }
	for name, test := range map[string]refusal{
		"no input":            {input: "", wantErr: "has no DaemonSet csi-nodeplugin-fluid"},
		"only other objects":  {input: "kind: Secret\n---\n- a\n", wantErr: "has no DaemonSet"},
		"malformed YAML":      {input: all + "---\na: [b\n", wantErr: "starts on line 42"},
		"a malformed field":   {input: edited("image: setup", "image: [setup]"), wantErr: "malformed"},
		"no plugin container": {input: edited("name: plugins", "name: main"), wantErr: `lacks the container "plugins"`},
		"a mount of the host's root": {
			input:   edited("futureVolume: {}", "hostPath: {path: /}"),
			wantErr: `container "plugins" could still read the kubelet's private key through volume "other"`,
		},
		"a subPath of the kubelet's directory": {
			input:   edited("mountPropagation: HostToContainer", "subPath: a"),
			wantErr: "subPath",
		},
	} {
		t.Run(name, func(t *testing.T) {
			output, err := Stream(strings.NewReader(test.input), options())
			require.ErrorContains(t, err, test.wantErr)
			require.Empty(t, output)
		})
	}
	_, err := Stream(strings.NewReader(all), Options{Image: "two words"})
	require.ErrorContains(t, err, "is not an image reference")
}

// requirePatchDoesTheSame checks that Patch and Stream agree on a document with one DaemonSet, and returns the patch.
func requirePatchDoesTheSame(t *testing.T, document string) jsonpatch.Patch {
	output, err := Patch(strings.NewReader(document), options())
	require.NoError(t, err)
	var kustomization struct{ Patches []kustomizePatch }
	require.NoError(t, yaml.UnmarshalStrict(output, &kustomization))
	patch, err := jsonpatch.DecodePatch([]byte(toJSON(t, kustomization.Patches[0].Patch)))
	require.NoError(t, err)
	patched, err := patch.Apply([]byte(toJSON(t, document)))
	require.NoError(t, err)
	require.JSONEq(t, toJSON(t, mustInject(t, document)), string(patched))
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
	for old, changed := range map[string]string{
		"/data/kubelet": "/var/lib/kubelet",
		"/etc/pki":      "/etc/other",
		"name: plugins": "name: other",
	} {
		_, err := apply(old, changed)
		require.ErrorIs(t, err, jsonpatch.ErrTestFailed, old)
	}
}

func TestPatchRefusals(t *testing.T) {
	_, document := sample(t)
	for _, test := range []refusal{
		{input: mustInject(t, document), wantErr: "has the sidecar already"},
		{input: document + "---\n" + document, wantErr: "a second DaemonSet"},
		{input: "", wantErr: "has no DaemonSet"},
	} {
		_, err := Patch(strings.NewReader(test.input), options())
		require.ErrorContains(t, err, test.wantErr)
	}
}

func FuzzStream(f *testing.F) {
	all, document := sample(f)
	f.Add(all)
	f.Add(toJSON(f, document))
	f.Fuzz(func(t *testing.T, input string) {
		once, err := Stream(strings.NewReader(input), options())
		if err == nil {
			require.Equal(t, string(once), mustInject(t, string(once)))
		}
	})
}
