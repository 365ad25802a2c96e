//go:build linux

// Package faults breaks things around a real sidecar that is under load.
package faults

import (
	"flag"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/test/internal/rig"
)

var (
	seed   = flag.Uint64("seed", 1, "seed of the faults' order and the callers' choices")
	rounds = flag.Int("rounds", 1, "how often each fault happens")

	// Set once by TestMain.
	binary  string
	cluster *rig.Cluster
)

func TestMain(m *testing.M) {
	os.Exit(rig.MainWithMounts(func(t rig.T) int {
		binary, cluster = rig.Nodeward(t, true), rig.StartCluster(t, rig.Options{NoAudit: true})
		return m.Run()
	}))
}

const values = "proof: {interval: 1s}\n"

type scene struct {
	*rig.Release
	// owner is the test that the sidecar's processes belong to.
	owner   *testing.T
	node    string
	sidecar *rig.Sidecar
	proxy   *rig.Proxy
	// volumes maps a label to its PV.
	volumes map[string]string
}

func newScene(t *testing.T) *scene {
	s := &scene{Release: cluster.Install(t, values), owner: t, node: cluster.NewNode(t, nil), volumes: map[string]string{}}
	s.sidecar = s.NewSidecar(t, binary, s.node)
	s.sidecar.Flags = []string{"--kubelet-dir", string(rig.NewKubeletDir(t))}
	rig.Tmpfs(t, s.sidecar.StateDir, "size=256k")
	s.proxy = s.sidecar.Interpose(t)
	s.sidecar.Start(t)
	return s
}

// A fault calls endure while it lasts, and undoes only what nodeward cannot.
type fault struct {
	name   string
	strike func(t *testing.T, s *scene, endure func())
}

func processFaults() []fault {
	return []fault{
		{"kill -9, leaving a stale socket", func(_ *testing.T, s *scene, endure func()) {
			s.sidecar.Stop(syscall.SIGKILL)
			endure()
			s.sidecar.Start(s.owner)
		}},
		{"callers that stall", func(t *testing.T, s *scene, endure func()) {
			for range 20 {
				for network, address := range map[string]string{"tcp": s.sidecar.Listen, "unix": s.sidecar.Socket()} {
					conn := rig.Must(net.Dial(network, address))(t)
					t.Cleanup(func() { require.NoError(t, conn.Close()) })
				}
			}
			// A watcher that never reads.
			rig.Must(s.sidecar.API.WatchNode(t.Context(), &nodewardv1.WatchNodeRequest{}))(t)
			endure()
		}},
	}
}

func serverFaults() []fault {
	return []fault{
		{"API server stopped", func(t *testing.T, s *scene, endure func()) {
			s.APIServer.Stop(syscall.SIGKILL)
			endure()
			rig.Must(s.sidecar.Get("/healthz"))(t)
			s.StartAPIServer(t)
		}},
		{"API server hung", func(t *testing.T, s *scene, endure func()) {
			require.NoError(t, s.APIServer.Process.Signal(syscall.SIGSTOP))
			defer func() { require.NoError(t, s.APIServer.Process.Signal(syscall.SIGCONT)) }()
			endure()
			rig.Must(s.sidecar.Get("/healthz"))(t)
		}},
		{"API server answering 429", func(_ *testing.T, s *scene, endure func()) {
			s.proxy.Interfere(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				w.Header().Set("Retry-After", "1")
				w.WriteHeader(http.StatusTooManyRequests)
			})
			endure()
			s.proxy.Interfere(nil)
		}},
		{"watch and writes dropped", func(_ *testing.T, s *scene, endure func()) {
			for range 3 {
				s.proxy.CloseClientConnections()
				endure()
			}
		}},
		{"binding deleted and restored", func(t *testing.T, s *scene, endure func()) {
			restore := s.DeleteBinding(t)
			s.sidecar.AwaitVerdict(t, nodewardv1.Proof_VERDICT_NOT_ENFORCED)
			endure()
			restore()
			s.sidecar.AwaitVerdict(t, nodewardv1.Proof_VERDICT_ENFORCED)
		}},
		{"Node deleted and re-created", func(t *testing.T, s *scene, endure func()) {
			s.Kubectl(t, "", "delete", "node", s.node)
			endure()
			s.CreateNode(t, s.node, nil)
		}},
		{"policy tightened, then loosened", func(t *testing.T, s *scene, endure func()) {
			const extra, other = "fluid.io/f-extra", "example.com/other"
			s.Upgrade(t, values+"restrictions: {allowedLabels: [fluid.io/f-load0, fluid.io/f-load4]}")
			rig.Until(t, "the tighter policy", func() bool {
				return s.sidecar.Change(t.Context(), rig.Remove(extra)) == nil && s.sidecar.Change(t.Context(), rig.Set(extra)) != nil
			})
			require.ErrorContains(t, s.sidecar.Change(t.Context(), rig.Set(extra)), "allowed-labels")
			endure()
			s.Upgrade(t, values+"driver: {labels: {keys: ["+other+"]}}")
			require.ErrorContains(t, s.sidecar.Change(t.Context(), rig.Set(other)), "driver.labels")
		}},
	}
}

