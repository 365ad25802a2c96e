package sidecar

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/internal/version"
	"github.com/nodeward/nodeward/sidecar/internal/taint"
)

// Run serves until ctx ends, and then lets running calls finish. It leaves the labels and the kubeconfig in place, so
// that a restart of the sidecar does not disturb mounted volumes.
func Run(ctx context.Context, config Config) error {
	if err := config.complete(); err != nil {
		return err
	}
	live, err := settings.Open(config.SettingsFile)
	if err != nil {
		return err
	}
	id, api, err := connect(config)
	if err != nil {
		return err
	}
	a, err := assemble(config, live, id, api)
	if err != nil {
		return err
	}
	defer a.close()
	if err := a.listen(ctx); err != nil {
		return err
	}
	klog.InfoS("The sidecar has started", "version", version.String(), "node", a.volumes.NodeName,
		"user", a.reporter.Identity.Claims().Username, "address", a.secure.Addr().String(), "stateDir", config.StateDir)

	// The workers stop after the servers, because the calls that are still finishing need them.
	working, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stopWork()
	for _, run := range []func(context.Context){
		a.settings.Follow, a.view.Run, a.mounts.Run, a.writer.Run, a.prover.Run, a.events.Run, a.store.Run,
	} {
		workers.Go(func() { run(working) })
	}

	group, ctx := errgroup.WithContext(ctx)
	a.startServers(ctx, group)
	remover := &taint.Remover{
		Settings: live,
		API:      api,
		View:     a.view,
		Ready:    a.ready,
		Events:   a.events,
		Present:  a.metrics.StartupTaint,
	}
	group.Go(func() error { remover.Run(ctx); return nil })
	return group.Wait()
}
