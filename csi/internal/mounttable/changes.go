package mounttable

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// Changes learns from the kernel when the mount table has changed.
type Changes struct {
	// A raw descriptor, because Go's poller would consume the notifications.
	fd int
}

// OpenChanges starts to follow the table.
func OpenChanges() (*Changes, error) {
	fd, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open /proc/self/mountinfo: %w", err)
	}
	return &Changes{fd: fd}, nil
}

// Wait reports whether the table has changed since the last call, waiting up
// to timeout for that. An interrupted wait is a short one: the notification stays.
func (c *Changes) Wait(timeout time.Duration) bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(c.fd), Events: unix.POLLPRI}}, int(timeout.Milliseconds()))
	return err == nil && ready > 0
}

// Close releases the descriptor.
func (c *Changes) Close() error {
	return unix.Close(c.fd)
}
