package mounttable

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// notifier is a file descriptor on which the kernel signals changes of the mount table. It is not an os.File, because
// Go's poller would consume the notifications.
type notifier int

func openNotifier() (notifier, error) {
	fd, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf(
			"cannot open the mount table, /proc/self/mountinfo (%w). To run without it, omit --kubelet-dir", err)
	}
	return notifier(fd), nil
}

// wait reports whether the table has changed since the last call, and waits up to timeout for a change. If a signal
// interrupts the wait, the next call still gets the notification.
func (n notifier) wait(timeout time.Duration) bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(n), Events: unix.POLLPRI}}, int(timeout.Milliseconds()))
	return err == nil && ready > 0
}

// Changed reports whether the table has changed since the last call.
func (t *Table) Changed() bool {
	return t.changedNotifier.wait(0)
}

// Watch calls changed after each change of the table, until ctx ends.
func (t *Table) Watch(ctx context.Context, changed func()) {
	// A wait cannot be cancelled, so each wait is short. The same pause after each change keeps a burst of mounts from
	// causing as many scans.
	const interval = 200 * time.Millisecond
	for ctx.Err() == nil {
		if t.watchNotifier.wait(interval) {
			changed()
			select {
			case <-time.After(interval):
			case <-ctx.Done():
			}
		}
	}
}
