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
	if err := config.normalize(); err != nil {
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
	c, err := assemble(config, live, id, api)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.listen(ctx); err != nil {
		return err
	}
	klog.InfoS("The sidecar has started", "version", version.String(), "node", c.nodeName,
		"user", id.Claims().Username, "address", c.kubeconfigListener.Addr().String(),
		"stateDir", config.StateDir)

	// The workers stop after the servers, because the calls that are still finishing need them.
	workCtx, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stopWork()
	backgroundJobs := []func(context.Context){
		c.settings.Follow, c.view.Run, c.mounts.Run, c.writer.Run, c.selfTest.Run, c.events.Run, c.store.Run,
	}
	for _, run := range backgroundJobs {
		workers.Go(func() { run(workCtx) })
	}

	group, ctx := errgroup.WithContext(ctx)
	c.startServers(ctx, group)
	remover := &taint.Remover{
		Settings: live,
		API:      api,
		View:     c.view,
		Ready:    c.ready,
		Events:   c.events,
		Present:  c.metrics.StartupTaint,
	}
	group.Go(func() error {
		remover.Run(ctx)
		return nil
	})
	return group.Wait()
}
