// Package version reports which build of nodeward is running.
package version

import "runtime/debug"

// stamped is the version that the linker sets in a release build.
var stamped string

// String returns the version that the linker set, or else the version that `go install` recorded.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return ""
}
