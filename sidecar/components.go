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
	"github.com/nodeward/nodeward/sidecar/internal/selftest"
	"github.com/nodeward/nodeward/sidecar/internal/serving"
	"github.com/nodeward/nodeward/sidecar/internal/writer"
)

// components are the parts of a running sidecar.
type components struct {
	config   Config
	settings *settings.Live
	nodeName string

	api      *apiserver.Client
	store    *statefile.Store
	view     *nodeview.View
	events   *events.Recorder
	metrics  *metrics.Metrics
	gate     *serving.Gate
	mounts   *mountusage.Tracker
	selfTest *selftest.Tester
	writer   *writer.Writer
	reporter *metrics.Reporter

	// listen sets the fields below.

	kubeconfigListener net.Listener
	// healthListener serves /healthz, /readyz and /metrics. It is nil without --http-endpoint.
	healthListener net.Listener
	socket         *grpcapi.Socket
	keeper         *credential.Keeper
}

// assemble connects the components to each other, and starts none of them.
func assemble(config Config, live *settings.Live, id *identity.Identity, api *apiserver.Client) (*components, error) {
	var err error
	c := &components{
		config:   config,
		settings: live,
		api:      api,
		view:     nodeview.New(api),
		events:   events.New(api.CreateEvent),
		metrics:  metrics.New(),
		nodeName: id.Claims().Node,
	}
	var table mountusage.Table
	if config.KubeletDir != "" {
		if table, err = mounttable.Open(config.KubeletDir); err != nil {
			return nil, err
		}
	}
	// Lock the state directory before reading any state, because the previous sidecar may write there until it exits.
	c.store, err = statefile.Open(config.StateDir, func(err error) {
		c.events.Warn("StateUnwritable", "nodeward cannot save its state files. "+
			"It keeps working from memory, but a restart would lose the unsaved state. The cause: "+err.Error())
	})
	if err != nil {
		return nil, err
	}
	c.mounts = mountusage.NewTracker(mountusage.Config{Settings: live, Table: table, GetPV: api.PersistentVolume})
	c.selfTest = selftest.New(api, c.view, c.events, live)
	c.gate = serving.NewGate(func(calledAPI string, code codes.Code, took time.Duration) {
		c.keeper.Confirm()
		c.metrics.ObserveCall(calledAPI, code, took)
	})
	c.writer = writer.New(writer.Config{
		Settings: live,
		View:     c.view,
		Mounts:   c.mounts,
		Store:    c.store,
		Events:   c.events,
		Patch:    c.metrics.CountWrites(api.PatchLabels),
		Permit:   c.selfTest.Permit,
	})
	c.reporter = &metrics.Reporter{
		Identity: id,
		SelfTest: c.selfTest,
		View:     c.view,
		Settings: live,
		Writer:   c.writer,
		Ready:    c.ready,
	}
	c.metrics.ExportStatus(c.reporter.Status)
	c.metrics.ExportWriter(c.writer)
	c.metrics.ExportSelfTest(c.selfTest)
	return c, nil
}

// ready returns nil if the sidecar is ready, and otherwise the reason. It is the one source for /readyz, the gRPC
// health service, CSI's Probe, `nodeward status` and the nodeward_ready metric.
func (c *components) ready() error {
	return cmp.Or(c.selfTest.Permit(), c.api.AccessError(), c.store.Err())
}

// listen opens the ports and the socket, and works even while the API server is down. It writes the kubeconfig last,
// because Fluid starts to send requests as soon as that file exists.
func (c *components) listen(ctx context.Context) (err error) {
	if c.kubeconfigListener, err = serving.Listen(ctx, "--listen", c.config.Listen); err != nil {
		return err
	}
	if c.config.HTTPEndpoint != "" {
		if c.healthListener, err = serving.Listen(ctx, "--http-endpoint", c.config.HTTPEndpoint); err != nil {
			return err
		}
	}
	if c.socket, err = grpcapi.Listen(ctx, filepath.Join(c.config.StateDir, "nodeward.sock")); err != nil {
		return err
	}
	if c.keeper, err = credential.Open(c.store, c.kubeconfigListener.Addr().String(), c.events); err != nil {
		return err
	}
	c.metrics.ExportCredential(c.keeper)
	return nil
}

// close ignores errors, because after a clean run the servers have already closed their listeners.
func (c *components) close() {
	for _, listener := range []net.Listener{c.kubeconfigListener, c.healthListener} {
		if listener != nil {
			_ = listener.Close()
		}
	}
	if c.socket != nil {
		_ = c.socket.Close()
	}
	_ = c.store.Close()
}

func (c *components) startServers(ctx context.Context, group *errgroup.Group) {
	c.startGRPCServer(ctx, group)
	c.startKubeconfigServer(ctx, group)
	if c.healthListener != nil {
		routes := serving.Routes(c.socket.Ping, c.ready, c.metrics.Handler())
		group.Go(func() error { return serving.Serve(ctx, c.healthListener, routes, func() {}) })
	}
}

func (c *components) startGRPCServer(ctx context.Context, group *errgroup.Group) {
	server := grpcapi.NewServer(ctx, c.gate)
	csiConfig := csi.Config{Settings: c.settings, NodeName: c.nodeName, GetPV: c.api.PersistentVolume}
	csi.Register(server, csiConfig, c.writer, c.ready)
	nodewardv1.RegisterNodewardServer(server, &grpcapi.Service{
		Writer: c.writer,
		View:   c.view,
		Status: c.reporter.Status,
	})
	health := grpcapi.RegisterHealth(server, c.ready)
	group.Go(func() error {
		health.Run(ctx)
		return nil
	})
	group.Go(func() error {
		server.Serve(ctx, c.socket)
		return nil
	})
}

func (c *components) startKubeconfigServer(ctx context.Context, group *errgroup.Group) {
	// The server offers only HTTP/1.1. Go's HTTP/2 server passes each request between goroutines, which was measurably
	// slower in the benchmark.
	encrypted := tls.NewListener(c.kubeconfigListener, &tls.Config{
		Certificates: []tls.Certificate{c.keeper.Certificate},
		MinVersion:   tls.VersionTLS13,
	})
	handler := &httpapi.Handler{
		NodeName:     c.nodeName,
		Token:        c.keeper.Token,
		Gate:         c.gate,
		Writer:       c.writer,
		View:         c.view,
		OnWrongToken: c.metrics.StaleCredentials.Inc,
	}
	group.Go(func() error { return serving.Serve(ctx, encrypted, handler, c.metrics.StaleCredentials.Inc) })
}
