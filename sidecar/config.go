// Package sidecar runs the process that changes the labels of its own Node on behalf of a CSI plugin.
package sidecar

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
)

// Config contains the flags of `nodeward serve`.
type Config struct {
	// Kubeconfig is the path of a kubeconfig with a node-bound token. When empty, the pod's own token is used.
	Kubeconfig string
	// NodeName is the node that the token must be bound to. When empty, the name is taken from the token.
	NodeName string
	// StateDir is where the sidecar creates the kubeconfig and nodeward.sock. The directory must be emptied at boot.
	StateDir string
	// Listen is the HOST:PORT that the generated kubeconfig points at.
	Listen string
	// HTTPEndpoint is the HOST:PORT of /healthz, /readyz and /metrics. When empty, they are not served.
	HTTPEndpoint string
	// KubeletDir is where this process finds the kubelet's directory. When empty, the mount table is not read.
	KubeletDir string
	// SettingsFile is the path of the chart's settings, which the sidecar reloads while it runs. When empty, the
	// defaults for Fluid are used.
	SettingsFile string
}

// normalize makes the paths absolute, and checks the flags.
func (c *Config) normalize() (err error) {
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
		return fmt.Errorf("--listen %s has no specific address for the generated kubeconfig to point to. "+
			"Use the node's IP address, or 127.0.0.1 if nodeward runs in the CSI plugin's pod", c.Listen)
	}
	return nil
}
