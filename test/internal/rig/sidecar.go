package rig

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeward/nodeward/csi/delegate"
	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
)

// Nodeward returns the binary under test: NODEWARD_BINARY, or a new build.
func Nodeward(t T, race bool) string {
	if binary := os.Getenv("NODEWARD_BINARY"); binary != "" {
		return binary
	}
	return Build(t, "./cmd/nodeward", race)
}

// Sidecar is `nodeward serve` for one Node, with a pod-bound token and the
// release's settings. Its fields may be changed before it is launched.
type Sidecar struct {
	*Process
	Binary, Node                      string
	StateDir, TokenFile, SettingsFile string
	// Listen is the address in the generated kubeconfig. Endpoint is the address of the health checks and metrics.
	Listen, Endpoint string
	// Upstream is the configuration with which the sidecar reaches the API server.
	Upstream *rest.Config
	// Flags are added to the end of the command line.
	Flags []string
	// Attributes are the attributes of the sidecar's process.
	Attributes *syscall.SysProcAttr

	// Conn and API are clients of the gRPC socket.
	Conn *grpc.ClientConn
	API  nodewardv1.NodewardClient
	// GeneratedConfig and Generated use the kubeconfig that the sidecar generated at its first launch.
	// Like Fluid, they do not notice a later change of that file.
	GeneratedConfig *rest.Config
	Generated       kubernetes.Interface

	dir string
}

// NewSidecar prepares a sidecar, and does not launch it.
func (r *Release) NewSidecar(t T, binary, node string) *Sidecar {
	dir := TempDir(t)
	s := &Sidecar{
		Binary:       binary,
		Node:         node,
		StateDir:     filepath.Join(dir, "state"),
		TokenFile:    filepath.Join(dir, "token"),
		SettingsFile: filepath.Join(dir, "settings.yaml"),
		Listen:       "127.0.0.1:" + FreePort(t),
		Endpoint:     "127.0.0.1:" + FreePort(t),
		Upstream:     r.WithToken(""),
		dir:          dir,
	}
	s.Upstream.BearerTokenFile = s.TokenFile
	Replace(t, s.TokenFile, []byte(r.Token(t, r.Account, node)))
	Replace(t, s.SettingsFile, r.Settings(t))
	return s
}

// Serve returns a sidecar that is ready, on a new Node with these labels.
func (r *Release) Serve(t T, binary string, labels map[string]string) *Sidecar {
	t.Helper()
	return r.NewSidecar(t, binary, r.NewNode(t, labels)).Start(t)
}

// Replace writes a file in one step, as the kubelet does.
func Replace(t T, path string, data []byte) {
	require.NoError(t, os.WriteFile(path+".new", data, 0o644))
	require.NoError(t, os.Rename(path+".new", path))
}

// Socket is the path of the gRPC socket.
func (s *Sidecar) Socket() string { return filepath.Join(s.StateDir, "nodeward.sock") }

// Kubeconfig is the path of the generated kubeconfig.
func (s *Sidecar) Kubeconfig() string { return filepath.Join(s.StateDir, "kubeconfig") }

// Command returns the sidecar's `nodeward serve` command.
func (s *Sidecar) Command(t T) *exec.Cmd {
	kubeconfig := filepath.Join(s.dir, "kubeconfig")
	Replace(t, kubeconfig, Must(os.ReadFile(WriteKubeconfig(t, s.Upstream)))(t))
	command := exec.Command(s.Binary, append([]string{
		"serve", "--kubeconfig", kubeconfig, "--node-name", s.Node, "--state-dir", s.StateDir,
		"--listen", s.Listen, "--http-endpoint", s.Endpoint, "--settings", s.SettingsFile,
	}, s.Flags...)...)
	command.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "GOGC=")
	command.SysProcAttr = s.Attributes
	return command
}

// Launch starts the process and waits until it listens, ready or not.
func (s *Sidecar) Launch(t T) *Sidecar {
	t.Helper()
	process := Start(t, filepath.Join(s.dir, "nodeward.log"), s.Command(t))
	s.Process = process
	t.Cleanup(func() { require.NotContains(t, process.Log(), "DATA RACE") })
	s.AwaitUp(t, "/healthz", func() error { _, err := s.Get("/healthz"); return err })
	if s.Conn == nil {
		s.Conn = Dial(t, s.Socket())
		s.API = nodewardv1.NewNodewardClient(s.Conn)
		s.LoadKubeconfig(t)
	}
	Await(t, "the gRPC socket", func() error {
		_, err := s.API.GetStatus(t.Context(), &nodewardv1.GetStatusRequest{})
		return err
	})
	return s
}

// Dial connects to a unix socket. The connection recovers soon after the server restarts.
func Dial(t T, socket string) *grpc.ClientConn {
	conn := Must(delegate.Dial(socket))(t)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	return conn
}

// LoadKubeconfig reads the generated kubeconfig, as Fluid's plugin does when it starts.
func (s *Sidecar) LoadKubeconfig(t T) {
	s.GeneratedConfig = Must(clientcmd.BuildConfigFromFlags("", s.Kubeconfig()))(t)
	s.Generated = Client(t, s.GeneratedConfig)
}

