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

// runFUSE serves one file, hello, at the path that it is given.
func runFUSE(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("usage: driver fuse PATH")
	}
	path := args[0]
	_ = unix.Unmount(path, detach) // What a daemon that was killed has left, if any.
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
	// Pods that still hold the mount are left with a dead one, as with Fluid.
	return unix.Unmount(path, detach)
}

// detach is Linux's MNT_DETACH.
const detach = 2

// uncachedFile makes every read reach the daemon, so that a read proves it alive.
type uncachedFile struct{ fs.MemRegularFile }

func (*uncachedFile) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, fuse.FOPEN_DIRECT_IO, fs.OK
}
