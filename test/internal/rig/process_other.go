//go:build !linux

package rig

import "syscall"

// dieWithParent does nothing, because only Linux can kill a child process when its parent ends.
func dieWithParent(*syscall.SysProcAttr) {}
