package grpcfront

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/statefile"
)

// Socket is the gRPC front's unix socket, open to the sidecar's user and group.
type Socket struct {
	path     string
	listener net.Listener
}

// Listen opens the socket. The caller holds the state directory's lock, so a
// socket that is already there is stale.
func Listen(ctx context.Context, path string) (*Socket, error) {
	s := &Socket{path: path}
	if err := s.listen(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Socket) listen(ctx context.Context) error {
	if s.listener != nil {
		_ = s.listener.Close() // Its file is gone; connections that exist carry on.
	}
	if info, err := os.Lstat(s.path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		return fmt.Errorf("%s is a file, not a socket: move it away", s.path)
	}
	if err := statefile.Remove(s.path); err != nil {
		return fmt.Errorf("%w: move it away", err)
	}
	// The socket gets its name only once it has its mode, whatever the umask.
	draft := s.path + "~"
	if err := statefile.Remove(draft); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", draft)
	if err != nil {
		return fmt.Errorf("%w: the state directory must be writable, have free space, and a path of at most 90 bytes", err)
	}
	s.listener = listener
	return errors.Join(os.Chmod(draft, 0o660), os.Rename(draft, s.path))
}

// awaitLoss returns true if the socket's file disappears, and false once ctx ends.
func (s *Socket) awaitLoss(ctx context.Context) bool {
	err := wait.PollUntilContextCancel(ctx, time.Second, false, func(context.Context) (bool, error) {
		info, err := os.Lstat(s.path)
		return err != nil || info.Mode().Type() != fs.ModeSocket, nil
	})
	if err == nil {
		klog.InfoS("The socket has gone; opening it again", "path", s.path)
	}
	return err == nil
}

// Close stops listening and removes the file.
func (s *Socket) Close() error {
	_ = s.listener.Close() // The server has closed it already, unless it never ran.
	return statefile.Remove(s.path)
}
