//go:build linux

// Package faults breaks things around a real sidecar that is under load.
package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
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

	// TestMain sets these once.
	binary  string
	cluster *rig.Cluster
)

func TestMain(m *testing.M) {
	os.Exit(rig.MainWithMounts(func(t rig.T) int {
		binary = rig.Nodeward(t, true)
		cluster = rig.StartCluster(t, rig.Options{NoAudit: true})
		return m.Run()
	}))
}

// quickSelfTest is the chart's values with which the sidecar repeats the policy self-test every second.
const quickSelfTest = "proof: {interval: 1s}\n"

// fixture is a release and one sidecar. The sidecar has a small state directory, and reaches the API server through
// a proxy.
type fixture struct {
	*rig.Release
	// owner is the test that the sidecar's processes belong to.
	owner   *testing.T
	node    string
	sidecar *rig.Sidecar
	proxy   *rig.Proxy
	// volumes maps a label to its PV.
	volumes map[string]string
}

func newFixture(t *testing.T) *fixture {
	s := &fixture{
		Release: cluster.Install(t, quickSelfTest),
		owner:   t,
		node:    cluster.NewNode(t, nil),
		volumes: map[string]string{},
	}
	s.sidecar = s.NewSidecar(t, binary, s.node)
	s.sidecar.Flags = []string{"--kubelet-dir", string(rig.NewKubeletDir(t))}
	rig.Tmpfs(t, s.sidecar.StateDir, "size=256k")
	s.proxy = s.sidecar.Interpose(t)
	s.sidecar.Start(t)
	return s
}

// injection causes a fault. While the fault lasts, it calls awaitCalls, which returns once every caller has finished
// some calls. It then undoes only what the sidecar cannot recover from by itself.
type injection func(t *testing.T, s *fixture, awaitCalls func())

type fault struct {
	name   string
	inject injection
}

func processFaults() []fault {
	return []fault{
		{"kill -9, leaving a stale socket", func(_ *testing.T, s *fixture, awaitCalls func()) {
			s.sidecar.Stop(syscall.SIGKILL)
			awaitCalls()
			s.sidecar.Start(s.owner)
		}},
		{"callers that stall", func(t *testing.T, s *fixture, awaitCalls func()) {
			for range 20 {
				for network, address := range map[string]string{"tcp": s.sidecar.Listen, "unix": s.sidecar.Socket()} {
					conn := rig.Must(net.Dial(network, address))(t)
					t.Cleanup(func() { require.NoError(t, conn.Close()) })
				}
			}
			// This watch is never read.
			rig.Must(s.sidecar.API.WatchNode(t.Context(), &nodewardv1.WatchNodeRequest{}))(t)
			awaitCalls()
		}},
	}
}

func serverFaults() []fault {
	return []fault{
		{"API server stopped", func(t *testing.T, s *fixture, awaitCalls func()) {
			s.APIServer.Stop(syscall.SIGKILL)
			awaitCalls()
			rig.Must(s.sidecar.Get("/healthz"))(t)
			s.StartAPIServer(t)
		}},
		{"API server hung", func(t *testing.T, s *fixture, awaitCalls func()) {
			require.NoError(t, s.APIServer.Process.Signal(syscall.SIGSTOP))
			defer func() { require.NoError(t, s.APIServer.Process.Signal(syscall.SIGCONT)) }()
			awaitCalls()
			rig.Must(s.sidecar.Get("/healthz"))(t)
		}},
		{"API server answering 429", func(_ *testing.T, s *fixture, awaitCalls func()) {
			s.proxy.Interfere(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				w.Header().Set("Retry-After", "1")
				w.WriteHeader(http.StatusTooManyRequests)
			})
			awaitCalls()
			s.proxy.Interfere(nil)
		}},
		{"watch and writes dropped", func(_ *testing.T, s *fixture, awaitCalls func()) {
			for range 3 {
				s.proxy.CloseClientConnections()
				awaitCalls()
			}
		}},
		{"binding deleted and restored", func(t *testing.T, s *fixture, awaitCalls func()) {
			restore := s.DeleteBinding(t)
			s.sidecar.AwaitVerdict(t, nodewardv1.Proof_VERDICT_NOT_ENFORCED)
			awaitCalls()
			restore()
			s.sidecar.AwaitVerdict(t, nodewardv1.Proof_VERDICT_ENFORCED)
		}},
		{"Node deleted and re-created", func(t *testing.T, s *fixture, awaitCalls func()) {
			s.Kubectl(t, "", "delete", "node", s.node)
			awaitCalls()
			s.CreateNode(t, s.node, nil)
		}},
		{"policy tightened, then loosened", func(t *testing.T, s *fixture, awaitCalls func()) {
			const (
				extra = "fluid.io/f-extra"
				other = "example.com/other"
			)
			s.Upgrade(t, quickSelfTest+"restrictions: {allowedLabels: [fluid.io/f-load0, fluid.io/f-load4]}")
			rig.Await(t, "the stricter policy", func() error {
				if err := s.sidecar.Change(t.Context(), rig.Remove(extra)); err != nil {
					return err
				}
				if s.sidecar.Change(t.Context(), rig.Set(extra)) == nil {
					return fmt.Errorf("the label %s was admitted", extra)
				}
				return nil
			})
			require.ErrorContains(t, s.sidecar.Change(t.Context(), rig.Set(extra)), "allowed-labels")
			awaitCalls()
			s.Upgrade(t, quickSelfTest+"driver: {labels: {keys: ["+other+"]}}")
			require.ErrorContains(t, s.sidecar.Change(t.Context(), rig.Set(other)), "driver.labels")
		}},
	}
}

