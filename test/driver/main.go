// Command driver is a small but real CSI driver that works like Fluid's. Staging a volume sets a label on the Node.
// That label makes a DaemonSet start the volume's FUSE daemon there. Publishing the volume then bind-mounts the
// daemon's file system into the pod.
//
// The one binary has a subcommand for each of the three containers:
//
//	driver plugin [flags]      serves the CSI services
//	driver registrar [flags]   registers the plugin with the kubelet
//	driver fuse PATH           serves one volume at PATH
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"google.golang.org/grpc"
)

// driverName is the name of Fluid's driver, so that the tests exercise nodeward's default values.
const driverName = "fuse.csi.fluid.io"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "driver:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	subcommands := map[string]func(context.Context, []string) error{
		"plugin":    runPlugin,
		"registrar": runRegistrar,
		"fuse":      runFUSE,
	}
	if len(args) == 0 || subcommands[args[0]] == nil {
		return errors.New("usage: driver plugin|registrar|fuse [flags]")
	}
	return subcommands[args[0]](ctx, args[1:])
}

// serve runs the server on a unix socket until ctx is done. It replaces any socket that an earlier process has left.
func serve(ctx context.Context, server *grpc.Server, endpoint string) error {
	socket := strings.TrimPrefix(endpoint, "unix://")
	if err := os.MkdirAll(filepath.Dir(socket), 0o755); err != nil {
		return err
	}
	if err := os.RemoveAll(socket); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, server.Stop)
	return server.Serve(listener)
}
