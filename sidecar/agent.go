package sidecar

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/nodeward/nodeward/csi"
	"github.com/nodeward/nodeward/internal/mounttable"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/internal/statefile"
	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
	"github.com/nodeward/nodeward/sidecar/internal/credential"
	"github.com/nodeward/nodeward/sidecar/internal/events"
	"github.com/nodeward/nodeward/sidecar/internal/grpcapi"
	"github.com/nodeward/nodeward/sidecar/internal/httpapi"
	"github.com/nodeward/nodeward/sidecar/internal/identity"
	"github.com/nodeward/nodeward/sidecar/internal/metrics"
	"github.com/nodeward/nodeward/sidecar/internal/mountusage"
	"github.com/nodeward/nodeward/sidecar/internal/nodeview"
	"github.com/nodeward/nodeward/sidecar/internal/proof"
	"github.com/nodeward/nodeward/sidecar/internal/serving"
	"github.com/nodeward/nodeward/sidecar/internal/writer"
)

// agent contains all parts of a running sidecar.
type agent struct {
	config   Config
	settings *settings.Live
	volumes  csi.Config

	api      *apiserver.Client
	store    *statefile.Store
	view     *nodeview.View
	events   *events.Recorder
	metrics  *metrics.Metrics
	gate     *serving.Gate
	mounts   *mountusage.Tracker
	prover   *proof.Prover
	writer   *writer.Writer
	reporter *metrics.Reporter

	secure, endpoint net.Listener
	socket           *grpcapi.Socket
	keeper           *credential.Keeper
}

func assemble(config Config, live *settings.Live, id *identity.Identity, api *apiserver.Client) (*agent, error) {
	var err error
	a := &agent{
		config:   config,
		settings: live,
		api:      api,
		view:     nodeview.New(api),
		events:   events.New(api.CreateEvent),
		metrics:  metrics.New(),
		volumes:  csi.Config{Settings: live, NodeName: id.Claims().Node, GetPV: api.PersistentVolume},
	}
	var table mountusage.Table
	if config.KubeletDir != "" {
		if table, err = mounttable.Open(config.KubeletDir); err != nil {
			return nil, err
		}
	}
	// Lock the state directory before reading any state, because the previous sidecar may write there until it exits.
	if a.store, err = statefile.Open(config.StateDir, func(err error) {
		a.events.Warn("StateUnwritable", "nodeward cannot save its state files. "+
			"It keeps working from memory, but a restart would lose the unsaved state. The cause: "+err.Error())
	}); err != nil {
		return nil, err
	}
	a.mounts = mountusage.NewTracker(mountusage.Config{Settings: live, Table: table, GetPV: api.PersistentVolume})
	a.prover = proof.New(api, a.view, a.events, live)
	a.gate = serving.NewGate(func(via string, code codes.Code, took time.Duration) {
		a.keeper.Confirm()
		a.metrics.ObserveCall(via, code, took)
	})
	a.writer = writer.New(writer.Config{
		Settings: live, View: a.view, Mounts: a.mounts, Store: a.store, Events: a.events,
		Patch: a.metrics.CountWrites(api.PatchLabels), Permit: a.prover.Permit,
	})
	a.reporter = &metrics.Reporter{
		Identity: id,
		Prover:   a.prover,
		View:     a.view,
		Settings: live,
		Writer:   a.writer,
		Ready:    a.ready,
	}
	a.metrics.ExportStatus(a.reporter.Status)
	a.metrics.ExportWriter(a.writer)
	a.metrics.ExportProof(a.prover)
	return a, nil
}

// ready returns nil if the sidecar is ready, and otherwise the reason. It is the one source for /readyz, the gRPC
// health service, CSI's Probe, `nodeward status` and the nodeward_ready metric.
func (a *agent) ready() error {
	return cmp.Or(a.prover.Permit(), a.api.Barred(), a.store.Err())
}

// listen opens the ports and the socket, and works even while the API server is down. It writes the kubeconfig last,
// because Fluid starts to send requests as soon as that file exists.
func (a *agent) listen(ctx context.Context) (err error) {
	if a.secure, err = serving.Listen(ctx, "--listen", a.config.Listen); err != nil {
		return err
	}
	if a.config.HTTPEndpoint != "" {
		if a.endpoint, err = serving.Listen(ctx, "--http-endpoint", a.config.HTTPEndpoint); err != nil {
			return err
		}
	}
	if a.socket, err = grpcapi.Listen(ctx, filepath.Join(a.config.StateDir, "nodeward.sock")); err != nil {
		return err
	}
	if a.keeper, err = credential.Open(a.store, a.secure.Addr().String(), a.events); err != nil {
		return err
	}
	a.metrics.ExportCredential(a.keeper)
	return nil
}

// close ignores errors, because after a clean run the servers have already closed their listeners.
func (a *agent) close() {
	for _, listener := range []net.Listener{a.secure, a.endpoint} {
		if listener != nil {
			_ = listener.Close()
		}
	}
	if a.socket != nil {
		_ = a.socket.Close()
	}
	_ = a.store.Close()
}

func (a *agent) startServers(ctx context.Context, group *errgroup.Group) {
	server := grpcapi.NewServer(ctx, a.gate)
	csi.Register(server, a.volumes, a.writer, a.ready)
	nodewardv1.RegisterNodewardServer(server, &grpcapi.Service{
		Writer: a.writer,
		View:   a.view,
		Status: a.reporter.Status,
	})
	health := grpcapi.RegisterHealth(server, a.ready)
	group.Go(func() error { health.Run(ctx); return nil })
	group.Go(func() error { server.Serve(ctx, a.socket); return nil })

	// The server offers only HTTP/1.1. Go's HTTP/2 server passes each request between goroutines, which was measurably
	// slower in the benchmark.
	encrypted := tls.NewListener(a.secure, &tls.Config{
		Certificates: []tls.Certificate{a.keeper.Certificate}, MinVersion: tls.VersionTLS13,
	})
	handler := &httpapi.Handler{
		NodeName:        a.volumes.NodeName,
		Token:           a.keeper.Token,
		Gate:            a.gate,
		Writer:          a.writer,
		View:            a.view,
		Unauthenticated: a.metrics.StaleCredentials.Inc,
	}
	group.Go(func() error { return serving.Serve(ctx, encrypted, handler, a.metrics.StaleCredentials.Inc) })

	if a.endpoint != nil {
		routes := serving.Routes(a.socket.Ping, a.ready, a.metrics.Handler())
		group.Go(func() error { return serving.Serve(ctx, a.endpoint, routes, func() {}) })
	}
}
