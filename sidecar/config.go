// Package sidecar runs nodeward's node agent.
package sidecar

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
)

// Config holds what `nodeward serve` takes as flags.
type Config struct {
	// Kubeconfig names a kubeconfig with a node-bound token. When empty, the
	// pod's own token is used.
	Kubeconfig string
	// NodeName must be the node that the token names. When empty, it is that node.
	NodeName string
	// StateDir receives kubeconfig and nodeward.sock. It must be emptied at boot.
	StateDir string
	// Listen is the HOST:PORT that the generated kubeconfig points at.
	Listen string
	// HTTPEndpoint is the HOST:PORT of /healthz, /readyz and /metrics. When
	// empty, they are not served.
	HTTPEndpoint string
	// KubeletDir is where this process finds the kubelet's directory. When
	// empty, mounts are not followed.
	KubeletDir string
	// SettingsFile holds the chart's settings, and is followed while running.
	// When empty, the settings are those for Fluid.
	SettingsFile string
}

func (c *Config) complete() (err error) {
	if c.StateDir == "" {
		return errors.New("--state-dir is empty. Set it to a directory that is emptied at boot, such as /run/nodeward")
	}
	if c.StateDir, err = filepath.Abs(c.StateDir); err != nil {
		return err
	}
	if c.KubeletDir != "" {
		if c.KubeletDir, err = filepath.Abs(c.KubeletDir); err != nil {
			return err
		}
	}
	host, _, err := net.SplitHostPort(c.Listen)
	if err != nil {
		return fmt.Errorf("--listen takes HOST:PORT, with IPv6 in brackets: %w", err)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("--listen %s has no specific address for the generated kubeconfig to point to. Use the node's IP address, or 127.0.0.1 if nodeward runs in the CSI plugin's pod", c.Listen)
	}
	return nil
}