func fileFaults() []fault {
	// Each ends with the earlier token revoked, so that service resumes only with the new one.
	withToken := func(during func(*testing.T, *scene, func())) func(*testing.T, *scene, func()) {
		return func(t *testing.T, s *scene, endure func()) {
			earlier := rig.Client(t, s.WithToken(string(rig.Must(os.ReadFile(s.sidecar.TokenFile))(t))))
			during(t, s, endure)
			s.Kubectl(t, "", "delete", "pods", "--all", "--force", "--namespace", s.Name)
			rig.Replace(t, s.sidecar.TokenFile, []byte(s.Token(t, s.Account, s.node)))
			rig.Until(t, "the earlier token to end", func() bool {
				_, err := earlier.CoreV1().Nodes().Get(t.Context(), s.node, metav1.GetOptions{})
				return apierrors.IsUnauthorized(err)
			})
		}
	}
	return []fault{
		{"token rotated", withToken(func(*testing.T, *scene, func()) {})},
		{"token expired", withToken(func(t *testing.T, s *scene, endure func()) {
			rig.Replace(t, s.sidecar.TokenFile, []byte(s.Expired(t, s.Token(t, s.Account, s.node))))
			endure()
			require.ErrorContains(t, s.sidecar.Change(t.Context(), rig.Set("fluid.io/f-load-extra")), "rejects nodeward's token")
		})},
		{"token unreadable", withToken(func(t *testing.T, s *scene, endure func()) {
			require.NoError(t, os.Remove(s.sidecar.TokenFile))
			endure()
			require.NoError(t, s.sidecar.Change(t.Context(), rig.Set("fluid.io/f-load-extra")), "the last good token must serve")
		})},
		{"state directory full", func(t *testing.T, s *scene, endure func()) {
			// A smaller record frees a little room, so fill until one finds none.
			rig.Until(t, "a record to find no room", func() bool {
				require.ErrorIs(t, os.WriteFile(filepath.Join(s.sidecar.StateDir, rig.Name("filler")), make([]byte, 1<<20), 0o600), syscall.ENOSPC)
				return strings.Contains(s.sidecar.Status(t).GetNotReadyReason(), "must have free space")
			})
			endure()
			rig.Run(t, "find", s.sidecar.StateDir, "-name", "filler-*", "-delete")
		}},
		{"state directory damaged", func(t *testing.T, s *scene, endure func()) {
			s.sidecar.Stop(syscall.SIGKILL)
			require.NoError(t, os.Truncate(filepath.Join(s.sidecar.StateDir, "labels.json"), 7))
			require.NoError(t, os.Remove(s.sidecar.Kubeconfig()))
			require.NoError(t, os.Mkdir(s.sidecar.Kubeconfig(), 0o755))
			s.sidecar.Start(s.owner)
			require.FileExists(t, s.sidecar.Kubeconfig())
			endure()
		}},
	}
}

func TestFaultsUnderLoad(t *testing.T) {
	t.Log("seed", *seed)
	s, dice := newScene(t), rand.New(rand.NewPCG(*seed, 0))
	s.startLoad(t, 0).finish(t)
	// Idle connections come and go, and each has a few goroutines.
	ceiling := s.sidecar.Metric(t, "go_goroutines") + 4

	faults := slices.Concat(processFaults(), serverFaults(), fileFaults())
	for range *rounds {
		dice.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, f := range faults {
			loadSeed := dice.Uint64()
			require.True(t, t.Run(f.name, func(t *testing.T) {
				l := s.startLoad(t, loadSeed)
				l.endure(t)
				l.faulty.Store(true)
				f.strike(t, s, func() { l.endure(t) })
				l.finish(t)
			}))
			rig.Until(t, "no goroutine to be left over", func() bool { return s.sidecar.Metric(t, "go_goroutines") <= ceiling })
			// The watch must be alive again too.
			mark := rig.Name("fluid.io/f-mark")
			s.Label(t, s.node, rig.Set(mark))
			rig.Until(t, "the watch", func() bool { return strings.Contains(s.sidecar.Status(t).String(), mark) })
			s.Label(t, s.node, rig.Remove(mark))
		}
	}
}