// Start launches the process and waits until it is ready.
func (s *Sidecar) Start(t T) *Sidecar {
	t.Helper()
	s.Launch(t).AwaitReady(t)
	return s
}

// AwaitReady waits for /readyz.
func (s *Sidecar) AwaitReady(t T) {
	t.Helper()
	s.AwaitUp(t, "/readyz", func() error { _, err := s.Get("/readyz"); return err })
}

// Restart kills the process and starts another.
func (s *Sidecar) Restart(t T) {
	t.Helper()
	s.Stop(syscall.SIGKILL)
	s.Start(t)
}

// Get reads a route of the HTTP endpoint. Any status but 200 is an error.
func (s *Sidecar) Get(path string) (string, error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	resp, err := client.Get("http://" + s.Endpoint + path)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", resp.Status, body)
	}
	return string(body), err
}

// Metric returns the value of a series, given as /metrics prints it.
func (s *Sidecar) Metric(t T, series string) float64 {
	t.Helper()
	return Sample(t, s.Scrape(t), series)
}

// AwaitMetric waits until the series has the value.
func (s *Sidecar) AwaitMetric(t T, series string, want float64) {
	t.Helper()
	AwaitValue(t, series, want, func() float64 { return s.Metric(t, series) })
}

// Sample finds a series in Prometheus' text format.
func Sample(t T, metrics, series string) float64 {
	t.Helper()
	_, rest, found := strings.Cut(metrics, "\n"+series+" ")
	require.True(t, found, "no series %s", series)
	value, _, _ := strings.Cut(rest, "\n")
	return Must(strconv.ParseFloat(value, 64))(t)
}

// Status asks the sidecar about itself.
func (s *Sidecar) Status(t T) *nodewardv1.GetStatusResponse {
	t.Helper()
	return Must(s.API.GetStatus(t.Context(), &nodewardv1.GetStatusRequest{}, grpc.WaitForReady(true)))(t)
}

// AwaitVerdict waits until the policy self-test has this verdict.
func (s *Sidecar) AwaitVerdict(t T, verdict nodewardv1.Proof_Verdict) {
	t.Helper()
	AwaitThat(t, "the policy self-test to report "+verdict.String(),
		func() *nodewardv1.Proof { return s.Status(t).GetProof() },
		func(selfTest *nodewardv1.Proof) bool { return selfTest.GetVerdict() == verdict })
}

// AwaitAnnotation waits until the sidecar has seen the annotation on its Node. Before that, a request that breaks a
// new restriction is refused by the policy, and not by the sidecar.
func (s *Sidecar) AwaitAnnotation(t T, key, value string) {
	t.Helper()
	seenAnnotations := func() map[string]string {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stream := Must(s.API.WatchNode(ctx, &nodewardv1.WatchNodeRequest{}, grpc.WaitForReady(true)))(t)
		return Must(stream.Recv())(t).GetNode().GetAnnotations()
	}
	what := fmt.Sprintf("the sidecar to see the annotation %s=%q", key, value)
	AwaitThat(t, what, seenAnnotations, func(annotations map[string]string) bool {
		seen, ok := annotations[key]
		return ok && seen == value
	})
}

// Patch changes labels through the generated kubeconfig.
func (s *Sidecar) Patch(t T, changes Changes) error {
	return PatchLabels(t, s.Generated, s.Node, changes, metav1.PatchOptions{})
}

// Change changes labels through nodeward.v1.
func (s *Sidecar) Change(ctx context.Context, changes Changes) error {
	req := &nodewardv1.ChangeLabelsRequest{Set: map[string]string{}}
	for key, value := range changes {
		if value == nil {
			req.Remove = append(req.Remove, key)
		} else {
			req.Set[key] = *value
		}
	}
	_, err := s.API.ChangeLabels(ctx, req)
	return err
}

// StageRequest returns a request like the kubelet's.
func StageRequest(volume string, attributes map[string]string) *csi.NodeStageVolumeRequest {
	return &csi.NodeStageVolumeRequest{
		VolumeId: volume, StagingTargetPath: "/staging", VolumeContext: attributes,
		VolumeCapability: &csi.VolumeCapability{
			AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
			AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY},
		},
	}
}

// Stage calls csi.v1's NodeStageVolume.
func Stage(ctx context.Context, conn *grpc.ClientConn, volume string, attributes map[string]string) error {
	_, err := csi.NewNodeClient(conn).NodeStageVolume(ctx, StageRequest(volume, attributes))
	return err
}

// Unstage calls csi.v1's NodeUnstageVolume.
func Unstage(ctx context.Context, conn *grpc.ClientConn, volume string) error {
	request := &csi.NodeUnstageVolumeRequest{VolumeId: volume, StagingTargetPath: "/staging"}
	_, err := csi.NewNodeClient(conn).NodeUnstageVolume(ctx, request)
	return err
}
