package sidecar

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/settings"
)

// Run serves until ctx ends, then lets running calls finish. It leaves the
// labels and the kubeconfig as they are. When the settings file changes, it
// drains and starts over in place: in the plugin's pod, nothing else restarts it.
func Run(ctx context.Context, config Config) error {
	if err := config.complete(); err != nil {
		return err
	}
	current, err := settings.Load(config.SettingsFile)
	if err != nil {
		return err
	}
	lock, err := lockStateDir(config.StateDir)
	if err != nil {
		return err
	}
	defer lock.Close()

	for err == nil && ctx.Err() == nil {
		generation, end := context.WithCancel(ctx)
		next := make(chan settings.Settings, 1)
		go func(current settings.Settings) {
			defer end()
			next <- awaitChange(generation, config.SettingsFile, current)
		}(current)
		err = serve(generation, config, current)
		end()
		current = <-next
	}
	return err
}

// lockStateDir keeps two sidecars from taking each other's socket.
func lockStateDir(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o750); err != nil {
		return nil, fmt.Errorf("--state-dir: %w", err)
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--state-dir: %w", err)
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another nodeward uses %s: stop it, or choose another --state-dir: %w", path, err), dir.Close())
	}
	return dir, nil
}

// awaitChange returns other settings once the file holds them, or current once ctx ends.
func awaitChange(ctx context.Context, path string, current settings.Settings) settings.Settings {
	next, failing := current, false
	_ = wait.PollUntilContextCancel(ctx, 2*time.Second, false, func(context.Context) (bool, error) {
		loaded, err := settings.Load(path)
		if err != nil && !failing {
			klog.ErrorS(err, "The settings file is unusable; keeping the settings in use")
		}
		if failing = err != nil; failing || reflect.DeepEqual(loaded, current) {
			return false, nil
		}
		klog.InfoS("The settings have changed; starting over with them")
		next = loaded
		return true, nil
	})
	return next
}
