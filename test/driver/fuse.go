package main

import (
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// lazyUnmount is Linux's flag MNT_DETACH. It is defined here so that the package also compiles on other systems.
const lazyUnmount = 2

// runFUSE mounts a file system with the one file "hello" at the path in args, and serves it until ctx is done.
func runFUSE(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("usage: driver fuse PATH")
	}
	path := args[0]
	// An earlier daemon that was killed has left its mount behind. If there was none, this call fails harmlessly.
	_ = unix.Unmount(path, lazyUnmount)
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	root := &fs.Inode{}
	_, err := fs.Mount(path, root, &fs.Options{
		MountOptions: fuse.MountOptions{Name: "alluxio-fuse", FsName: "test", AllowOther: true, DirectMountStrict: true},
		OnAdd: func(ctx context.Context) {
			hello := &uncachedFile{fs.MemRegularFile{Data: []byte("hello\n"), Attr: fuse.Attr{Mode: 0o444}}}
			root.AddChild("hello", root.NewPersistentInode(ctx, hello, fs.StableAttr{}), true)
		},
	})
	if err != nil {
		return err
	}
	<-ctx.Done()
	// As with Fluid, any pod that still uses the volume is left with a mount on which every read fails.
	return unix.Unmount(path, lazyUnmount)
}

// uncachedFile is a file that the kernel does not cache. A successful read therefore shows that the daemon is running.
type uncachedFile struct{ fs.MemRegularFile }

func (*uncachedFile) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, fuse.FOPEN_DIRECT_IO, fs.OK
}
