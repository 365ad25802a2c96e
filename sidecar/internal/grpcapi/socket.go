package grpcapi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/net/netutil"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/statefile"
)

// maxConnections is high because some clients, such as package delegate, open a connection for each call.
const maxConnections = 512

// Socket is the gRPC server's unix socket, open to the sidecar's user and group.
type Socket struct {
	path     string
	listener net.Listener
}

// Listen opens the socket. The caller must have locked the state directory, so an existing socket is left over from an
// earlier process and can be removed.
func Listen(ctx context.Context, path string) (*Socket, error) {
	s := &Socket{path: path}
	if err := s.listen(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Socket) listen(ctx context.Context) error {
	if s.listener != nil {
		_ = s.listener.Close() // The socket's file is gone. Existing connections stay open.
	}
	if info, err := os.Lstat(s.path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		return fmt.Errorf("cannot create the gRPC socket, because %s is a regular file with data in it. "+
			"Check what the file is, and move it away", s.path)
	}
	// Create the socket under a temporary name, so that clients never see it with the mode that the umask gave it.
	temporaryPath := s.path + "~"
	for _, stale := range []string{s.path, temporaryPath} {
		if err := os.Remove(stale); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return statefile.Unwritable(err)
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", temporaryPath)
	if err != nil {
		return fmt.Errorf(
			"cannot create the gRPC socket: %w. The path of the directory must also be at most 90 bytes long",
			statefile.Unwritable(err))
	}
	s.listener = netutil.LimitListener(listener, maxConnections)
	return errors.Join(os.Chmod(temporaryPath, 0o660), os.Rename(temporaryPath, s.path))
}

// Ping returns nil if the socket is listening. It makes no call, because a call would wait while all of the
// socket's connections are in use. The liveness probe would then fail whenever many drivers wait for the API server.
func (s *Socket) Ping(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", s.path)
	if errors.Is(err, syscall.EAGAIN) {
		// The socket is listening, and its queue of waiting connections is full.
		return nil
	}
	if err != nil {
		return err
	}
	return conn.Close()
}

func (s *Socket) exists() bool {
	info, err := os.Lstat(s.path)
	return err == nil && info.Mode().Type() == fs.ModeSocket
}

// awaitReplacement waits until the socket's file disappears, and returns once it has opened a new socket. It also
// returns when ctx ends.
func (s *Socket) awaitReplacement(ctx context.Context) {
	failing := false
	// The poll fails only when ctx ends.
	_ = wait.PollUntilContextCancel(ctx, time.Second, false, func(ctx context.Context) (bool, error) {
		if s.exists() {
			return false, nil
		}
		err := s.listen(ctx)
		if err != nil && !failing {
			klog.ErrorS(err, "The gRPC socket's file was removed, and nodeward cannot create it again. "+
				"gRPC clients cannot connect until it can. nodeward retries every second")
		}
		failing = err != nil
		return !failing, nil
	})
}

// Close stops listening and removes the socket's file.
func (s *Socket) Close() error {
	_ = s.listener.Close() // The server has closed it already, unless it never ran.
	if !s.exists() {
		return nil
	}
	return os.Remove(s.path)
}