// thenRotateToken injects the fault, and then gives the sidecar a new token and revokes the earlier one.
// The sidecar can therefore resume its service only with the new token.
func thenRotateToken(inject injection) injection {
	return func(t *testing.T, s *fixture, awaitCalls func()) {
		earlier := rig.Client(t, s.WithToken(string(rig.Must(os.ReadFile(s.sidecar.TokenFile))(t))))
		inject(t, s, awaitCalls)
		// A token is valid only as long as its pod exists.
		s.Kubectl(t, "", "delete", "pods", "--all", "--force", "--namespace", s.Name)
		rig.Replace(t, s.sidecar.TokenFile, []byte(s.Token(t, s.Account, s.node)))
		useEarlierToken := func() error {
			_, err := earlier.CoreV1().Nodes().Get(t.Context(), s.node, metav1.GetOptions{})
			return err
		}
		rig.AwaitThat(t, "the earlier token to be rejected", useEarlierToken, apierrors.IsUnauthorized)
	}
}

func fileFaults() []fault {
	return []fault{
		{"token rotated", thenRotateToken(func(*testing.T, *fixture, func()) {})},
		{"token expired", thenRotateToken(func(t *testing.T, s *fixture, awaitCalls func()) {
			rig.Replace(t, s.sidecar.TokenFile, []byte(s.Expired(t, s.Token(t, s.Account, s.node))))
			awaitCalls()
			err := s.sidecar.Change(t.Context(), rig.Set("fluid.io/f-load-extra"))
			require.ErrorContains(t, err, "rejects nodeward's token")
		})},
		{"token unreadable", thenRotateToken(func(t *testing.T, s *fixture, awaitCalls func()) {
			require.NoError(t, os.Remove(s.sidecar.TokenFile))
			awaitCalls()
			err := s.sidecar.Change(t.Context(), rig.Set("fluid.io/f-load-extra"))
			require.NoError(t, err, "the sidecar must keep using the last good token")
		})},
		{"state directory full", func(t *testing.T, s *fixture, awaitCalls func()) {
			// The sidecar frees a little space whenever its records shrink, so the directory is filled repeatedly.
			rig.AwaitText(t, "the reason why the sidecar is not ready", "must have free space", func() string {
				filler := filepath.Join(s.sidecar.StateDir, rig.Name("filler"))
				require.ErrorIs(t, os.WriteFile(filler, make([]byte, 1<<20), 0o600), syscall.ENOSPC)
				return s.sidecar.Status(t).GetNotReadyReason()
			})
			awaitCalls()
			rig.Run(t, "find", s.sidecar.StateDir, "-name", "filler-*", "-delete")
		}},
		{"state directory damaged", func(t *testing.T, s *fixture, awaitCalls func()) {
			s.sidecar.Stop(syscall.SIGKILL)
			require.NoError(t, os.Truncate(filepath.Join(s.sidecar.StateDir, "labels.json"), 7))
			require.NoError(t, os.Remove(s.sidecar.Kubeconfig()))
			require.NoError(t, os.Mkdir(s.sidecar.Kubeconfig(), 0o755))
			s.sidecar.Start(s.owner)
			require.FileExists(t, s.sidecar.Kubeconfig())
			awaitCalls()
		}},
	}
}

func TestFaultsUnderLoad(t *testing.T) {
	t.Log("seed", *seed)
	s := newFixture(t)
	dice := rand.New(rand.NewPCG(*seed, 0))
	s.startLoad(t, 0).finish(t)
	// Idle connections come and go, and each has a few goroutines.
	goroutines := func() float64 { return s.sidecar.Metric(t, "go_goroutines") }
	maxGoroutines := goroutines() + 4

	faults := slices.Concat(processFaults(), serverFaults(), fileFaults())
	for range *rounds {
		for _, i := range dice.Perm(len(faults)) {
			f := faults[i]
			loadSeed := dice.Uint64()
			require.True(t, t.Run(f.name, func(t *testing.T) {
				l := s.startLoad(t, loadSeed)
				l.awaitCalls(t)
				l.faultHasBegun.Store(true)
				f.inject(t, s, func() { l.awaitCalls(t) })
				l.finish(t)
			}))
			rig.AwaitThat(t, fmt.Sprintf("at most %v goroutines", maxGoroutines), goroutines, func(count float64) bool {
				return count <= maxGoroutines
			})
			// The watch must be alive again too.
			mark := rig.Name("fluid.io/f-mark")
			s.Label(t, s.node, rig.Set(mark))
			rig.AwaitText(t, "the sidecar's status", mark, func() string { return s.sidecar.Status(t).String() })
			s.Label(t, s.node, rig.Remove(mark))
		}
	}
}
