// Command driver is a small, real CSI driver that is built like Fluid's:
// staging labels the Node, a FUSE DaemonSet follows the label, and publishing
// bind-mounts what that daemon serves.
//
//	driver plugin|registrar|fuse [flags]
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

// name is Fluid's, so that nodeward's defaults are what the tests try.
const name = "fuse.csi.fluid.io"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "driver:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	roles := map[string]func(context.Context, []string) error{"plugin": runPlugin, "registrar": runRegistrar, "fuse": runFUSE}
	if len(args) == 0 || roles[args[0]] == nil {
		return errors.New("usage: driver plugin|registrar|fuse [flags]")
	}
	return roles[args[0]](ctx, args[1:])
}

func serve(ctx context.Context, server *grpc.Server, endpoint string) error {
	socket := strings.TrimPrefix(endpoint, "unix://")
	if err := errors.Join(os.MkdirAll(filepath.Dir(socket), 0o755), os.RemoveAll(socket)); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, server.Stop)
	return server.Serve(listener)
}
